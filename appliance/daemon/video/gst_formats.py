"""Conversions between `Frame` and GStreamer's caps and buffers, without copying pixels."""

import math
from typing import Any

import numpy as np

from appliance.devices.gstreamer import GstVideo
from appliance.video.frame import PLANE_LAYOUTS, ColourMatrix, FieldOrder, Frame, Pixels

_RENAMED_FORMATS = {"YUYV": "YUY2", "I422": "Y42B", "I444": "Y444"}
FORMAT_TO_GST = {name: _RENAMED_FORMATS.get(name, name) for name in PLANE_LAYOUTS}
FORMAT_FROM_GST = {gst_name: name for name, gst_name in FORMAT_TO_GST.items()}
SUPPORTED_FORMATS_FIELD = f"format={{{','.join(FORMAT_FROM_GST)}}}"
# The values of GstVideoColorMatrix and GstVideoColorRange.
MATRIX_TO_GST: dict[ColourMatrix, int] = {"bt709": 3, "bt601": 4, "bt2020": 6}
MATRIX_FROM_GST = {value: matrix for matrix, value in MATRIX_TO_GST.items()}
GST_FULL_RANGE, GST_LIMITED_RANGE = 1, 2


def get_buffer_planes(
    memory: Any, pixel_format: str, video_info: Any, video_meta: Any = None
) -> tuple[Pixels, ...]:
    """Return views of the planes in `memory`, a mapped buffer in `pixel_format` and `video_info`.

    A driver that pads its rows gives their offsets and strides in the buffer's `video_meta`.
    """
    layout = video_meta or video_info
    height = video_info.height
    if video_info.interlace_mode == GstVideo.VideoInterlaceMode.ALTERNATE:
        height //= 2
    planes = []
    for plane, offset, stride in zip(
        PLANE_LAYOUTS[pixel_format], layout.offset, layout.stride, strict=False
    ):
        channels, cell_width, cell_height = plane
        row_count = math.ceil(height / cell_height)
        shape = (row_count, math.ceil(video_info.width / cell_width), len(channels))
        planes.append(np.ndarray(shape, np.uint8, memory, offset, (stride, len(channels), 1)))
    return tuple(planes)


def parse_caps(caps: Any) -> tuple[Frame, Any]:
    """Return a frame without planes that has the properties of `caps`, and their `VideoInfo`."""
    video_info = GstVideo.VideoInfo.new_from_caps(caps)
    structure = caps.get_structure(0)
    field_order: FieldOrder = "progressive"
    if structure.get_string("interlace-mode") in ("interleaved", "mixed"):
        is_bottom_first = structure.get_string("field-order") == "bottom-field-first"
        field_order = "bottom-first" if is_bottom_first else "top-first"
    frame = Frame(
        FORMAT_FROM_GST[structure.get_string("format")],
        (),
        matrix=MATRIX_FROM_GST.get(int(video_info.colorimetry.matrix), "bt709"),
        full_range=video_info.colorimetry.range == GstVideo.VideoColorRange(GST_FULL_RANGE),
        field_order=field_order,
        pixel_aspect=(video_info.par_n, video_info.par_d),
    )
    return frame, video_info


def format_caps(frame: Frame) -> str:
    """Return the caps of progressive video with the size, format and colorimetry of `frame`."""
    if "R" in frame.format:
        colorimetry = "sRGB"
    else:
        colour_range = GST_FULL_RANGE if frame.full_range else GST_LIMITED_RANGE
        # range:matrix:transfer:primaries, of which the last two are BT.709
        colorimetry = f"{colour_range}:{MATRIX_TO_GST[frame.matrix]}:5:1"
    return (
        f"video/x-raw,format={FORMAT_TO_GST[frame.format]},framerate=0/1,"
        f"width={frame.width},height={frame.height},interlace-mode=progressive,"
        f"pixel-aspect-ratio={frame.pixel_aspect[0]}/{frame.pixel_aspect[1]},"
        f"colorimetry=(string){colorimetry}"
    )
