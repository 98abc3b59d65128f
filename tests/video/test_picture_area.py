import csv
from dataclasses import replace

import cv2
import numpy as np
import pytest

from appliance.common.boxes import Box
from appliance.video.convert import convert_rgb_to_frame
from appliance.video.image_files import read_image
from appliance.video.picture_area import PictureAreaTracker, find_picture_area

WIDE, NARROW = Box(400, 0, 1260, 720), Box(520, 60, 1160, 660)


def create_screen(area, colour=(200, 110, 90), lit_fraction=1.0):
    rng = np.random.default_rng(0)
    image = np.full((720, 1280, 3), 18, np.uint8)
    texture = cv2.resize(rng.uniform(0.6, 1.1, (40, 40)), (area.width, area.height))
    texture[:, int(lit_fraction * area.width) :] = 0.02
    image[area.y1 : area.y2, area.x1 : area.x2] = (texture[..., None] * colour).clip(0, 255)
    image[470:, 120:420] = (45, 185, 145)  # the scope-position inset
    image[20:160, 40:200] = (200, 110, 90)  # a freeze thumbnail
    cv2.putText(image, "ID 0000  12:00", (30, 300), 0, 1, (255, 255, 255), 2)
    return convert_rgb_to_frame(image, "YUYV")


def track_areas(*segments):
    """Return the area of each frame at 10 fps, for `segments` of (frame, duration_s)."""
    tracker, areas = PictureAreaTracker(), []
    for frame, duration_s in segments:
        for _ in range(duration_s * 10):
            areas.append(tracker.update_area(replace(frame, time_us=len(areas) * 100_000)))
    return areas


def test_area_is_found_on_real_processor_screens(data):
    rows = list(csv.reader((data / "screens/picture-areas.csv").read_text().splitlines()))[1:]
    detected = {name: find_picture_area(read_image(data / "screens" / name)) for name, *_ in rows}
    assert min(detected[name].compute_iou(Box(*map(int, box))) for name, *box in rows) >= 0.95


@pytest.mark.parametrize("colour", [(200, 110, 90), (70, 110, 100), (40, 90, 200), (255, 255, 255)])
def test_area_is_found_in_any_light_colour(colour):
    assert find_picture_area(create_screen(WIDE, colour)).compute_iou(WIDE) > 0.95


def test_area_is_unchanged_by_darkness_and_shadow():
    segments = (
        (create_screen(WIDE), 1),
        (create_screen(WIDE, (0, 0, 0)), 8),
        (create_screen(WIDE, lit_fraction=0.7), 3),
    )
    assert len(set(track_areas(*segments))) == 1


def test_area_grows_immediately_and_shrinks_after_a_delay():
    areas = track_areas(
        (create_screen(NARROW), 1), (create_screen(WIDE), 1), (create_screen(NARROW), 6)
    )
    assert all(areas[n].compute_iou(NARROW) > 0.95 for n in (0, -1))
    assert all(areas[n].compute_iou(WIDE) > 0.95 for n in (12, 50))


def test_colour_bars_do_not_enlarge_the_area():
    bars = np.tile(np.repeat([(190, 190, 0), (190, 0, 190)], 640, 0), (720, 1, 1)).astype(np.uint8)
    assert (
        len(set(track_areas((create_screen(NARROW), 1), (convert_rgb_to_frame(bars, "YUYV"), 1))))
        == 1
    )


def test_area_that_fills_the_screen_is_accepted_with_any_aspect_ratio():
    image = np.random.default_rng(0).integers(90, 200, (960, 540, 1), np.uint8) // np.uint8(
        [1, 2, 2]
    )
    half_dark = image.copy()
    half_dark[500:] = 0
    assert track_areas(
        (convert_rgb_to_frame(half_dark, "RGB"), 1), (convert_rgb_to_frame(image, "RGB"), 1)
    )[-1] == (0, 0, 540, 960)


def test_fixed_area_is_used_only_if_it_fits_the_frame():
    assert PictureAreaTracker(NARROW).update_area(create_screen(WIDE)) == NARROW
    assert (
        PictureAreaTracker(Box(0, 0, 1920, 1080)).update_area(create_screen(WIDE)).compute_iou(WIDE)
        > 0.95
    )
