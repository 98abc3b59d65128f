"""The colour response: each pixel's position on the axis from mucosa to a marker's colour."""

import re
from functools import cache
from typing import cast

import cv2
import numpy as np

from appliance.alerts.overlay import Rgb
from appliance.common.arrays import FloatArray
from appliance.common.errors import InputError
from appliance.video.colour import get_from_rgb_matrix, get_to_rgb_matrix
from appliance.video.frame import Frame, Pixels

PALETTE: dict[str, Rgb] = {
    "green": (0, 255, 0),
    "cyan": (0, 255, 255),
    "blue": (0, 60, 255),
    "magenta": (255, 0, 255),
    "red": (255, 0, 0),
    "yellow": (255, 255, 0),
    "white": (255, 255, 255),
}
MUCOSA_RGB: Rgb = (170, 105, 85)
MUCOSA_RESPONSE = 90  # the response to `MUCOSA_RGB`, for every marker colour
INSET_FRACTION = 0.45  # of the distance from mucosa to the marker colour
MIN_CHROMA = 25  # a colour with less chroma is detected by its brightness
MIN_MUCOSA_DISTANCE = 25
RGB_TO_YUV = get_from_rgb_matrix("YUV", "bt601", True)[:, :3]
WORKING_HEIGHT = 540  # the chroma resolution of 1080 lines in 4:2:0
MAX_UNSCALED_HEIGHT = 576
HEX_COLOUR = re.compile("#?([0-9a-f]{6})")
DECIMAL_COLOUR = re.compile(r"(\d{1,3}), *(\d{1,3}), *(\d{1,3})")


def parse_colour(text: str) -> Rgb:
    """Return the colour in `text`, which is a name in `PALETTE`, `#RRGGBB` or `R,G,B`."""
    text = text.strip().lower()
    if text in PALETTE:
        return PALETTE[text]
    if hex_match := HEX_COLOUR.fullmatch(text):
        red, green, blue = bytes.fromhex(hex_match[1])
        return red, green, blue
    if decimal_match := DECIMAL_COLOUR.fullmatch(text):
        red, green, blue = map(int, decimal_match.groups())
        if max(red, green, blue) <= 255:
            return red, green, blue
    raise InputError(
        f"a colour must be #RRGGBB, R,G,B or one of {', '.join(PALETTE)}; not {text!r}"
    )


def is_achromatic(colour: Rgb) -> bool:
    """Return whether `colour` is white or nearly grey."""
    return bool(np.hypot(*(RGB_TO_YUV @ colour)[1:]) < MIN_CHROMA)


def _compute_yuv_offset(colour: Rgb) -> FloatArray:
    """Return `colour` minus mucosa. Luma is omitted if possible: glare and folds vary in it."""
    channel_weights = (1, 1, 1) if is_achromatic(colour) else (0, 1, 1)
    return np.asarray(RGB_TO_YUV @ np.subtract(colour, MUCOSA_RGB) * channel_weights, float)


@cache
def compute_mucosa_distance(colour: Rgb) -> float:
    """Return the distance of `colour` from mucosa, or raise `InputError` if it is too small."""
    distance = float(np.linalg.norm(_compute_yuv_offset(colour)))
    if distance < MIN_MUCOSA_DISTANCE:
        raise InputError(f"the colour {colour} is too similar to mucosa to be detected")
    return distance


def _compute_rgb_weights(colour: Rgb) -> FloatArray:
    unit_offset = _compute_yuv_offset(colour) / compute_mucosa_distance(colour)
    return np.asarray(unit_offset @ RGB_TO_YUV, float)


@cache
def compute_grey_response(colour: Rgb) -> float:
    """Return the response of `colour` to black, and to any grey unless `colour` is achromatic."""
    return float(MUCOSA_RESPONSE - _compute_rgb_weights(colour) @ MUCOSA_RGB)


def compute_inset_threshold(colour: Rgb) -> float:
    """Return a response of `colour` that the scope-position inset reaches, but no mucosa.

    No such threshold exists for warm colours and white, so it is 255 for them.
    """
    red, green, blue = colour
    if red >= max(green, blue):
        return 255
    return MUCOSA_RESPONSE + INSET_FRACTION * compute_mucosa_distance(colour)


def create_working_image(frame: Frame) -> Pixels:
    """Return the native channels of `frame` in one array, downscaled to `WORKING_HEIGHT`.

    Area averaging preserves thin lines that subsampling would skip.
    """
    scale = WORKING_HEIGHT / frame.height if frame.height > MAX_UNSCALED_HEIGHT else 1
    width, height = round(frame.width * scale), round(frame.height * scale)
    planes = []
    for plane in frame.planes:
        interpolation = cv2.INTER_AREA if len(plane) > height else cv2.INTER_LINEAR
        planes.append(cv2.resize(plane, (width, height), interpolation=interpolation))
    return cast(Pixels, cv2.merge(planes) if len(planes) > 1 else planes[0])


def compute_colour_response(image: Pixels, frame: Frame, colour: Rgb) -> Pixels:
    """Return the response of each pixel to `colour`. `image` is the working image of `frame`."""
    channels = "".join(plane.channels for plane in frame.layout)
    unique_channels = "".join(dict.fromkeys(channels))
    to_rgb = get_to_rgb_matrix(unique_channels, frame.matrix, frame.full_range)
    *gains, offset = _compute_rgb_weights(colour) @ to_rgb
    # A packed format such as YUYV repeats a channel, whose samples are averaged.
    weights = [gains[unique_channels.index(name)] / channels.count(name) for name in channels]
    matrix = np.array([[*weights, offset + compute_grey_response(colour)]])
    return cast(Pixels, cv2.transform(image, matrix))
