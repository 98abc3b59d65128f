"""Detection of a lost or frozen signal in frames that continue to arrive.

Without a signal, a capture card may send a uniform colour or colour bars, either of which can have
a caption, or its last frame.
"""

from typing import NamedTuple

import cv2
import numpy as np

from appliance.common.boxes import Box
from appliance.video.frame import Frame, Pixels
from appliance.video.resize import crop_and_resize

SAMPLE_WH = (64, 36)
MAX_NOISE = 3  # in 8-bit levels
BLANK_TIMEOUT_US, STILL_TIMEOUT_US = 300_000, 700_000
RECHECK_DELAY_US = 60_000  # after motion, frames are not examined for this long

CAPTION_SAMPLE_WH = (64, 60)
UPPER_ROW_COUNT = 36  # of that sample; below them, colour bars have other patterns
MAX_CAPTION_ROW_COUNT = 16
CENTRAL_ROWS = range(15, 45)
MAX_RGB_NOISE, MIN_CONTRAST = 10, 40  # in 8-bit levels
MIN_BAR_EDGE_COUNT = 5


class SignalStatus(NamedTuple):
    """The condition of the video input.

    Attributes:
        signal: False once frames have been blank for `BLANK_TIMEOUT_US`.
        still: Whether the picture area has not changed for `STILL_TIMEOUT_US`.
        blank: Whether this one frame is blank.
    """

    signal: bool
    still: bool
    blank: bool


LIVE_SIGNAL = SignalStatus(signal=True, still=False, blank=False)


def _sample_plane(plane: Pixels) -> Pixels:
    return np.asarray(cv2.resize(plane, SAMPLE_WH, interpolation=cv2.INTER_NEAREST), np.uint8)


def _are_equal_within_noise(first: Pixels, second: Pixels) -> bool:
    return first.shape == second.shape and cv2.norm(first, second, cv2.NORM_INF) <= MAX_NOISE


def _is_captioned_pattern(frame: Frame) -> bool:
    """Return whether `frame` is colour bars or a uniform colour, apart from a few rows of text."""
    image = crop_and_resize(frame, frame.bounds, CAPTION_SAMPLE_WH)
    upper = image[:UPPER_ROW_COUNT]
    row_changes = cv2.absdiff(upper[1:], upper[:-1]).reshape(UPPER_ROW_COUNT - 1, -1).max(axis=1)
    if np.count_nonzero(row_changes > MAX_RGB_NOISE) > MAX_CAPTION_ROW_COUNT + 1:
        return False
    background = np.median(upper, axis=0)
    deviation = np.abs(image - background).max(axis=2)
    caption_rows = np.flatnonzero(deviation.max(axis=1) > MAX_RGB_NOISE)
    is_edge = np.abs(background[2:] - background[:-2]).max(axis=1) > MIN_CONTRAST
    if np.count_nonzero(is_edge[1:] & ~is_edge[:-1]) >= MIN_BAR_EDGE_COUNT:
        return bool(np.count_nonzero(caption_rows < UPPER_ROW_COUNT) <= MAX_CAPTION_ROW_COUNT)
    is_uniform = np.ptp(background, axis=0).max() <= MAX_RGB_NOISE
    if not is_uniform or not 0 < len(caption_rows) <= MAX_CAPTION_ROW_COUNT:
        return False
    # With the lamp off, a video processor's screen is black too, but has text near its edges.
    if background.max() < MIN_CONTRAST and not set(caption_rows) <= set(CENTRAL_ROWS):
        return False
    # A red-out with a highlight, and a lit patch in a dark picture, are mucosa: they are red.
    red, _, blue = image[deviation > MAX_RGB_NOISE].mean(axis=0)
    is_red = max(red - blue, background[0, 0] - background[0, 2]) > 2 * MAX_RGB_NOISE
    return bool(deviation.max() > 2 * MIN_CONTRAST and not is_red)


def is_blank(frame: Frame) -> bool:
    """Return whether `frame` is a uniform colour or colour bars, with or without a caption."""
    upper_rows = _sample_plane(frame.planes[0][: max(1, frame.height * 6 // 10)])
    return _are_equal_within_noise(upper_rows[1:], upper_rows[:-1]) or _is_captioned_pattern(frame)


class SignalMonitor:
    """Derives the `SignalStatus` of a video from its frames and their timestamps."""

    def __init__(self) -> None:
        self._reference_sample: Pixels = np.zeros((1, 1), np.uint8)
        self._last_motion_us = 0
        self._last_non_blank_us = 0
        self._next_check_us = 0

    def update_status(self, frame: Frame, area: Box | None) -> SignalStatus:
        """Process the next `frame`, whose picture `area` may be unknown, and return the status."""
        now_us = frame.time_us
        if now_us < self._next_check_us:
            return LIVE_SIGNAL
        blank = is_blank(frame)
        if not blank:
            self._last_non_blank_us = now_us
        # The video processor's on-screen clock continues to run beside a frozen picture area.
        region = area if area and area.is_within(frame.bounds) else frame.bounds
        sample = _sample_plane(frame.crop_planes(region)[0])
        if not _are_equal_within_noise(sample, self._reference_sample):
            self._reference_sample, self._last_motion_us = sample, now_us
            self._next_check_us = 0 if blank else now_us + RECHECK_DELAY_US
        return SignalStatus(
            signal=now_us - self._last_non_blank_us < BLANK_TIMEOUT_US,
            still=now_us - self._last_motion_us >= STILL_TIMEOUT_US,
            blank=blank,
        )
