"""One small video, written in every format, must always give the same metrics."""

import json

import pytest

from appliance.endotest.formats import load_annotations
from appliance.endotest.formats.base import ReadOptions
from tests.support.scoring_data import (
    LESION_BOX,
    STRAY_BOX,
    format_csv_row,
    get_confusion_counts,
    run_score,
    write_markers_csv,
    write_text_file,
    write_truth_csv,
)

TRUTH_PATTERN, MARKER_PATTERN = "..aaaa....", "o..oxx.x.."
LESION_FRAMES, FRAMES = [2, 3, 4, 5], range(10)
MARKERS = [(0, STRAY_BOX), (3, STRAY_BOX), (4, LESION_BOX), (5, LESION_BOX), (7, LESION_BOX)]
EXPECTED_OVERLAP, EXPECTED_ANY_BOX = ((2, 2, 4, 2), 80), ((3, 2, 4, 1), 40)


def convert_to_xywh(box):
    return [*box[:2], box[2] - box[0], box[3] - box[1]]


def format_yolo_line(box):
    x, y, width, height = convert_to_xywh(box)
    return f"0 {(x + width / 2) / 640} {(y + height / 2) / 480} {width / 640} {height / 480}"


def create_csv_truth(directory):
    return write_truth_csv(directory / "clip.csv", TRUTH_PATTERN)


def create_cvat_truth(directory):
    box = '<box frame="{}" outside="{}" xtl="100" ytl="100" xbr="200" ybr="180"/>'
    return write_text_file(
        directory / "clip" / "annotations.xml",
        "<annotations><meta><job><start_frame>0</start_frame><stop_frame>9</stop_frame></job>"
        "<original_size><width>640</width><height>480</height></original_size></meta>"
        f'<track id="0" label="polyp">{box.format(2, 0)}{box.format(6, 1)}</track></annotations>',
    )


def create_cvat_images_truth(directory):
    shape = '<polygon label="polyp" points="100,100;200,120;150,180"/>'
    images = (
        f'<image id="{frame}" width="640" height="480">'
        f"{shape if frame in LESION_FRAMES else ''}</image>"
        for frame in FRAMES
    )
    return write_text_file(directory / "clip.xml", f"<annotations>{''.join(images)}</annotations>")


def create_coco_truth(directory):
    size = {"width": 640, "height": 480}
    images = [{"id": 100 - frame, "file_name": f"clip_{frame:04}.jpg", **size} for frame in FRAMES]
    boxes = [
        {
            "image_id": 100 - frame,
            "bbox": convert_to_xywh(LESION_BOX),
            "attributes": {"track_id": 0},
        }
        for frame in LESION_FRAMES
    ]
    return write_text_file(
        directory / "coco.json", json.dumps({"images": images, "annotations": boxes})
    )


def create_mot_truth(directory):
    info = "[Sequence]\nframeRate=25\nseqLength=10\nimWidth=640\nimHeight=480\n"
    rows = [
        format_csv_row(frame + 1, 1, *convert_to_xywh(LESION_BOX), 1, 1, 1)
        for frame in LESION_FRAMES
    ] + [format_csv_row(1, 2, *convert_to_xywh(STRAY_BOX), 0, 1, 1)]
    write_text_file(directory / "clip" / "gt" / "gt.txt", "".join(rows))
    return write_text_file(directory / "clip" / "seqinfo.ini", info).parent


def create_yolo_truth(directory):
    for frame in FRAMES:
        write_text_file(
            directory / "clip" / f"frame_{frame:06}.txt",
            format_yolo_line(LESION_BOX) if frame in LESION_FRAMES else "",
        )
    return directory / "clip"


def create_voc_truth(directory, video="001-001"):
    lesion = (
        f"<object><name>lesion</name><unique_id>{video}_1</unique_id><bndbox><xmin>100.0</xmin>"
        "<xmax>200</xmax><ymin>100</ymin><ymax>180.5</ymax></bndbox></object>"
    )
    for frame in FRAMES:
        size = "<size><width>640</width><height>480</height></size>"
        text = f"<annotation>{size}{lesion if frame in LESION_FRAMES else ''}</annotation>"
        write_text_file(directory / f"{video}_annotations" / f"{video}_{frame}.xml", text)
    return directory / f"{video}_annotations"


def create_csv_markers(directory):
    return write_markers_csv(directory / "markers.csv", MARKER_PATTERN)


def create_coco_markers(directory):
    detections = [
        {"image_id": f"clip_{frame}", "bbox": convert_to_xywh(box), "score": 0.5}
        for frame, box in MARKERS
    ]
    return write_text_file(directory / "results.json", json.dumps(detections))


def create_mot_markers(directory):
    rows = (
        format_csv_row(frame + 1, -1, *convert_to_xywh(box), 0.5, -1, -1, -1)
        for frame, box in MARKERS
    )
    return write_text_file(directory / "found.txt", "".join(rows))


def create_yolo_markers(directory, first_frame=0):
    for frame, box in MARKERS:
        write_text_file(
            directory / "labels" / f"clip_{frame + first_frame}.txt",
            f"{format_yolo_line(box)} 0.5\n",
        )
    return directory


def get_counts_and_fdt(endowatch, markers, truth, *options):
    (system,) = run_score(endowatch, markers, "--truth", truth, *options)["systems"]
    return get_confusion_counts(system), system["fdt_ms"]["median"]


@pytest.mark.parametrize(
    "markers", [create_csv_markers, create_coco_markers, create_mot_markers, create_yolo_markers]
)
@pytest.mark.parametrize(
    "truth",
    [
        create_csv_truth,
        create_cvat_truth,
        create_cvat_images_truth,
        create_coco_truth,
        create_mot_truth,
        create_yolo_truth,
        create_voc_truth,
    ],
)
def test_every_format_gives_the_same_metrics(endowatch, tmp_path, truth, markers):
    files = markers(tmp_path / "system"), truth(tmp_path / "study")
    assert (
        get_counts_and_fdt(endowatch, *files, "--fps", 25, "--resolution", "640x480")
        == EXPECTED_OVERLAP
    )


@pytest.mark.parametrize(
    "text",
    [
        "lesion,from,to\na,2,5\n",
        "Polyp;First frame;Last frame\nA;4;5\na;2;4\n",
        "Lesion;From (s);To (s)\na;0,08;0,2\n",
        "Polyp number,Start time,End time (ms)\n1,70,210\n",
        "lesion,start [ms],end [ms]\na,70,210\n",
        "lesion,from,to\na,0:00.08,00:00:00.200\n",
        "lesion,from,to\na,0.08 s,200ms\n",
    ],
)
def test_intervals_are_read_in_frames_or_times(endowatch, tmp_path, text):
    truth = write_text_file(tmp_path / "clip.csv", text)
    assert (
        get_counts_and_fdt(endowatch, create_csv_markers(tmp_path), truth, "--frames", 10)
        == EXPECTED_ANY_BOX
    )


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("a,5,2", "is before the interval's start"),
        ("a,2,", "is not a frame, or a time"),
        (",2,5", "lesion '' is empty"),
        ("a,2,0:05", "has no unit"),
        ("a,1.05,1.30", "has no unit"),
        ("a,2,50", "row 2: the interval ends after the video"),
        ("a,01:05:00,01:09:00", "a spreadsheet turns 1:05 into"),
    ],
)
def test_invalid_or_ambiguous_interval_is_rejected(endowatch, tmp_path, row, message):
    truth = write_text_file(tmp_path / "clip.csv", f"lesion,from,to\n{row}\n")
    assert endowatch(
        "score", create_csv_markers(tmp_path), "--truth", truth, "--frames", 10
    ).is_refusal(message)


def test_whole_minute_times_give_a_spreadsheet_warning(endowatch, tmp_path):
    truth = write_text_file(
        tmp_path / "clip.csv", "lesion,from,to,last reader\na,00:05:00,00:09:00,B\n"
    )
    result = endowatch("score", create_csv_markers(tmp_path), "--truth", truth, "--frames", 20_000)
    assert (result.exit_code, "whole minute" in result.stderr) == (0, True)


def test_intervals_require_a_frame_count_and_the_any_box_rule(endowatch, tmp_path):
    command = (
        "score",
        create_csv_markers(tmp_path),
        "--truth",
        write_text_file(tmp_path / "t.csv", "lesion,from,to\na,2,5"),
    )
    assert endowatch(*command).is_refusal("length", "--frames")
    assert endowatch(*command, "--frames", 10, "--rule", "overlap").is_refusal("no boxes")


def test_coco_results_use_the_image_ids_of_the_labels(endowatch, tmp_path):
    detections = [
        {"image_id": 100 - frame, "bbox": convert_to_xywh(box), "score": 0.5}
        for frame, box in MARKERS
    ]
    low_score_detections = [{"image_id": 98, "bbox": convert_to_xywh(LESION_BOX), "score": 0.1}]
    files = (
        write_text_file(tmp_path / "r.json", json.dumps(detections + low_score_detections)),
        create_coco_truth(tmp_path),
    )
    assert (
        get_counts_and_fdt(endowatch, *files, "--fps", 25, "--min-score", 0.3) == EXPECTED_OVERLAP
    )
    write_text_file(files[0], json.dumps([detections[0] | {"image_id": 5}]))
    assert endowatch("score", files[0], "--truth", files[1]).is_refusal("image 5", "beyond")


def test_ambiguous_frame_base_gives_a_warning_and_count_from_corrects_it(endowatch, tmp_path):
    files = create_yolo_markers(tmp_path / "system", first_frame=1), create_mot_truth(tmp_path)
    assert "--count-from 1" in endowatch("score", files[0], "--truth", files[1]).stderr
    assert get_counts_and_fdt(endowatch, *files, "--count-from", 1) == EXPECTED_OVERLAP


def test_yolo_boxes_need_a_resolution_only_against_pixels(endowatch, tmp_path):
    markers = create_yolo_markers(tmp_path / "system")
    assert (
        get_counts_and_fdt(endowatch, markers, create_yolo_truth(tmp_path), "--fps", 25)
        == EXPECTED_OVERLAP
    )
    result = endowatch("score", markers, "--truth", create_csv_truth(tmp_path), "--fps", 25)
    assert result.is_refusal("--resolution")


def test_real_colon_supplies_frame_rates_and_lesion_table(endowatch, tmp_path):
    study = tmp_path / "real-colon"
    for video in ("001-001", "001-002"):
        create_voc_truth(study, video)
        write_text_file(study / f"{video}_frames" / f"{video}_0.jpg", "")
        write_markers_csv(tmp_path / "system" / f"{video}.csv", MARKER_PATTERN, fps=None)
    write_text_file(
        study / "video_info.csv", "unique_video_name,age,fps\n001-001,60,25\n001-002,70,50\n"
    )
    write_text_file(
        study / "lesion_info.csv",
        "unique_object_id,unique_video_name,size [mm],site,histology_class\n"
        "001-001_1,001-001,3,caecum,AD\n001-002_1,001-002,12,rectum,AD\n",
    )
    (system,) = run_score(endowatch, tmp_path / "system", "--truth", study)["systems"]
    by_size = {size: item["fdt_ms"]["median"] for size, item in system["by"]["size [mm]"].items()}
    assert by_size == {"up to 5 mm": 80, "10 mm or more": 40}
    assert system["by"]["histology_class"]["AD"]["lesions"]["found"] == 2


def test_cvat_track_is_interpolated_and_held_to_the_end(tmp_path):
    box = '<box frame="{}" outside="0" xtl="{}" ytl="0" xbr="50" ybr="9"/>'
    task = "<meta><task><size>6</size></task></meta>"
    track = f'<track id="3" label="polyp">{box.format(1, 0)}{box.format(4, 30)}</track>'
    ((_, truth),) = load_annotations(
        write_text_file(tmp_path / "a.xml", f"<annotations>{task}{track}</annotations>"),
        ReadOptions(True),
    )
    assert dict(zip(truth.frame, truth.xyxy[:, 0], strict=True)) == pytest.approx(
        {1: 0, 2: 10, 3: 20, 4: 30, 5: 30}
    )


def test_cvat_project_numbers_each_task_from_zero(tmp_path):
    task = "<task><id>{}</id><name>{}</name><size>4</size><subset>s</subset></task>"
    shape = '<box frame="7" outside="0" xtl="0" ytl="0" xbr="5" ybr="9"/>'
    text = (
        f"<annotations><meta><project><tasks>{task.format(1, 'a')}{task.format(2, 'b')}</tasks>"
        f'</project></meta><track id="0" label="polyp" task_id="2">{shape}</track></annotations>'
    )
    videos = load_annotations(write_text_file(tmp_path / "project.xml", text), ReadOptions(True))
    assert {name: truth.frame.tolist() for name, truth in videos} == {"a": [], "b": [3]}


def test_label_option_filters_truth_classes(endowatch, tmp_path):
    truth = create_cvat_images_truth(tmp_path)
    write_text_file(
        truth, truth.read_text().replace("></image>", '><tag label="forceps"/></image>')
    )
    markers = create_csv_markers(tmp_path)
    assert "forceps, polyp" in endowatch("score", markers, "--truth", truth).stderr
    assert get_counts_and_fdt(endowatch, markers, truth, "--label", "Polyp") == EXPECTED_OVERLAP
    assert endowatch("score", markers, "--truth", truth, "--label", "x").is_refusal(
        "forceps, polyp"
    )


def test_label_option_filters_marker_classes(endowatch, tmp_path):
    files = create_yolo_markers(tmp_path / "system"), create_mot_truth(tmp_path)
    write_text_file(files[0] / "labels" / "clip_9.txt", "2 0.5 0.5 0.1 0.1 0.9")
    assert "(0, 2)" in endowatch("score", files[0], "--truth", files[1]).stderr
    assert get_counts_and_fdt(endowatch, *files, "--label", 0, "--label", 1) == EXPECTED_OVERLAP


def test_public_cvat_and_mot_samples_are_read(data):
    def read_truths(path):
        return [
            truth
            for _, truth in load_annotations(data / "formats" / path, ReadOptions(is_truth=True))
        ]

    (video,) = read_truths("cvat_dataset/for_video")
    assert (video.covered_frames.tolist(), video.size_wh) == ([10, 13, 16, 19], (25, 20))
    assert (video.frame.tolist(), video.xyxy[0].tolist()) == ([10, 10, 13], [3, 4, 10, 5])
    assert read_truths("cvat_dataset/for_images/export_task")[0].frame.tolist() == [0, 0, 1, 1]
    assert len(read_truths("cvat_dataset/for_images/export_project")) == 3
    (mot,) = read_truths("mot_dataset/mot_seq_with_seqinfo")
    assert (mot.frame.tolist(), mot.xyxy.tolist(), mot.fps) == ([0], [[0, 4, 4, 12]], 10)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.json", '{"images": [', "cannot be read as COCO"),
        ("a.json", '{"frames": []}', "'images' is missing"),
        ("a.json", '{"images": [7]}', "cannot be read as COCO"),
        (
            "a.json",
            '{"images": [{"id": 1, "file_name": "polyp.jpg"}]}',
            "does not end in a frame number",
        ),
        ("a.xml", "<annotations><track", "cannot be read as CVAT"),
        ("a.xml", "<annotation/>", "for VOC files, specify their directory"),
        (
            "a.xml",
            "<annotations><meta><task><size>99999999999</size></task></meta></annotations>",
            "limit",
        ),
        ("a.txt", "0,1,5,5,10,10,1\n", "count from 0"),
        ("a.csv", "frame,lesion,x1,y1,x2,y2\n0,a,50,50,20,20\n", "ends before it starts"),
        ("a.csv", "frame,lesion,x1,y1,x2,y2\n0,a,50,50,60,\n", "row 2: y2 '' is empty"),
        ("a.csv", "frame,lesion,x,y,w,h\n0,a,1,1,9,9\n", "no column x1"),
        ("a.csv", "frame,polyp\n0,0\n1,1\n", "may mean no lesion"),
        ("a.csv", "frame,lesion,x1,y1,x2,y2\n0,0,0,0,0,0\n", "a box of zero size"),
        ("a.csv", "frame,lesion,x1,y1,x2,y2\n", "no labelled frames"),
        ("a.csv", "frame;lesion;x1;y1;x2;y2\n0;a;1.100;50;1.200;90\n", "thousands separator"),
        ("a.csv", "lesion,from,to\na,1,2\nTotal,1,2\n", "'Total' is not a lesion"),
        ("a.csv", "", "is empty"),
        ("a.xlsx", "PK", "save it as CSV"),
        ("a.mp4", "x", "not in a known format"),
    ],
)
def test_invalid_labels_are_rejected_with_the_file_name(endowatch, tmp_path, name, text, message):
    result = endowatch(
        "score", create_csv_markers(tmp_path), "--truth", write_text_file(tmp_path / name, text)
    )
    assert result.is_refusal(name, message), result.stderr


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("frame,time_ms,detected\n0,0,0\n1,40,1\n", "regardless of the column 'detected'"),
        ("frame,polyp\n0,no\n1,yes\n", "may mean no lesion"),
        ("frame,x1,y1,x2,y2\n0,-1,-1,-1,-1\n", "a box of zero size"),
    ],
)
def test_marker_row_that_may_mean_no_marker_is_rejected(endowatch, tmp_path, text, message):
    files = write_text_file(tmp_path / "m.csv", text), "--truth", create_csv_truth(tmp_path)
    assert endowatch("score", *files, "--fps", 25, "--rule", "any-box").is_refusal(message)


@pytest.mark.parametrize("truth", [create_voc_truth, create_coco_truth, create_yolo_truth])
def test_count_from_shifts_markers_but_not_labels_with_a_frame_0(endowatch, tmp_path, truth):
    files = create_yolo_markers(tmp_path / "system", first_frame=1), truth(tmp_path)
    result = endowatch("score", files[0], "--truth", files[1], "--fps", 25)
    assert "--count-from 1" in result.stderr
    assert get_counts_and_fdt(endowatch, *files, "--fps", 25, "--count-from", 1) == EXPECTED_OVERLAP


def test_coco_results_use_the_frame_base_of_their_labels(endowatch, tmp_path):
    detections = [{"image_id": 100 - frame, "bbox": convert_to_xywh(box)} for frame, box in MARKERS]
    files = (
        write_text_file(tmp_path / "r.json", json.dumps(detections)),
        create_coco_truth(tmp_path),
    )
    assert get_counts_and_fdt(endowatch, *files, "--fps", 25, "--count-from", 1) == EXPECTED_OVERLAP


def test_truth_starting_at_frame_1_gives_a_warning(endowatch, tmp_path):
    files = write_markers_csv(tmp_path / "m.csv", ".x"), write_truth_csv(tmp_path / "t.csv", " aa")
    assert "starts at frame 1" in endowatch("score", files[0], "--truth", files[1]).stderr


def test_mot_sequence_with_only_a_gt_file_is_read_as_markers(endowatch, tmp_path):
    files = create_mot_truth(tmp_path / "system"), create_csv_truth(tmp_path)
    assert get_counts_and_fdt(endowatch, *files, "--fps", 25) == ((4, 0, 6, 0), 0)


def test_low_scores_give_a_warning_without_min_score(endowatch, tmp_path):
    markers = write_text_file(
        tmp_path / "m.csv", "frame,x1,y1,x2,y2,score\n" + format_csv_row(0, *LESION_BOX, 0.002)
    )
    command = "score", markers, "--truth", create_csv_truth(tmp_path), "--fps", 25
    assert "See --min-score" in endowatch(*command).stderr
    assert not endowatch(*command, "--min-score", 0).stderr


@pytest.mark.parametrize(
    "bound_titles", ["from (min.sec),to (min.sec)", "start time (mm.ss),end time"]
)
def test_minutes_point_seconds_are_not_parsed_as_decimals(endowatch, tmp_path, bound_titles):
    truth = write_text_file(tmp_path / "clip.csv", f"lesion,{bound_titles}\na,1.05,1.30\n")
    result = endowatch("score", create_csv_markers(tmp_path), "--truth", truth, "--frames", 9000)
    assert result.is_refusal("row 2", "no unit")


@pytest.mark.parametrize("blank", ['" "', "\xa0"])
def test_whitespace_cell_is_not_a_lesion(endowatch, tmp_path, blank):
    truth = create_csv_truth(tmp_path)
    write_text_file(truth, truth.read_text().replace("9,,", f"9,{blank},"))
    assert get_counts_and_fdt(endowatch, create_csv_markers(tmp_path), truth) == EXPECTED_OVERLAP


def test_frame_count_mismatch_gives_a_warning(endowatch, tmp_path):
    files = (
        write_markers_csv(tmp_path / "m.csv", "..x"),
        write_truth_csv(tmp_path / "t.csv", "  aa"),
    )
    result = endowatch("score", files[0], "--truth", files[1], "--frames", 10)
    assert "labels 2 frames, not the specified 10" in result.stderr


def test_single_wall_clock_timestamp_defers_to_the_fps_option(endowatch, tmp_path):
    markers = write_text_file(
        tmp_path / "m.csv", "frame,time_ms,x1,y1,x2,y2\n" + format_csv_row(3, 1.7e12, *LESION_BOX)
    )
    assert get_counts_and_fdt(endowatch, markers, create_csv_truth(tmp_path), "--fps", 25) == (
        (1, 0, 6, 3),
        40,
    )
