import cv2
import numpy as np
import pytest

from appliance.common.errors import InputError
from appliance.video.image_files import read_image
from appliance.video.phantom import Phantom

SCREEN = Phantom(size_wh=(640, 480), format="BGR").render_frame(300).planes[0]
ENCODER_OPTIONS = {
    "baseline": [],
    "progressive": [cv2.IMWRITE_JPEG_PROGRESSIVE, 1],
    "restarts": [cv2.IMWRITE_JPEG_RST_INTERVAL, 40],
}


@pytest.fixture(params=ENCODER_OPTIONS)
def valid_jpeg(request):
    return cv2.imencode(".jpg", SCREEN, ENCODER_OPTIONS[request.param])[1].tobytes()


@pytest.fixture
def decode_file(tmp_path, capfd):
    def write_and_decode(content):
        (path := tmp_path / "still.jpg").write_bytes(content)
        return read_image(path).planes[0]

    yield write_and_decode
    assert not capfd.readouterr().err


def insert_before_marker(content, marker, extra):
    return content.replace(marker, extra + marker, 1)


@pytest.mark.parametrize("replacement", [b"", bytes(3000), b"\x55" * 3000], ids=len)
def test_damaged_data_raises_an_error_that_names_the_file(valid_jpeg, decode_file, replacement):
    damaged = (
        valid_jpeg[: len(valid_jpeg) // 2] + replacement + valid_jpeg[len(valid_jpeg) // 2 + 3000 :]
    )
    for content in damaged, insert_before_marker(damaged, b"\xff\xdb", b"\0\0"):
        with pytest.raises(InputError, match=r"still\.jpg .* damaged"):
            decode_file(content)


def test_extraneous_camera_bytes_do_not_change_the_pixels(valid_jpeg, decode_file):
    for content in (
        insert_before_marker(valid_jpeg, b"\xff\xdb", b"\0\1\2"),
        insert_before_marker(valid_jpeg, b"\xff\xd3", b"\0\0"),
        insert_before_marker(valid_jpeg, b"\xff\xd9", bytes(500)),
        insert_before_marker(valid_jpeg, b"\xff\xd9", b"left in the camera's buffer"),
        valid_jpeg + b"a maker's trailer",
    ):
        assert np.array_equal(decode_file(content), decode_file(valid_jpeg))
