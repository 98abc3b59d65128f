from dataclasses import replace

import numpy as np
import pytest

from appliance.video.convert import convert_rgb_to_frame
from appliance.video.phantom import Phantom
from appliance.video.signal import SignalMonitor

PHANTOM = Phantom(size_wh=(720, 576), format="RGB")
IMAGE = PHANTOM.render_frame(10).planes[0]


def get_final_status(images):
    monitor = SignalMonitor()
    frames = [
        replace(convert_rgb_to_frame(image, "YUYV"), time_us=index * 100_000)
        for index, image in enumerate(images, 10)
    ]
    return [monitor.update_status(frame, PHANTOM.area) for frame in frames][-1]


def test_moving_video_is_live():
    assert get_final_status(PHANTOM.render_frame(index).planes[0] for index in range(12)) == (
        True,
        False,
        False,
    )


def test_frozen_picture_area_is_still_despite_an_on_screen_clock():
    images = [IMAGE.copy() for _ in range(12)]
    for index, image in enumerate(images):
        image[:200, : int(PHANTOM.area.x1) - 2] = 20 * index
    assert get_final_status(images) == (True, True, False)


def test_signal_is_lost_after_several_black_frames_but_not_one():
    black = np.zeros_like(IMAGE)
    assert get_final_status([IMAGE, black]).signal
    assert not get_final_status([IMAGE, *[black] * 4]).signal


@pytest.mark.parametrize(
    ("final_image", "status_index", "timeout_ms"), [(IMAGE, 1, 700), (0 * IMAGE, 0, 300)]
)
def test_freeze_and_blank_are_detected_at_their_timeouts_at_60_fps(
    final_image, status_index, timeout_ms
):
    monitor, alternating_frames = (
        SignalMonitor(),
        [convert_rgb_to_frame(image, "YUYV") for image in (IMAGE, IMAGE[::-1].copy())],
    )
    frames = [alternating_frames[index // 4 % 2] for index in range(30)] + [
        convert_rgb_to_frame(final_image, "YUYV")
    ] * 60
    values = [
        monitor.update_status(replace(frame, time_us=index * 16_667), None)[status_index]
        for index, frame in enumerate(frames)
    ]
    assert (values.index(not values[0]) - 30) * 16.667 == pytest.approx(timeout_ms, abs=70)
