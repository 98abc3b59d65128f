"""Frame numbers, lesion identity, bounds and coverage in the exports of labelling tools."""

import json

import pytest

from appliance.cleansing.reader_grades import read_reader_grades
from appliance.common.errors import InputError
from appliance.common.names import parse_frame_file_names
from appliance.endotest.formats import ReadOptions, load_annotations
from tests.support.scoring_data import (
    create_detection_steps,
    run_score,
    write_journal,
    write_markers_csv,
    write_text_file,
    write_truth_csv,
)

HASH = "0123456789abcdef" * 2
EDGES = 'xtl="100" ytl="100" xbr="200" ybr="140"'


def load_truth(path):
    return dict(load_annotations(path, ReadOptions(is_truth=True)))


def load_cvat(directory, body):
    text = f"<annotations><meta><task><size>40</size></task></meta>{body}</annotations>"
    return load_truth(write_text_file(directory / "clip.xml", text))


@pytest.mark.parametrize(
    ("file_names", "expected"),
    [
        ([f"clip_mp4-0012_jpg.rf.{HASH}.txt"], [("clip", 12)]),
        ([f"clip_7_png_jpg.rf.{HASH}.jpg"], [("clip", 7)]),
        (["images/0a1b2c3d-clip_1.jpg", "12345678-clip_2.jpg"], [("clip", 1), ("clip", 2)]),
        (["20240101-a_1.jpg", "20240102-a_1.jpg"], [("20240101-a", 1), ("20240102-a", 1)]),
        (["0a1b2c3d-1.jpg", "0a1b2c3d-2.jpg"], [("0a1b2c3d", 1), ("0a1b2c3d", 2)]),
        (["001-001_18185.0.xml"], [("001-001", 18185)]),
    ],
)
def test_file_names_give_video_and_frame(tmp_path, file_names, expected):
    assert parse_frame_file_names(file_names, tmp_path) == expected


def test_augmented_copies_are_rejected(tmp_path):
    for digit in "12":
        write_text_file(tmp_path / f"clip_3_jpg.rf.{HASH}{digit}.txt", "0 0.5 0.5 0.1 0.1")
    with pytest.raises(InputError, match="same frame number"):
        load_truth(tmp_path)


@pytest.mark.parametrize(
    ("videos", "numbers", "expected_frame"),
    [
        (["clip"], range(12), 10),
        (["clip"], range(0, 40, 5), 10),
        (["clip"], range(1, 12), 9),
        (["a", "b"], range(12), 10),
    ],
)
def test_cvat_frames_come_from_image_names(tmp_path, videos, numbers, expected_frame):
    names = sorted(f"{video}_{number}.jpg" for video in videos for number in numbers)
    box = f"<box {EDGES}/>"
    body = "".join(
        f'<image id="{index}" name="{name}">{box * ("_10." in name)}</image>'
        for index, name in enumerate(names)
    )
    truths = load_cvat(tmp_path, body)
    assert list(truths) == videos
    for video, truth in truths.items():
        assert truth.frame.tolist() == [expected_frame]
        assert (
            truth.image_names[truth.covered_frames.tolist().index(expected_frame)]
            == f"{video}_10.jpg"
        )


def test_consecutive_cvat_shapes_are_one_lesion(tmp_path):
    shapes = [(1, 0), (1, 300), (2, 305), (2, 5), (3, 10), (20, 10), (21, 400)]
    box = '<box frame="{}" outside="{}" xtl="{}" ytl="0" xbr="{}" ybr="50"/>'
    body = "".join(
        f'<track id="{index}">{box.format(frame, 0, x, x + 50)}'
        f"{box.format(frame + 1, 1, x, x + 50)}</track>"
        for index, (frame, x) in enumerate(shapes)
    )
    assert load_cvat(tmp_path, body)["clip"].name.tolist() == list("0110055")


@pytest.mark.parametrize(
    ("line", "expected_track"),
    [
        ("0 0.6 0.6 0.9 0.6 0.75 0.9", ""),
        ("0 0.75 0.6 0.9 0.75 0.75 0.9 0.6 0.75", ""),
        ("0 0.75 0.6 0.9 0.75 0.75 0.9 0.6 0.75 0.1", ""),
        ("0 0.75 0.6 0.9 0.75 0.75 0.9 0.6 0.75 0.1 4", "4"),
        ("0 0.75 0.75 0.3 0.3 0.1 1", "1"),
    ],
)
def test_yolo_shapes_count_by_their_bounds(tmp_path, line, expected_track):
    write_text_file(tmp_path / "clip_0.txt", line)
    truth = load_truth(tmp_path)["clip"]
    assert truth.xyxy[0].tolist() == pytest.approx([0.6, 0.6, 0.9, 0.9])
    assert truth.name[0] == expected_track


def test_rotated_circle_has_unchanged_bounds(tmp_path):
    body = '<image id="0"><ellipse cx="50" cy="50" rx="10" ry="10" rotation="45"/></image>'
    assert load_cvat(tmp_path, body)["clip"].xyxy[0].tolist() == pytest.approx([40, 40, 60, 60])


def test_rotation_is_applied_in_cvat_coco_and_voc(tmp_path):
    annotation = {"image_id": 0, "bbox": [100, 100, 100, 40], "attributes": {"rotation": 90.0}}
    dataset = {"images": [{"id": 0, "file_name": "clip_0.jpg"}], "annotations": [annotation]}
    write_text_file(
        tmp_path / "voc" / "clip_0.xml",
        "<annotation><object><bndbox><xmin>100</xmin><ymin>100</ymin><xmax>200</xmax>"
        "<ymax>140</ymax></bndbox><attributes><attribute><name>rotation</name><value>90</value>"
        "</attribute></attributes></object></annotation>",
    )
    for truths in (
        load_cvat(tmp_path, f'<image id="0"><box {EDGES} rotation="90"/></image>'),
        load_truth(write_text_file(tmp_path / "coco.json", json.dumps(dataset))),
        load_truth(tmp_path / "voc"),
    ):
        assert truths["clip"].xyxy[0].tolist() == pytest.approx([130, 70, 170, 170])


def test_replay_csv_covers_only_the_frames_of_its_journal(endowatch, tmp_path):
    write_journal(tmp_path / "out" / "journal", create_detection_steps([0] * 10))
    markers = write_markers_csv(tmp_path / "out" / "markers.csv", "..xx")
    truth = write_truth_csv(tmp_path / "clip.csv", "a" * 40)
    assert run_score(endowatch, markers, "--truth", truth)["systems"][0]["not_analysed"] == 30


def test_assumed_start_of_a_live_journal_is_reported(endowatch, tmp_path):
    write_journal(tmp_path / "journal", create_detection_steps([0] * 10), mode="live")
    truth = write_truth_csv(tmp_path / "clip.csv", "a" * 40)
    notes = run_score(endowatch, tmp_path / "journal", "--truth", truth)["notes"]
    assert any("live procedure's first frame" in note for note in notes)


@pytest.mark.parametrize("titles", ["Reader A,Reader B,Ward,ASA", "Kim,Lee,Polyps found,ASA"])
def test_unrelated_columns_are_not_readers(tmp_path, titles):
    path = write_text_file(tmp_path / "grades.csv", f"video,{titles}\na,2,3,0,1\nb,3,3,1,4\n")
    assert list(read_reader_grades(path, []).by_reader) == titles.split(",")[:2]
