"""The redaction of still images and of video."""

import csv
from dataclasses import replace
from itertools import islice

import cv2
import numpy as np
import pytest

from appliance.common.boxes import Box
from appliance.video.convert import convert_rgb_to_frame
from appliance.video.file_source import VideoFile
from appliance.video.frame import PLANE_LAYOUTS, Frame
from appliance.video.image_files import read_image
from appliance.video.redaction import VideoRedactor, find_still_redaction
from tests.support.named_screens import (
    MUCOSA_BOX,
    NAME_BOX,
    PANEL,
    PICTURE,
    WHITE,
    create_frames,
    create_named_screen,
    get_brightness,
)

PANELS = {
    "black": (0, 0, 0),
    "blue-grey": (60, 70, 90),
    "white": WHITE,
    "mucosa": (170, 95, 75),
    "gradient": np.linspace((30, 40, 120), (220, 180, 150), PANEL.height)[:, None],
    "pattern": np.random.default_rng(0).integers(60, 200, (36, 20, 3)).repeat(10, 0).repeat(10, 1),
}
FAINT_RGB = (175, 135, 115)


def redact_still(frame, fixed_area=None):
    return find_still_redaction(frame, fixed_area).copy_frame(frame)


def redact_video(frames):
    redactor = VideoRedactor()
    delayed = [item for frame in frames for item in redactor.add_frame(frame, frame.number)]
    delayed += redactor.flush_frames()
    assert [item.context for item in delayed] == [frame.number for frame in frames]
    return [item.redaction.copy_frame(item.frame) for item in delayed]


def is_black(frame, box):
    return get_brightness(frame, box).max() == 0


def is_unchanged(frame, original, box=MUCOSA_BOX):
    return all(map(np.array_equal, frame.crop_planes(box), original.crop_planes(box)))


@pytest.mark.parametrize("panel", PANELS)
def test_panel_of_any_colour_is_blanked_and_mucosa_is_kept(panel):
    (frame,) = create_frames([create_named_screen(panel_rgb=PANELS[panel])])
    redacted = redact_still(frame)
    assert is_black(redacted, PANEL)
    assert is_unchanged(redacted, frame)


def test_banner_and_partial_panel_are_blanked():
    rgb = create_named_screen(panel_rgb=(0, 0, 0), name_rgb=None)
    rgb[:40], rgb[200:330, 20:200] = (200, 200, 205), (150, 90, 80)
    (frame,) = create_frames([rgb])
    redacted = redact_still(frame)
    assert is_black(redacted, Box(0, 0, 640, 40))
    assert is_black(redacted, PANEL)
    assert is_unchanged(redacted, frame)


@pytest.mark.parametrize("full_range", [False, True])
@pytest.mark.parametrize("format", PLANE_LAYOUTS)
def test_blanking_gives_black_in_every_pixel_format(format, full_range):
    frame = convert_rgb_to_frame(create_named_screen(), format, full_range=full_range)
    black = convert_rgb_to_frame(np.zeros((360, 640, 3), np.uint8), format, full_range=full_range)
    redacted = redact_still(frame)
    assert is_unchanged(redacted, black, PANEL)
    assert is_unchanged(redacted, black, Box(270, 66, 430, 82))
    assert is_unchanged(redacted, frame)


@pytest.mark.parametrize("panel", ["black", "blue-grey"])
def test_whole_frame_is_blanked_while_the_picture_area_is_unknown(panel):
    rgb = create_named_screen(panel_rgb=PANELS[panel])
    rgb[:, PICTURE.x1 :] //= 30
    frames = create_frames([rgb] * 3)
    for redacted in (redact_still(frames[0]), *redact_video(frames)):
        assert is_black(redacted, redacted.bounds)


def test_visible_fraction_excludes_the_panel():
    (frame,) = create_frames([create_named_screen()])
    fraction = find_still_redaction(frame).compute_visible_fraction(frame, Box(100, 200, 500, 300))
    assert fraction == pytest.approx(0.75, abs=0.03)


def test_fixed_area_replaces_detection():
    (frame,) = create_frames([create_named_screen() // 8])
    redacted = redact_still(frame, Box(230, 100, 640, 360))
    assert is_black(redacted, Box(0, 0, 640, 100))
    assert is_black(redacted, PANEL)
    assert is_unchanged(redacted, frame)


def find_name_pixels(name_rgb):
    rgb, plain = (create_named_screen(name_rgb=colour) for colour in (name_rgb, None))
    return get_brightness(Frame("RGB", (cv2.absdiff(rgb, plain),)), NAME_BOX) > 0


@pytest.mark.parametrize("name_rgb", [WHITE, (0, 0, 0), (0, 255, 0), (60, 90, 255), FAINT_RGB])
def test_text_over_moving_mucosa_is_blanked_from_the_first_frame(name_rgb):
    frames = create_frames(create_named_screen(step, name_rgb=name_rgb) for step in range(14))
    name_pixels = find_name_pixels(name_rgb)
    for frame, redacted in zip(frames, redact_video(frames), strict=True):
        # A black name is legible only through the mucosa between its strokes.
        surroundings = cv2.dilate(name_pixels.view(np.uint8), np.ones((3, 3), np.uint8)) > 0
        assert get_brightness(redacted, NAME_BOX)[surroundings].max() == 0
        assert is_unchanged(redacted, frame)


def test_text_that_appears_later_is_blanked_while_it_is_shown():
    colours = [None] * 15 + [WHITE] * 8
    frames = create_frames(create_named_screen(n, name_rgb=rgb) for n, rgb in enumerate(colours))
    redacted = redact_video(frames)
    assert is_unchanged(redacted[0], frames[0], NAME_BOX)
    name_pixels = find_name_pixels(WHITE)
    assert not any(get_brightness(frame, NAME_BOX)[name_pixels].any() for frame in redacted[15:])


@pytest.mark.parametrize("frame_count", [1, 12])
def test_text_on_a_frozen_picture_is_blanked_and_the_picture_is_kept(frame_count):
    frames = create_frames([create_named_screen()] * frame_count)
    for redacted in redact_video(frames):
        assert not get_brightness(redacted, NAME_BOX)[find_name_pixels(WHITE)].any()
        assert is_unchanged(redacted, frames[0])


def test_panel_that_covers_part_of_the_picture_is_blanked_from_its_first_frame():
    screens = [create_named_screen(step, name_rgb=None) for step in range(16)]
    for rgb in screens[9:]:
        rgb[:, 520:] = (200, 200, 200)
    redacted = redact_video(create_frames(screens))
    assert all(is_black(frame, Box(520, 0, 640, 360)) for frame in redacted[9:])


def test_change_of_frame_size_discards_the_previous_layout():
    first, second = create_frames([create_named_screen(), np.full((240, 320, 3), 30, np.uint8)])
    redacted = redact_video([first, second])
    assert is_unchanged(redacted[0], first)
    assert is_black(redacted[1], second.bounds)


def test_delayed_frames_are_limited_by_size_if_timestamps_do_not_advance():
    redactor, frame = VideoRedactor(), Frame("RGB", (np.zeros((2160, 3840, 3), np.uint8),))
    assert any(redactor.add_frame(replace(frame, number=number), None) for number in range(14))


def test_real_screens_keep_their_picture_and_lose_a_coloured_panel(data):
    rows = list(csv.reader((data / "screens/picture-areas.csv").read_text().splitlines()))[1::3]
    for name, *edges in rows:
        frame, area = read_image(data / "screens" / name), Box(*map(int, edges))
        frame.planes[0][:, : area.x1] = (90, 70, 60)
        redacted, centre = redact_still(frame), area.expand_by(-area.height // 5)
        assert is_black(redacted, Box(0, 0, area.x1, frame.height)), name
        assert (get_brightness(redacted, centre) > 0).mean() > 0.7, name


def test_text_in_a_real_clip_is_blanked_in_every_frame(data):
    with VideoFile(data / "video/polypgen-11.mp4") as video:
        redacted = redact_video(list(islice(video, 40)))
    text_lines = [Box(54, 86, 140, 98), Box(54, 106, 152, 118), Box(54, 186, 180, 238)]
    for frame in redacted:
        assert all(get_brightness(frame, box).max() < 20 for box in text_lines)
        assert (get_brightness(frame, Box(260, 60, 560, 500)) > 0).mean() > 0.95
