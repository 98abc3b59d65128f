"""Camera motion and image quality, estimated from a thumbnail of the picture area."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from appliance.common.boxes import Box
from appliance.video.frame import Frame
from appliance.video.resize import crop_and_resize

THUMBNAIL_SIZE = 64
MARGIN_FRACTION = 0.1  # the border has the mask and on-screen text, which do not move
MIN_CORRELATION = 0.15  # below this peak, the phase correlation has found no common content
NEAR_IDENTICAL_CORRELATION = 0.6
# Sharpness is the mean absolute Laplacian, as a fraction of the mean level.
RED_OUT_SHARPNESS = 0.015  # half that of the least sharp of 500 training images with a polyp
BLUR_RATIO = 0.5  # of the recent sharpness, so that a feed that is always soft is not ignored
SHARPNESS_TIME_CONSTANT_US = 500_000
MAX_BLUR_US = 1_000_000  # longer blur, as from a fogged lens, must not turn detection off

Thumbnail = NDArray[np.float32]


class FrameMotion(NamedTuple):
    """How a frame relates to the previous one.

    Attributes:
        shift_xy: The displacement of the image content in pixels, or (0, 0) if it is unknown.
        is_near_identical: Whether the frame is the previous one, apart from that displacement.
        is_blurred: Whether motion blur, defocus or a red-out has removed its detail.
    """

    shift_xy: tuple[int, int] = (0, 0)
    is_near_identical: bool = False
    is_blurred: bool = False


class MotionEstimator:
    """Estimates the `FrameMotion` of consecutive frames, by phase correlation."""

    def __init__(self) -> None:
        self._window = cv2.createHanningWindow((THUMBNAIL_SIZE, THUMBNAIL_SIZE), cv2.CV_32F)
        self._previous: tuple[Box, Thumbnail] | None = None
        self._previous_us = self._last_sharp_us = 0
        self._recent_sharpness = 0.0

    def estimate_motion(self, frame: Frame, area: Box) -> FrameMotion:
        """Return the motion in the picture `area` of `frame` since the previous call."""
        margin_x, margin_y = MARGIN_FRACTION * area.width, MARGIN_FRACTION * area.height
        inner = Box(area.x1 + margin_x, area.y1 + margin_y, area.x2 - margin_x, area.y2 - margin_y)
        image = crop_and_resize(frame, inner, (2 * THUMBNAIL_SIZE, 2 * THUMBNAIL_SIZE))
        grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
        thumbnail = cv2.resize(grey, None, None, 0.5, 0.5, cv2.INTER_AREA).astype(np.float32)
        level = cv2.mean(thumbnail)[0]
        detail = cv2.norm(cv2.Laplacian(thumbnail, cv2.CV_32F), cv2.NORM_L1) / thumbnail.size
        is_blurred = self._update_sharpness(detail / (level + 1), frame.time_us)
        windowed = (thumbnail - level) * self._window
        previous, self._previous = self._previous, (area, windowed)
        if previous is None or previous[0] != area:
            return FrameMotion(is_blurred=is_blurred)
        (dx, dy), correlation = cv2.phaseCorrelate(previous[1], windowed)
        if not correlation >= MIN_CORRELATION:  # it is NaN for a flat image
            return FrameMotion(is_blurred=is_blurred)
        shift_xy = (
            round(dx * inner.width / THUMBNAIL_SIZE),
            round(dy * inner.height / THUMBNAIL_SIZE),
        )
        return FrameMotion(shift_xy, correlation >= NEAR_IDENTICAL_CORRELATION, is_blurred)

    def _update_sharpness(self, sharpness: float, time_us: int) -> bool:
        """Add `sharpness` to the moving average, and return whether it means a blurred frame."""
        elapsed_us, self._previous_us = max(0, time_us - self._previous_us), time_us
        if self._previous is None:
            self._recent_sharpness, self._last_sharp_us = sharpness, time_us
        weight = elapsed_us / (elapsed_us + SHARPNESS_TIME_CONSTANT_US)
        self._recent_sharpness += weight * (sharpness - self._recent_sharpness)
        if sharpness >= max(RED_OUT_SHARPNESS, BLUR_RATIO * self._recent_sharpness):
            self._last_sharp_us = time_us
            return False
        return time_us - self._last_sharp_us <= MAX_BLUR_US
