"""Conversion between PyAV's video frames and `Frame`."""

from typing import NamedTuple

import av
import numpy as np

from appliance.video.frame import PLANE_LAYOUTS, ColourMatrix, FieldOrder, Frame, Pixels
from appliance.video.hdr import HLG_TRANSFER, PQ_TRANSFER, convert_to_sdr

# FFmpeg's pixel format names, and the corresponding keys of PLANE_LAYOUTS.
PIXEL_FORMATS = {
    "yuv420p": "I420",
    "yuv422p": "I422",
    "yuv444p": "I444",
    "nv12": "NV12",
    "yuyv422": "YUYV",
    "uyvy422": "UYVY",
    "bgr24": "BGR",
    "rgb24": "RGB",
}
# The keys are ITU-T H.273 code points.
COLOUR_MATRICES: dict[int, ColourMatrix] = {1: "bt709", 5: "bt601", 6: "bt601", 9: "bt2020"}
LIMITED_RANGE, FULL_RANGE = 1, 2  # FFmpeg's AVColorRange
MAX_SD_HEIGHT = 576


class Orientation(NamedTuple):
    """The transform that a player applies to the stored image. A step of -1 mirrors that axis."""

    transposed: bool = False
    row_step: int = 1
    column_step: int = 1

    def transform_plane(self, plane: Pixels) -> Pixels:
        """Return a copy of the stored `plane` in display orientation."""
        plane = plane.swapaxes(0, 1) if self.transposed else plane
        return plane[:: self.row_step, :: self.column_step].copy()


def get_plane_views(av_frame: av.VideoFrame, format: str) -> tuple[Pixels, ...]:
    """Return writable views of the memory of `av_frame`, whose `Frame` format is `format`."""
    views = []
    for plane, layout in zip(av_frame.planes, PLANE_LAYOUTS[format], strict=True):
        channel_count = len(layout.channels)
        cell_count = av_frame.width // layout.cell_width if "Y" in layout.channels else plane.width
        shape = (plane.height, cell_count, channel_count)
        strides = (plane.line_size, channel_count, 1)
        view: Pixels = np.ndarray(shape, np.uint8, memoryview(plane), strides=strides)
        views.append(view)
    return tuple(views)


def read_orientation(av_frame: av.VideoFrame) -> Orientation:
    """Return the orientation in the display matrix of `av_frame`.

    Call it once per video: reading side data keeps a frame alive until garbage collection.
    """
    display_matrix = av_frame.side_data.get("DISPLAYMATRIX")
    if display_matrix is None:
        return Orientation()
    a, b, _, c, d = np.frombuffer(bytes(display_matrix), np.int32)[:5].tolist()
    transposed = abs(b) > abs(a)
    row_scale, column_scale = (b, c) if transposed else (d, a)
    return Orientation(transposed, -1 if row_scale < 0 else 1, -1 if column_scale < 0 else 1)


def convert_av_frame(
    av_frame: av.VideoFrame,
    number: int,
    time_us: int,
    pixel_aspect: tuple[int, int],
    orientation: Orientation,
    transfer: int,
) -> Frame:
    """Return `av_frame` as an 8-bit, standard-dynamic-range frame in display orientation.

    The result shares memory with `av_frame` if no conversion is necessary.

    Args:
        av_frame: The decoded frame.
        number: The frame number of the result.
        time_us: The timestamp of the result.
        pixel_aspect: The stream's sample aspect ratio.
        orientation: The stream's display orientation.
        transfer: The stream's transfer function, as an ITU-T H.273 code point.
    """
    is_reoriented = orientation != Orientation()
    av_format = av_frame.format.name
    full_range = av_frame.color_range == FULL_RANGE or av_format.startswith("yuvj")
    # Like video players, assume the conventional matrix for the size of an untagged stream.
    default_matrix: ColourMatrix = "bt709" if av_frame.height > MAX_SD_HEIGHT else "bt601"
    matrix = COLOUR_MATRICES.get(av_frame.colorspace, default_matrix)
    format = PIXEL_FORMATS.get(av_format.replace("yuvj", "yuv"))
    is_hdr = transfer in (PQ_TRANSFER, HLG_TRANSFER) and av_format.startswith("yuv")
    if is_hdr:
        format, av_frame = "I444", av_frame.reformat(format="yuv444p")
    elif format is None or is_reoriented or av_frame.planes[0].line_size < 0:
        if av_frame.format.is_rgb or av_frame.format.has_palette or "gray" in av_format:
            format, av_frame = "RGB", av_frame.reformat(format="rgb24")
        else:
            format, av_frame = "I420", av_frame.reformat(format="yuv420p")
    planes = get_plane_views(av_frame, format)
    field_order: FieldOrder = "progressive"
    if is_reoriented:
        planes = tuple(map(orientation.transform_plane, planes))
        pixel_aspect = pixel_aspect[::-1] if orientation.transposed else pixel_aspect
    elif av_frame.interlaced_frame:
        field_order = "top-first"
    frame = Frame(format, planes, number, time_us, matrix, full_range, field_order, pixel_aspect)
    return convert_to_sdr(frame, transfer) if is_hdr else frame
