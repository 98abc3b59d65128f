"""Queries to a V4L2 driver, given its file `descriptor`. Names follow linux/videodev2.h."""

import errno
import struct
from collections.abc import Iterator
from fractions import Fraction
from itertools import count
from typing import Any

from appliance.common.errors import DeviceError
from appliance.devices.device_info import FULL_HD_WH, DeviceMode
from appliance.devices.kernel import IoctlRequest, decode_c_string

QUERYCAP = IoctlRequest(0x80685600, "", "16x32s40xI")
ENUM_FMT = IoctlRequest(0xC0405602, "II", "44x4s")
G_INPUT = IoctlRequest(0x80045626, "", "I")
G_EDID = IoctlRequest(0xC0285628, "I", "8xI")
ENUM_FRAMESIZES = IoctlRequest(0xC02C564A, "I4s", "8x6I")
ENUM_FRAMEINTERVALS = IoctlRequest(0xC034564B, "I4sII", "16x3I")
S_DV_TIMINGS = IoctlRequest(0xC0845657, "132s", "")
QUERY_DV_TIMINGS = IoctlRequest(0x80845663, "", "132s")

BUFFER_TYPES = {0x1: 1, 0x1000: 9}  # by capability flag: single-planar and multi-planar capture
TYPE_DISCRETE = 1
PREFERRED_FPS = Fraction(60)

# GStreamer's name for each supported FourCC, best first.
GSTREAMER_FORMATS = {
    b"YUYV": "YUY2",
    b"UYVY": "UYVY",
    b"NV12": "NV12",
    b"YU12": "I420",
    b"BGR3": "BGR",
    b"RGB3": "RGB",
    b"XR24": "BGRx",
    b"MJPG": "MJPEG",
}
SIGNAL_ERRORS = {
    errno.ENOLINK: "no HDMI signal",
    errno.ENOLCK: "the HDMI signal is unstable",
    errno.ERANGE: "the HDMI mode is out of range",
}


def read_card_name(descriptor: int) -> str:
    """Return the product name of the device `descriptor`."""
    return decode_c_string(QUERYCAP.send_to(descriptor)[0])


def list_formats(descriptor: int) -> list[bytes]:
    """Return the usable FourCCs of `descriptor`, best first. Metadata and codec nodes have none."""
    _, capabilities = QUERYCAP.send_to(descriptor)
    offered = {
        fourcc
        for flag, buffer_type in BUFFER_TYPES.items()
        if capabilities & flag
        for (fourcc,) in _enumerate_entries(ENUM_FMT, descriptor, buffer_type)
    }
    return [fourcc for fourcc in GSTREAMER_FORMATS if fourcc in offered]


def list_grabber_modes(descriptor: int) -> Iterator[DeviceMode]:
    """Yield the modes that the grabber `descriptor` scales to. A range yields only its best."""
    for fourcc in list_formats(descriptor):
        for size_type, *sizes in _enumerate_entries(ENUM_FRAMESIZES, descriptor, fourcc):
            if size_type == TYPE_DISCRETE:
                width, height = sizes[:2]
            else:
                _min_width, max_width, _step_width, _min_height, max_height = sizes
                width, height = min(max_width, FULL_HD_WH[0]), min(max_height, FULL_HD_WH[1])
            intervals = _enumerate_entries(ENUM_FRAMEINTERVALS, descriptor, fourcc, width, height)
            for interval_type, numerator, denominator in intervals:
                rate = Fraction(denominator, numerator or 1)
                if interval_type != TYPE_DISCRETE:
                    rate = min(rate, PREFERRED_FPS)
                yield DeviceMode(width, height, rate, format=GSTREAMER_FORMATS[fourcc])


def query_timings(descriptor: int) -> bytes | None:
    """Return the `v4l2_dv_timings` at the input of `descriptor`, or None if it is not a bridge.

    Raise `DeviceError` if a bridge has no valid signal.
    """
    try:
        return bytes(QUERY_DV_TIMINGS.send_to(descriptor)[0])
    except OSError as error:
        if error.errno in SIGNAL_ERRORS:
            raise DeviceError(SIGNAL_ERRORS[error.errno]) from error
        if error.errno in (errno.ENOTTY, errno.ENODATA, errno.EINVAL):
            return None
        raise


def parse_timings(timings: bytes) -> DeviceMode:
    """Return the mode of `timings`. Its rate is rounded, since the measured pixel clock drifts."""
    width, height, interlaced, pixel_clock, *blanking = struct.unpack_from("=4x3I4xQ9I", timings)
    total_pixels = (width + sum(blanking[:3])) * (height + sum(blanking[3:]))
    rate = round(pixel_clock * (2 if interlaced else 1) / max(total_pixels, 1))
    return DeviceMode(width, height, Fraction(rate), bool(interlaced))


def find_input_without_edid(descriptor: int) -> int | None:
    """Return the current input of `descriptor`, if it supports an EDID but has none."""
    input_index: int = G_INPUT.send_to(descriptor)[0]
    try:
        (block_count,) = G_EDID.send_to(descriptor, input_index)
    except OSError as error:
        return input_index if error.errno == errno.ENODATA else None
    return None if block_count else input_index


def _enumerate_entries(
    request: IoctlRequest, descriptor: int, *arguments: object
) -> Iterator[tuple[Any, ...]]:
    """Yield the result of an ENUM `request` for each index, until the driver rejects one."""
    for index in count():
        try:
            yield request.send_to(descriptor, index, *arguments)
        except OSError as error:
            if error.errno in (errno.EINVAL, errno.ENOTTY):
                return
            raise
