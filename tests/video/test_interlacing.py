from dataclasses import replace
from itertools import islice

import numpy as np
import pytest

from appliance.video.convert import convert_rgb_to_frame
from appliance.video.file_source import VideoFile
from appliance.video.frame import PLANE_LAYOUTS
from appliance.video.image_files import read_image
from appliance.video.interlacing import Deinterlacer, InterlaceDetector, has_combing
from appliance.video.phantom import Phantom

IMAGE = Phantom(size_wh=(720, 576), format="RGB").render_frame(40).planes[0]


def create_combed_frame(format):
    image = IMAGE.copy()
    image[1::2] = np.roll(IMAGE, 12, axis=1)[1::2]
    return convert_rgb_to_frame(image, format)


def detect_field_orders(frames):
    detector = InterlaceDetector()
    return [
        detector.detect_field_order(replace(frame, number=number))
        for number, frame in enumerate(frames)
    ]


def test_combing_in_video_flagged_progressive_is_detected_permanently():
    progressive = convert_rgb_to_frame(IMAGE, "YUYV")
    assert set(detect_field_orders([progressive] * 30)) == {"progressive"}
    assert (
        detect_field_orders([create_combed_frame("YUYV")] * 10 + [progressive] * 20)[-1]
        == "top-first"
    )


@pytest.mark.parametrize("static_frame_count", range(1, 13))
def test_late_combing_is_detected_within_20_frames(static_frame_count):
    frames = [convert_rgb_to_frame(IMAGE, "YUYV")] * static_frame_count + [
        create_combed_frame("YUYV")
    ] * 20
    assert detect_field_orders(frames)[-1] == "top-first"


def test_real_interlaced_video_is_detected_and_progressive_screens_are_not(data):
    with VideoFile(data / "video/polypgen-11.mp4") as interlaced:
        assert detect_field_orders(islice(interlaced, 100))[-1] == "top-first"
    screens = [read_image(path) for path in (data / "screens").glob("*.jpg")]
    assert not any(has_combing(frame) for frame in screens if frame.height == 1080)


@pytest.mark.parametrize("format", PLANE_LAYOUTS)
@pytest.mark.parametrize(("field_order", "later_row"), [("top-first", 1), ("bottom-first", 0)])
def test_deinterlacing_copies_the_later_field_exactly(format, field_order, later_row):
    frame, canvas = create_combed_frame(format), convert_rgb_to_frame(np.zeros_like(IMAGE), format)
    Deinterlacer().copy_frame(frame, canvas, field_order)
    luma, source = canvas.planes[0].astype(int), frame.planes[0].astype(int)
    assert np.array_equal(luma[later_row::2], source[later_row::2])
    assert (
        np.abs(luma[later_row + 1] - (source[later_row] + source[later_row + 2]) / 2).max() <= 0.5
    )
    assert not has_combing(canvas)


@pytest.mark.parametrize("format", PLANE_LAYOUTS)
def test_deinterlacing_keeps_static_pixels_and_interpolates_moving_ones(format):
    deinterlacer, canvas = Deinterlacer(), convert_rgb_to_frame(np.zeros_like(IMAGE), format)
    for x in (100, 200):
        image = np.zeros_like(IMAGE)
        image[50, 20:40] = image[300, x : x + 20] = 255  # thin strokes in the earlier field
        deinterlacer.copy_frame(frame := convert_rgb_to_frame(image, format), canvas, "top-first")
    assert np.array_equal(canvas.planes[0][:100], frame.planes[0][:100])
    assert np.array_equal(canvas.planes[0][300], frame.planes[0][299])
