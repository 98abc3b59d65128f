"""Marker detection on single frames, and on real video."""

import cv2
import numpy as np
import pytest

from appliance.common.boxes import Box
from appliance.common.errors import InputError
from appliance.endotest.screen.colours import create_working_image, parse_colour
from appliance.endotest.screen.marker_finder import find_markers
from appliance.video.convert import convert_rgb_to_frame
from tests.support.held_out_styles import CLIP_NAMES, STYLES, evaluate_style, load_clip
from tests.support.screen_recordings import (
    MarkerStyle,
    boxes_match,
    draw_markers,
    generate_mucosa_images,
)

GREEN = (0, 255, 0)
(IMAGE,) = generate_mucosa_images(1, (640, 480))


def find_boxes(image, colour=GREEN, pixel_format="I420"):
    frame = convert_rgb_to_frame(image, pixel_format)
    return [marker.box for marker in find_markers(create_working_image(frame), frame, colour)]


@pytest.mark.parametrize("arm_fraction", [0.2, 0.5])
@pytest.mark.parametrize(
    "boxes",
    [
        [],
        [Box(300, 100, 330, 126)],
        [Box(100, 60, 300, 220), Box(200, 150, 420, 300)],
        [Box(200, 100, 300, 200), Box(340, 100, 440, 200)],
        [Box(200, 40, 560, 400), Box(300, 150, 400, 250)],
        [Box(500, 100, 650, 260)],
        [Box(100, 220, 300, 400)],
    ],
    ids=["none", "small", "crossing", "side by side", "nested", "off screen", "over the inset"],
)
def test_rectangles_and_brackets_are_found_on_a_screen_with_an_inset(boxes, arm_fraction):
    image = draw_markers(IMAGE, boxes, MarkerStyle(GREEN, 2, arm_fraction, has_inset=True))
    assert boxes_match(find_boxes(image), boxes)


@pytest.mark.parametrize("pixel_format", ["YUYV", "NV12", "BGR"])
def test_markers_are_found_in_every_pixel_format(pixel_format):
    boxes = [Box(200, 100, 300, 200)]
    assert boxes_match(
        find_boxes(draw_markers(IMAGE, boxes, MarkerStyle(GREEN, 2)), pixel_format=pixel_format),
        boxes,
    )


def test_inset_border_is_not_a_marker():
    image = cv2.rectangle(IMAGE.copy(), (20, 300), (180, 460), (20, 170, 110), -1)
    assert not find_boxes(cv2.rectangle(image, (20, 300), (180, 460), GREEN, 3))


def test_box_of_another_colour_is_ignored():
    image = draw_markers(IMAGE, [Box(200, 100, 300, 200)], MarkerStyle((255, 0, 255), 3))
    assert not find_boxes(image)


def test_parse_colour_accepts_names_hex_and_decimal():
    assert {parse_colour(text) for text in ("Green", "#00FF00", "00ff00", "0, 255, 0")} == {GREEN}
    with pytest.raises(InputError, match="green, cyan"):
        parse_colour("0,300,0")


def test_held_out_styles_are_read_on_real_video(data):
    """Each frame is tested in one style. `held_out_styles` tests every frame in every style."""
    styles, outcomes = list(STYLES.values()), []
    for clip_name in CLIP_NAMES:
        images, boxes = load_clip(data, clip_name)
        for indices in np.array_split(range(len(images)), max(1, len(images) // 55)):
            segment = slice(indices[0], indices[-1] + 1)
            outcomes += evaluate_style(images[segment], boxes[segment], styles.pop())
    assert not styles
    assert np.mean(outcomes) >= 0.99
