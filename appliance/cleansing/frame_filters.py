"""Rejection of frames whose colours carry no information about cleansing.

Most of these frames would otherwise be classified as clean.
"""

from typing import Literal

import cv2
import numpy as np

from appliance.cleansing.pixel_masks import compute_cool_fraction
from appliance.video.frame import Pixels

# These strings appear in the JSON and CSV output.
RejectionReason = Literal["no bowel in view", "other light or dye", "too dark or bright", "red-out"]
MIN_USABLE_FRACTION = 0.25
MIN_MEAN_RED = 72
MAX_COOL_FRACTION = 0.25  # Twice the area of the largest inset.
MIN_GREEN_TO_RED_RATIO = 0.25  # Blood is below this.
MAX_GREEN_TO_RED_RATIO = 0.79  # Narrow-band light is above this.
MIN_DETAIL_TO_RED_RATIO = 0.009
MIN_DETAIL_TO_NOISE_RATIO = 0.45
INTERIOR_EROSION_KERNEL = np.ones((5, 5), np.uint8)


def is_other_light(rgb: Pixels, usable_mask: Pixels) -> bool:
    """Return whether `rgb` shows dye, or is too green within `usable_mask` for white light."""
    red, green, *_ = cv2.mean(rgb, usable_mask)
    return green > MAX_GREEN_TO_RED_RATIO * red or compute_cool_fraction(rgb) > MAX_COOL_FRACTION


def is_badly_exposed(rgb: Pixels, usable_mask: Pixels) -> bool:
    """Return whether `usable_mask` has too few pixels, or `rgb` is too dim within it."""
    if cv2.countNonZero(usable_mask) < MIN_USABLE_FRACTION * usable_mask.size:
        return True
    return cv2.mean(rgb, usable_mask)[0] < MIN_MEAN_RED


def is_red_out(rgb: Pixels, usable_mask: Pixels) -> bool:
    """Return whether `rgb` is featureless or has the colour of blood within `usable_mask`.

    With the lens against the wall there are no vessels or folds, which have most contrast in the
    green channel. Sensor noise may remain, and has a higher spatial frequency.
    """
    green_plane = cv2.extractChannel(rgb, 1)
    interior_mask = cv2.erode(usable_mask, INTERIOR_EROSION_KERNEL)
    smoothed = cv2.blur(green_plane, (3, 3))
    noise = cv2.mean(cv2.absdiff(smoothed, green_plane), interior_mask)[0]
    detail = cv2.mean(cv2.absdiff(smoothed, cv2.blur(green_plane, (9, 9))), interior_mask)[0]
    red, green, *_ = cv2.mean(rgb, interior_mask)
    is_featureless = detail <= max(MIN_DETAIL_TO_RED_RATIO * red, MIN_DETAIL_TO_NOISE_RATIO * noise)
    return is_featureless or green < MIN_GREEN_TO_RED_RATIO * red
