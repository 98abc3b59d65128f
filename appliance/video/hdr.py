"""Conversion of HDR video to the standard dynamic range on which the models were trained."""

from dataclasses import replace
from functools import cache

import cv2
import numpy as np
from numpy.typing import NDArray

from appliance.video.colour import get_to_rgb_matrix
from appliance.video.frame import Frame

PQ_TRANSFER, HLG_TRANSFER = 16, 18  # ITU-T H.273 code points of the BT.2100 transfer functions
REFERENCE_WHITE_NITS = 203  # anything brighter is clipped, as glare is in standard dynamic range
DISPLAY_GAMMA = 2.4
BT2020_TO_BT709 = np.array(
    [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]]
)


@cache
def _get_luminance_table(transfer: int) -> NDArray[np.float32]:
    """Return the luminance of each of the 256 levels, as a fraction of reference white."""
    level = np.linspace(0, 1, 256)
    if transfer == PQ_TRANSFER:
        root = level ** (1 / 78.84375)
        ratio = np.maximum(root - 0.8359375, 0) / (18.8515625 - 18.6875 * root)
        nits = 10_000 * ratio ** (1 / 0.1593017578125)
    else:
        upper_segment = (np.exp((level - 0.55991073) / 0.17883277) + 0.28466892) / 12
        nits = 1000 * np.where(level <= 0.5, level**2 / 3, upper_segment) ** 1.2
    return np.asarray(nits / REFERENCE_WHITE_NITS, np.float32)


def convert_to_sdr(frame: Frame, transfer: int) -> Frame:
    """Return the I444, BT.2020 `frame` as BT.709 RGB. `transfer` is the code point of PQ or HLG."""
    to_rgb = get_to_rgb_matrix("YUV", frame.matrix, frame.full_range)
    rgb = cv2.transform(cv2.merge(frame.planes), to_rgb)
    linear = cv2.transform(cv2.LUT(rgb, _get_luminance_table(transfer)), BT2020_TO_BT709)
    levels = cv2.pow(np.clip(linear, 1e-9, 1), 1 / DISPLAY_GAMMA)
    pixels = np.asarray(cv2.convertScaleAbs(levels, alpha=255), np.uint8)
    return replace(frame, format="RGB", planes=(pixels,))
