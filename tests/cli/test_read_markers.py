"""The `read-markers` command, on synthetic screen recordings."""

import json

import cv2
import numpy as np
import pytest

from appliance.common.boxes import Box
from tests.support.scoring_data import (
    format_csv_row,
    get_confusion_counts,
    run_score,
    write_text_file,
    write_truth_csv,
)
from tests.support.screen_recordings import (
    MarkerStyle,
    boxes_match,
    draw_markers,
    generate_mucosa_images,
    read_boxes_by_frame,
    write_video,
)

IMAGES = generate_mucosa_images(50)
BOXES = [
    [Box(5 * frame, 60, 80 + 5 * frame, 130)] if 20 <= frame < 35 else [] for frame in range(50)
]


def draw_screens(colour=(0, 255, 0)):
    style = MarkerStyle(colour, 2, 0.25, has_inset=True)
    return [draw_markers(image, boxes, style) for image, boxes in zip(IMAGES, BOXES, strict=True)]


@pytest.fixture
def read_markers(endowatch, tmp_path):
    def run_on_images(images, *options, fps=25):
        video = write_video(tmp_path / "screen.mp4", images, fps)
        result = endowatch("read-markers", video, "--out", tmp_path / "m.csv", "--json", *options)
        assert result.exit_code == 0, result.stderr
        return json.loads(result.stdout)

    return run_on_images


@pytest.mark.parametrize(("colour", "name"), [((0, 255, 0), "green"), ((255, 255, 255), "white")])
def test_colour_is_detected_and_every_frame_is_read(read_markers, tmp_path, colour, name):
    assert read_markers(draw_screens(colour))["colour"] == name
    assert all(map(boxes_match, read_boxes_by_frame(tmp_path / "m.csv", 50), BOXES))


def test_screen_without_markers_gives_an_empty_file_and_a_colour_warning(read_markers, tmp_path):
    assert "--colour" in read_markers(IMAGES[:12])["notes"][0]
    assert not any(read_boxes_by_frame(tmp_path / "m.csv", 12))


def test_white_icon_is_not_detected_as_the_marker_colour(read_markers):
    icon_style = MarkerStyle((255, 255, 255), 2)
    images = [
        draw_markers(image, [Box(270, 190, 305, 225)], icon_style)
        for image in draw_screens((0, 80, 255))
    ]
    summary = read_markers(images)
    assert (summary["colour"], summary["marked_frames"]) == ("blue", 15)


def test_ignored_area_has_no_markers(read_markers):
    assert (
        read_markers(draw_screens()[15:40], "--colour", "green", "--ignore", "80,0,320,150")[
            "marked_frames"
        ]
        == 0
    )


@pytest.mark.parametrize(
    ("transform", "fps", "offset_ms", "uncovered_count"),
    [
        (lambda images: generate_mucosa_images(9, seed=1) + images, 25, 360, 0),
        (lambda images: images[7:], 25, -280, 7),
        (
            lambda images: [cv2.resize(image, (480, 360)) for image in images for _ in range(2)][
                3:
            ],
            50,
            -60,
            1,
        ),
        (
            lambda images: [np.pad(image, ((0, 0), (150, 10), (0, 0))) for image in images[2:]],
            25,
            -80,
            2,
        ),
    ],
    ids=["earlier start", "later start", "other size and rate", "other layout"],
)
def test_markers_are_mapped_to_the_frames_and_pixels_of_the_raw_video(
    read_markers, endowatch, tmp_path, transform, fps, offset_ms, uncovered_count
):
    raw = write_video(tmp_path / "raw.mp4", IMAGES)
    summary = read_markers(transform(draw_screens()), "--raw", raw, "--colour", "green", fps=fps)
    assert summary["offset_ms"] == offset_ms
    assert all(map(boxes_match, read_boxes_by_frame(tmp_path / "m.csv", 50), BOXES))
    rows = (
        format_csv_row(frame, "a", *boxes[0]) if boxes else format_csv_row(frame)
        for frame, boxes in enumerate(BOXES)
    )
    truth = write_text_file(tmp_path / "raw.csv", "frame,lesion,x1,y1,x2,y2\n" + "".join(rows))
    (system,) = run_score(endowatch, tmp_path / "m.csv", "--truth", truth)["systems"]
    assert (system["kind"], system["not_analysed"]) == ("seen on screen", uncovered_count)
    assert get_confusion_counts(system) == (15, 0, 35 - uncovered_count, 0)


def test_markers_at_another_resolution_than_the_labels_are_rejected(
    read_markers, endowatch, tmp_path
):
    read_markers(draw_screens()[20:25], "--colour", "green")
    truth = "--truth", write_truth_csv(tmp_path / "t.csv", "aaaaa"), "--resolution", "640x480"
    assert endowatch("score", tmp_path / "m.csv", *truth).is_refusal("320×240", "640×480")


def test_recordings_of_different_procedures_are_rejected(endowatch, tmp_path):
    video, raw = (
        write_video(tmp_path / f"{seed}.mp4", generate_mucosa_images(50, seed=seed))
        for seed in (1, 2)
    )
    options = "--raw", raw, "--colour", "green", "--out", tmp_path / "m.csv"
    assert endowatch("read-markers", video, *options).is_refusal("do not show the same video")


def test_markers_before_a_truncation_are_written(endowatch, tmp_path):
    video = write_video(tmp_path / "screen.mkv", draw_screens() * 3)
    video.write_bytes(video.read_bytes()[: video.stat().st_size * 2 // 3])
    result = endowatch("read-markers", video, "--colour", "green", "--out", tmp_path / "m.csv")
    assert result.is_refusal("truncated", "m.csv")
    assert all(map(boxes_match, read_boxes_by_frame(tmp_path / "m.csv", 50), BOXES))


def test_invalid_input_is_rejected_and_no_file_is_written(endowatch, tmp_path):
    labels = write_text_file(tmp_path / "labels.csv", "frame,lesion\n0,a\n")
    command = "read-markers", labels, "--out"
    assert endowatch(*command, tmp_path / "m.csv").is_refusal("not a video")
    assert endowatch(*command, tmp_path / "m.csv", "--colour", "mauve").is_refusal("mauve")
    assert endowatch(*command, labels).is_refusal("would overwrite")
    assert [path.name for path in tmp_path.iterdir()] == ["labels.csv"]
