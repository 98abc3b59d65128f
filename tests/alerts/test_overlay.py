import numpy as np
import pytest

from appliance.alerts.overlay import draw_marker, get_line_width
from appliance.alerts.status_strip import draw_status_strip
from appliance.common.boxes import Box
from appliance.records.enums import SystemState
from appliance.video.convert import convert_rgb_to_frame
from appliance.video.frame import PLANE_LAYOUTS
from appliance.video.resize import crop_and_resize


def create_black_frame(width, height, format="RGB", **colour):
    return convert_rgb_to_frame(np.zeros((height, width, 3), np.uint8), format, **colour)


def test_line_width_scales_with_the_resolution():
    assert [
        get_line_width(create_black_frame(16, height)) for height in (240, 576, 1080, 2160)
    ] == [2, 4, 6, 12]


@pytest.mark.parametrize("format", PLANE_LAYOUTS)
@pytest.mark.parametrize("colour", [{"matrix": "bt601"}, {"matrix": "bt709", "full_range": True}])
def test_marker_has_its_colour_in_every_pixel_format(format, colour):
    frame = create_black_frame(400, 400, format, **colour)
    draw_marker(frame, Box(100, 100, 200, 200), (40, 110, 255))
    drawn_colour = crop_and_resize(frame, Box(120, 96, 180, 98), (1, 1))[0, 0].tolist()
    assert drawn_colour == pytest.approx((40, 110, 255), abs=2)


def test_marker_of_a_full_screen_lesion_has_four_visible_sides():
    frame = create_black_frame(640, 480)
    draw_marker(frame, frame.bounds, (0, 255, 0))
    green = frame.planes[0][..., 1] > 0
    assert all(edge.all() for edge in (green[0], green[-1], green[:, 0], green[:, -1]))
    assert not green[4:-4, 4:-4].any()


@pytest.mark.parametrize(
    "area",
    [Box(548, 0, 1900, 1080), Box(0, 0, 1350, 1080), Box(0, 0, 1920, 1000), Box(0, 60, 1920, 1080)],
)
def test_status_strip_avoids_the_picture_area_if_there_is_a_margin(area):
    frame = create_black_frame(1920, 1080)
    draw_status_strip(
        frame, area, SystemState("off", "detector stopped"), "12:00:00", ("Muted",), 7
    )
    assert frame.planes[0].any()
    assert not frame.crop_planes(area)[0].any()


@pytest.mark.parametrize("size_wh", [(16, 16), (64, 200), (161, 121), (3840, 2160)])
def test_status_strip_fits_any_screen(size_wh):
    frame = create_black_frame(*size_wh)
    boxes = draw_status_strip(frame, frame.bounds, SystemState("slow"), "0:00", ("a note",) * 6, 47)
    assert all(box.compute_union(frame.bounds) == frame.bounds for box in boxes)
