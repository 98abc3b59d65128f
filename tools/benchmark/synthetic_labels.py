"""Seeded ground truth and markers, in Endowatch's CSV formats and in COCO format."""

import json
from pathlib import Path

import numpy as np

from appliance.endotest import markers_csv

SCREEN_WH = (1350, 1080)
ENDOTEST_FRAME_COUNT = 230_898  # the size of ENDOTEST's set of whole procedures

BoxRows = list[tuple[int, str, list[int]]]  # frame, lesion or track name, and [x1, y1, x2, y2]


def generate_box(rng: np.random.Generator) -> list[int]:
    """Return x1, y1, x2 and y2 of a box on the screen, drawn from `rng`."""
    size = rng.integers(40, 400, 2)
    corner = rng.integers(0, np.subtract(SCREEN_WH, size))
    return [*corner.tolist(), *(corner + size).tolist()]


def generate_lesions(rng: np.random.Generator, frame_count: int) -> BoxRows:
    """Return lesion boxes for `frame_count` frames, drawn from `rng`.

    As in ENDOTEST's procedures, there is one lesion per 9,600 frames, visible in an eighth of them.
    """
    rows: BoxRows = []
    for index, frame in enumerate(range(1000, frame_count - 4000, 9600)):
        for _ in range(12):
            box, length = generate_box(rng), int(rng.integers(3, 200))
            rows += [(frame + offset, f"study_{index}", box) for offset in range(length)]
            frame += length + int(rng.integers(1, 100))
    return rows


def generate_markers(rng: np.random.Generator, frame_count: int, lesions: BoxRows) -> BoxRows:
    """Return markers near 55% of `lesions`, and at random on 6% of `frame_count` frames."""
    near_lesions = [
        (frame, "1", (box + np.tile(rng.integers(-80, 80, 2), 2)).tolist())
        for frame, _, box in lesions
        if rng.random() < 0.55
    ]
    random_frames = np.flatnonzero(rng.random(frame_count) < 0.06).tolist()
    return sorted(near_lesions + [(frame, "2", generate_box(rng)) for frame in random_frames])


def write_markers(path: Path, markers: BoxRows, fps: float) -> None:
    """Write `markers` to `path` in the format of markers.csv, with times at `fps`."""
    lines = (
        f"{frame},{frame * 1000 / fps:.3f},{track},{','.join(map(str, box))},0.9\n"
        for frame, track, box in markers
    )
    path.write_text(markers_csv.HEADER + "".join(lines))


def write_truth(path: Path, frame_count: int, lesions: BoxRows) -> None:
    """Write `lesions` to `path` as a ground-truth CSV file that labels `frame_count` frames."""
    lines = [f"{frame},,,,,\n" for frame in range(frame_count)]
    for frame, name, box in lesions:
        lines[frame] = f"{frame},{name},{','.join(map(str, box))}\n"
    path.write_text("frame,lesion,x1,y1,x2,y2\n" + "".join(lines))


def _get_coco_fields(box: list[int]) -> dict[str, object]:
    x1, y1, x2, y2 = box
    return {"category_id": 1, "bbox": [x1, y1, x2 - x1, y2 - y1]}


def write_coco(directory: Path, frame_count: int, lesions: BoxRows, markers: BoxRows) -> None:
    """Write `lesions` as truth.json and `markers` as results.json in `directory`."""
    images = [{"id": frame, "file_name": f"study_{frame}.jpg"} for frame in range(frame_count)]
    annotations = [
        {"image_id": frame, "unique_id": name, **_get_coco_fields(box)}
        for frame, name, box in lesions
    ]
    results = [
        {"image_id": f"study_{frame}", "score": 0.9, **_get_coco_fields(box)}
        for frame, _, box in markers
    ]
    (directory / "truth.json").write_text(
        json.dumps({"images": images, "annotations": annotations})
    )
    (directory / "results.json").write_text(json.dumps(results))
