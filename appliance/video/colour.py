"""Affine colour transforms between RGB and a frame's native channels."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from appliance.video.frame import ColourMatrix

LUMA_WEIGHTS_RB = {"bt601": (0.299, 0.114), "bt709": (0.2126, 0.0722), "bt2020": (0.2627, 0.0593)}


@cache
def get_from_rgb_matrix(
    channels: str, matrix: ColourMatrix, full_range: bool
) -> NDArray[np.float64]:
    """Return the affine transform from (R, G, B, 1) to `channels`, with one row per channel.

    `channels` has one of the letters RGBYUV per channel. `matrix` and `full_range` define YUV.
    """
    red_weight, blue_weight = LUMA_WEIGHTS_RB[matrix]
    red, green, blue, constant = np.eye(4)
    luma = red_weight * red + (1 - red_weight - blue_weight) * green + blue_weight * blue
    if full_range:
        black_level, luma_scale, chroma_scale = 0, 1.0, 1.0
    else:
        black_level, luma_scale, chroma_scale = 16, 219 / 255, 224 / 255
    rows = {
        "R": red,
        "G": green,
        "B": blue,
        "Y": luma * luma_scale + black_level * constant,
        "U": (blue - luma) / (2 - 2 * blue_weight) * chroma_scale + 128 * constant,
        "V": (red - luma) / (2 - 2 * red_weight) * chroma_scale + 128 * constant,
    }
    return np.array([rows[channel] for channel in channels])


@cache
def get_to_rgb_matrix(channels: str, matrix: ColourMatrix, full_range: bool) -> NDArray[np.float64]:
    """Return the inverse of `get_from_rgb_matrix(channels, matrix, full_range)`, for 3 channels."""
    forward = get_from_rgb_matrix(channels, matrix, full_range)
    inverse = np.linalg.inv(forward[:, :3])
    return np.column_stack([inverse, -inverse @ forward[:, 3]])
