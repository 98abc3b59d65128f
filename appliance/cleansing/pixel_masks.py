"""Masks of the pixels that show the bowel well enough to be classified."""

import cv2
import numpy as np

from appliance.video.frame import Pixels

MIN_BRIGHTNESS = 50  # Of the brightest channel.
# Red clips first. Once green is this high too, bright mucosa appears yellow.
MIN_OVEREXPOSED_RGB = (250, 200, 0)
MIN_SATURATION = 26  # Of 255. Text, borders and steel are less saturated.
# OpenCV's hue has a period of 180. This range is green to blue, the colours of insets and dye.
MIN_COOL_HUE = 45
MAX_COOL_HUE = 150
EROSION_KERNEL = np.ones((3, 3), np.uint8)


def compute_colour_mask(rgb: Pixels) -> Pixels:
    """Return 255 where `rgb` could be well-exposed mucosa or stool, and 0 elsewhere."""
    hsv = cv2.cvtColor(rgb, cv2.COLOR_RGB2HSV)
    lit_mask = cv2.inRange(hsv, (0, MIN_SATURATION, MIN_BRIGHTNESS), (180, 255, 255))
    overexposed_mask = cv2.inRange(rgb, MIN_OVEREXPOSED_RGB, (255, 255, 255))
    cool_mask = cv2.inRange(hsv, (MIN_COOL_HUE, 0, 0), (MAX_COOL_HUE, 255, 255))
    return np.asarray(cv2.subtract(lit_mask, cv2.max(cool_mask, overexposed_mask)), np.uint8)


def compute_usable_mask(rgb: Pixels) -> Pixels:
    """Return the eroded colour mask of `rgb`. The erosion removes coloured text in the border."""
    return np.asarray(cv2.erode(compute_colour_mask(rgb), EROSION_KERNEL), np.uint8)


def compute_cool_fraction(rgb: Pixels) -> float:
    """Return the fraction of `rgb` that is lit and green to blue, as dye is."""
    hsv = cv2.cvtColor(rgb, cv2.COLOR_RGB2HSV)
    lower_bound = (MIN_COOL_HUE, MIN_SATURATION, MIN_BRIGHTNESS)
    cool_mask = cv2.inRange(hsv, lower_bound, (MAX_COOL_HUE, 255, 255))
    return cv2.countNonZero(cool_mask) / int(cool_mask.size)
