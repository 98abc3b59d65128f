import cv2
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from appliance.latency.frame_code import read_frame_code, write_frame_code
from appliance.latency.video_mode import RigVideoMode

MODE = RigVideoMode(640, 360)
FRAME_NUMBERS = st.integers(0, 2**24 - 1)


def create_plane(frame_number=None):
    plane = np.full(MODE.plane_shape, 128, np.uint8)
    if frame_number is not None:
        write_frame_code(plane, frame_number)
    return plane


@given(FRAME_NUMBERS)
def test_code_is_readable_after_scaling_compression_and_contrast_loss(frame_number):
    luma = create_plane(frame_number)[..., ::2].reshape(MODE.height, MODE.width) // 2 + 40
    _, jpeg = cv2.imencode(".jpg", cv2.resize(luma, (480, 270)), (cv2.IMWRITE_JPEG_QUALITY, 50))
    decoded_luma = cv2.resize(cv2.imdecode(jpeg, cv2.IMREAD_GRAYSCALE), MODE.size_wh)
    plane = create_plane()
    plane[..., ::2] = decoded_luma.reshape(MODE.height, -1, 2)
    assert read_frame_code(plane) == frame_number


@given(FRAME_NUMBERS.filter(bool), st.integers(0, MODE.height))
def test_torn_frame_is_never_read_as_a_third_number(frame_number, tear_row):
    top, bottom = create_plane(frame_number - 1)[:tear_row], create_plane(frame_number)[tear_row:]
    assert read_frame_code(np.concatenate([top, bottom])) in (frame_number - 1, frame_number, None)


def test_frame_without_a_code_has_no_number():
    noise = np.random.default_rng(0).integers(0, 256, MODE.plane_shape, np.uint8)
    assert read_frame_code(create_plane()) is None
    assert read_frame_code(noise) is None
