import av
import numpy as np
import pytest

from appliance.common.boxes import Box
from appliance.video.av_frames import PIXEL_FORMATS, get_plane_views
from appliance.video.convert import convert_rgb_to_frame
from appliance.video.frame import Frame
from appliance.video.resize import crop_and_resize

BARS = np.array([(r, g, b) for r in (0, 191) for g in (0, 191) for b in (0, 191)], np.uint8)


@pytest.mark.parametrize(("ffmpeg_format", "format"), PIXEL_FORMATS.items())
@pytest.mark.parametrize(("matrix", "ffmpeg_matrix"), [("bt601", "ITU601"), ("bt709", "ITU709")])
@pytest.mark.parametrize("full_range", [False, True])
def test_ffmpeg_colour_bars_convert_back_to_their_rgb_values(
    ffmpeg_format, format, matrix, ffmpeg_matrix, full_range
):
    image = av.VideoFrame.from_ndarray(BARS[None].repeat(64, 0).repeat(32, 1), "rgb24")
    converted = image.reformat(
        format=ffmpeg_format, dst_colorspace=ffmpeg_matrix, dst_color_range=1 + full_range
    )
    frame = Frame(format, get_plane_views(converted, format), matrix=matrix, full_range=full_range)
    np.testing.assert_allclose(crop_and_resize(frame, frame.bounds, (8, 1))[0], BARS, atol=3)


@pytest.mark.parametrize("format", ["YUYV", "I420", "BGR"])
def test_one_field_is_read_from_576_lines_up(format):
    image = np.zeros((576, 720, 3), np.uint8)
    image[::2] = 200
    assert (
        crop_and_resize(convert_rgb_to_frame(image, format), Box(0, 11, 720, 570), (288, 288)).std()
        < 1
    )
