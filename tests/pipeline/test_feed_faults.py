"""Broken video inputs, judged from their pixels by the real pipeline."""

import json
from dataclasses import replace

import cv2
import numpy as np
import pytest

from appliance.cli.replay import replay_and_report
from appliance.pipeline.analysis import FrameAnalysis
from appliance.pipeline.frame_pipeline import FramePipeline
from appliance.records.frame_events import DetectionResult
from appliance.settings.parsing import read_settings
from appliance.settings.schema import Settings
from appliance.video import field_faults
from appliance.video.convert import convert_rgb_to_frame
from appliance.video.image_files import read_image
from appliance.video.phantom import Phantom
from appliance.video.scene import Scene
from appliance.video.signal import is_blank
from tests.support.pipeline_driver import THRESHOLDS

FPS = 5
PHANTOM = Phantom(size_wh=(720, 480), format="RGB")
IMAGES = [PHANTOM.render_frame(10 + 6 * index).planes[0].copy() for index in range(10)]
BAR_COLOURS = [(red, green, blue) for green in (191, 0) for red in (191, 0) for blue in (191, 0)]


def play_images(images, in_body=True, pixel_format="YUYV"):
    """Play a moving video and then `images` at `FPS`. Return the last output and all tones."""
    pipeline, tones, frames = FramePipeline(Settings(), THRESHOLDS), [], {}
    for number, image in enumerate([*IMAGES[:3], *images]):
        if id(image) not in frames:
            frames[id(image)] = convert_rgb_to_frame(image, pixel_format)
        frame = replace(frames[id(image)], number=number, time_us=number * 1_000_000 // FPS)
        result = DetectionResult(number, frame.time_us, PHANTOM.area, [])
        output = pipeline.process_frame(frame, [FrameAnalysis(result, Scene(in_body, "white"))])
        tones += [record.tone for record in output.records if getattr(record, "kind", "") == "tone"]
    return output, tones


def draw_text(image, text, origin, scale=1.4):
    """Return a copy of `image` with white `text` at `origin`."""
    return cv2.putText(image.copy(), text, origin, cv2.FONT_HERSHEY_SIMPLEX, scale, (255,) * 3, 2)


def create_bars(banner_rows):
    """Return colour bars with a black, captioned banner over the range `banner_rows`."""
    image = np.tile(np.repeat(np.array(BAR_COLOURS, np.uint8), 90, axis=0), (480, 1, 1))
    image[banner_rows.start : banner_rows.stop] = 0
    return draw_text(image, "No Signal", (250, banner_rows.stop - 15))


def create_uniform_image(colour):
    return np.full((480, 720, 3), colour, np.uint8)


def test_frozen_card_is_reported_with_one_fault_tone_and_recovers():
    output, tones = play_images([IMAGES[3]] * 17 * FPS)
    assert (output.state, tones) == (("no signal", "video frozen"), ["fault"])
    output, tones = play_images([IMAGES[3]] * 30 * FPS + IMAGES[4:6])
    assert (output.state.name, tones) == ("detecting", ["fault"])


def test_ordinary_freeze_has_no_fault_tone():
    output, tones = play_images([IMAGES[3]] * 14 * FPS)
    assert (output.state.name, output.notices, tones) == ("still picture", (), [])


def test_long_freeze_beside_a_running_clock_has_no_fault_tone():
    screens = [draw_text(IMAGES[3], f"10:15:{second:02}", (4, 300), 0.4) for second in range(30)]
    output, tones = play_images([screen for screen in screens for _ in range(FPS)])
    assert (output.state.name, output.notices, tones) == ("still picture", (), [])


def test_unchanged_screen_outside_the_body_has_a_notice_and_no_tone():
    output, tones = play_images([IMAGES[3]] * 17 * FPS, in_body=False)
    assert (output.notices, tones) == (("Screen unchanged: card frozen?",), [])


@pytest.mark.parametrize("pixel_format", ["YUYV", "NV12", "BGR"])
@pytest.mark.parametrize(
    "image",
    [
        create_bars(range(197, 264)),
        create_bars(range(10, 80)),
        draw_text(create_uniform_image((0, 0, 200)), "HDMI: no input", (20, 50)),
        draw_text(create_uniform_image((0, 0, 0)), "Unsupported mode", (150, 250)),
        draw_text(create_uniform_image((90, 90, 90)), "Locking", (250, 200)),
    ],
    ids=["central banner", "top banner", "blue", "black", "grey"],
)
def test_captioned_pattern_is_no_signal_with_a_fault_tone(image, pixel_format):
    output, tones = play_images([image] * FPS, pixel_format=pixel_format)
    assert (output.state, tones) == (("no signal", ""), ["fault"])


@pytest.mark.parametrize(
    "image",
    [
        draw_text(create_uniform_image((0, 0, 0)), "ID 0001", (10, 40), 0.8),
        cv2.circle(create_uniform_image((0, 0, 0)), (360, 240), 50, (150, 70, 50), -1),
        cv2.circle(create_uniform_image((190, 50, 40)), (360, 240), 20, (255, 255, 255), -1),
    ],
    ids=["lamp off", "lit patch", "red-out with a highlight"],
)
def test_nearly_uniform_endoscope_image_is_not_blank(image):
    assert not is_blank(convert_rgb_to_frame(image, "YUYV"))


def replace_odd_lines(image, lines):
    image = image.copy()
    image[1::2] = lines
    return image


@pytest.mark.parametrize(
    ("mislay_fields", "expected_cause"),
    [
        (lambda image: np.vstack([image[::2], 0 * image[::2]]), field_faults.HALF_EMPTY_FAULT),
        (lambda image: np.vstack([0 * image[::2], image[::2]]), field_faults.HALF_EMPTY_FAULT),
        (
            lambda image: np.vstack([image[::2], create_uniform_image((0, 135, 0))[::2]]),
            field_faults.HALF_EMPTY_FAULT,
        ),
        (lambda image: np.vstack([image[::2], image[1::2]]), field_faults.DOUBLED_FAULT),
        (lambda image: np.hstack([image[:, ::2], image[:, 1::2]]), field_faults.DOUBLED_FAULT),
        (lambda image: replace_odd_lines(image, 0), field_faults.MISSING_FIELD_FAULT),
        (lambda image: replace_odd_lines(image, IMAGES[0][1::2]), field_faults.MISSING_FIELD_FAULT),
    ],
    ids=["top", "bottom", "green", "stacked", "side by side", "black field", "frozen field"],
)
def test_mislaid_fields_are_reported_with_a_fault_tone(mislay_fields, expected_cause):
    broken_images = [mislay_fields(image) for image in IMAGES[3:]]
    output, tones = play_images(broken_images)
    assert (output.state, tones) == (("off", expected_cause), ["fault"])
    assert play_images(broken_images + 2 * IMAGES)[0].state.name == "detecting"


def test_replay_warns_about_mislaid_fields(tmp_path, capsys):
    images = [np.vstack([image[::2], 0 * image[::2]]) for image in IMAGES[:5]]
    frames = [
        replace(convert_rgb_to_frame(image, "I420"), number=number, time_us=number * 200_000)
        for number, image in enumerate(images)
    ]
    settings = read_settings(None, ["detection.model=small", "cleansing.profile=none"])
    replay_and_report(frames, FPS, 1, settings, tmp_path, realtime=False, write_video=False)
    assert field_faults.HALF_EMPTY_FAULT in capsys.readouterr().out


def test_interlaced_video_has_no_field_fault():
    images = [replace_odd_lines(IMAGES[index], IMAGES[index + 1][1::2]) for index in range(9)]
    output, tones = play_images(images)
    assert (output.state.name, tones) == ("detecting", [])


def test_real_frames_are_not_blank_and_have_no_field_fault(data):
    images = json.loads((data / "polyps/val.json").read_text())["images"][::5]
    for image in images:
        frame = read_image(data / "polyps" / image["file_name"])
        monitor = field_faults.FieldFaultMonitor()
        faults = {
            monitor.update_fault(replace(frame, time_us=second * 10**6)) for second in range(5)
        }
        assert (is_blank(frame), faults) == (False, {""}), image["file_name"]
