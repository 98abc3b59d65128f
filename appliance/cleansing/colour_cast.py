"""Estimation and removal of a video processor's yellow cast.

Mucosa on one manufacturer's processor has the same colour as stool on another's. Within one frame,
however, stool is always yellower. Green is therefore reduced until the frame's mucosa has the
typical pink. The paper used one camera and has no such step.
"""

from typing import NamedTuple

import cv2
import numpy as np

from appliance.video.frame import Pixels

# Yellowness is (G - B) / (R - B): 0 for pure red, 1 for pure yellow.
TYPICAL_MUCOSA_YELLOWNESS = 0.2
MIN_RED_BLUE_DIFFERENCE = 8  # A smaller R - B is noise.
# Bile absorbs blue, so stool is yellow where it is saturated. Under a yellow light, the pale and
# bright parts are yellow instead. The light score is the correlation of yellowness with paleness
# plus its correlation with brightness. Over this range, yellow light goes from unlikely to certain.
LIGHT_SCORE_RANGE = (0.4, 1.0)
# The next two values are interpolated over LIGHT_SCORE_RANGE.
MUCOSA_QUANTILE_RANGE = (0.1, 0.5)  # The quantile of yellowness that is assumed to be mucosa.
# A frame with nothing redder than this may be all stool, and is not corrected.
STOOL_YELLOWNESS_RANGE = (0.38, 0.78)
# The correction falls off with this slope, so that similar frames get similar corrections.
FALLOFF_SLOPE = 3
# Narrow-band light gives a pale olive that is yellower than any white light.
MIN_OLIVE_YELLOWNESS = 0.55
MIN_OLIVE_PALENESS = 0.5
SAMPLE_STRIDE = 4


class ColourCast(NamedTuple):
    """The yellowness to remove, and whether the colours indicate a light other than white."""

    amount: float = 0.0
    is_other_light: bool = False


def measure_cast(rgb: Pixels, usable_mask: Pixels) -> ColourCast:
    """Return the cast of the image `rgb`, from the pixels where `usable_mask` is not zero."""
    sampled_mask = usable_mask[::SAMPLE_STRIDE, ::SAMPLE_STRIDE] > 0
    pixels = rgb[::SAMPLE_STRIDE, ::SAMPLE_STRIDE][sampled_mask]
    pixel_count = len(pixels)
    if pixel_count < 2:
        return ColourCast()
    red, green, blue = pixels.T.astype(np.float32, "C")
    yellowness = (green - blue) / np.maximum(red - blue, MIN_RED_BLUE_DIFFERENCE)
    paleness = blue / (red + 1)
    with np.errstate(all="ignore"):  # The correlation of a uniform colour is NaN.
        light_score = np.nansum(np.corrcoef([yellowness, paleness, red])[0, 1:])
    mucosa_quantile = np.interp(light_score, LIGHT_SCORE_RANGE, MUCOSA_QUANTILE_RANGE)
    stool_yellowness = np.interp(light_score, LIGHT_SCORE_RANGE, STOOL_YELLOWNESS_RANGE)

    sorted_yellowness = np.sort(yellowness)
    mucosa_yellowness = float(sorted_yellowness[int(mucosa_quantile * pixel_count)])
    median_yellowness = float(sorted_yellowness[pixel_count // 2])
    falloff_limit = stool_yellowness - FALLOFF_SLOPE * (mucosa_yellowness - stool_yellowness)
    amount = min(mucosa_yellowness, float(falloff_limit)) - TYPICAL_MUCOSA_YELLOWNESS
    is_not_stool = light_score > LIGHT_SCORE_RANGE[1] or paleness.mean() > MIN_OLIVE_PALENESS
    is_other_light = median_yellowness > MIN_OLIVE_YELLOWNESS and bool(is_not_stool)
    return ColourCast(max(0.0, amount), is_other_light)


def remove_cast(rgb: Pixels, amount: float) -> Pixels:
    """Return the image `rgb` with its yellowness reduced by `amount`."""
    if not amount:
        return rgb
    matrix = np.array([[1, 0, 0], [-amount, 1, amount], [0, 0, 1]])
    return np.asarray(cv2.transform(rgb, matrix), np.uint8)
