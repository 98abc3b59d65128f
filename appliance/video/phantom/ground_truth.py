"""The phantom's ground truth, in Endowatch's own CSV format."""

from appliance.video.phantom import Phantom


def format_ground_truth_csv(phantom: Phantom) -> str:
    """Return CSV text with a row per visible lesion, or an empty row, for each `phantom` frame."""
    rows = ["frame,lesion,x1,y1,x2,y2\n"]
    for number in range(len(phantom)):
        boxes = phantom.get_lesion_boxes(number)
        if not boxes:
            rows.append(f"{number},,,,,\n")
        for lesion_id, (x1, y1, x2, y2) in boxes.items():
            rows.append(f"{number},{lesion_id},{x1},{y1},{x2},{y2}\n")
    return "".join(rows)
