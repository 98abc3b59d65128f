import cv2
import numpy as np
import pytest

from appliance.video.frame import Frame
from appliance.video.motion import MotionEstimator


def create_texture(seed):
    noise = np.random.default_rng(seed).integers(60, 200, (60, 60, 3), np.uint8)
    return cv2.resize(noise, (600, 600), interpolation=cv2.INTER_CUBIC)


def estimate_motions(images):
    estimator = MotionEstimator()
    frames = (Frame("RGB", (image,), index, 40_000 * index) for index, image in enumerate(images))
    return [estimator.estimate_motion(frame, frame.bounds) for frame in frames]


@pytest.mark.parametrize(("dx", "dy"), [(0, 0), (24, 0), (-15, 30)])
def test_shift_is_the_displacement_of_the_content(dx, dy):
    texture = create_texture(0)
    views = [texture[y : y + 400, x : x + 400] for x, y in ((100, 100), (100 - dx, 100 - dy))]
    motion = estimate_motions(views)[1]
    assert motion.shift_xy == pytest.approx((dx, dy), abs=2)
    assert (motion.is_near_identical, motion.is_blurred) == (True, False)


def test_unrelated_frame_has_no_shift_and_is_not_identical():
    assert estimate_motions([create_texture(0), create_texture(1)])[1] == ((0, 0), False, False)


def test_lasting_lack_of_detail_stops_counting_as_blur():
    motions = estimate_motions([np.full((64, 64, 3), (200, 40, 30), np.uint8)] * 30)
    assert [motion.is_blurred for motion in motions] == [True] * 26 + [False] * 4


def test_red_out_and_sudden_blur_are_blurred_but_a_soft_feed_is_not():
    sharp = create_texture(0)
    soft, red_out = cv2.GaussianBlur(sharp, (0, 0), 8), np.full_like(sharp, (200, 40, 30))
    blurred = [motion.is_blurred for motion in estimate_motions([sharp, *[soft] * 60, red_out])]
    assert (blurred[0], blurred[1], blurred[-2], blurred[-1]) == (False, True, False, True)
