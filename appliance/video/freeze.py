"""Distinguishes a capture card that repeats its last frame from the endoscopist's freeze.

The endoscopist's freeze lasts a few seconds, and the video processor's clock or live inset
continues beside it. A card repeats the whole screen indefinitely.
"""

import cv2

from appliance.video.frame import Frame, Pixels

FROZEN_FAULT = "video frozen"  # Stored in the journal as a cause of the `no signal` state.
FROZEN_TIMEOUT_US = 15_000_000
CHECK_INTERVAL_US = 400_000
MIN_TEXT_CHANGE = 40  # in 8-bit levels; above the noise of an analogue or compressed signal


class FreezeMonitor:
    """Measures how long the whole screen has been unchanged. It reads only still frames."""

    def __init__(self) -> None:
        self._reference: Pixels | None = None
        self._changed_us = 0
        self._next_check_us = 0

    def is_screen_frozen(self, frame: Frame, is_still: bool) -> bool:
        """Process the next `frame`, and return whether nothing changed for `FROZEN_TIMEOUT_US`.

        `is_still` is whether the picture area of `frame` has stopped moving.
        """
        if not is_still:
            self._reference = None
            return False
        if self._reference is None or frame.time_us >= self._next_check_us:
            self._next_check_us = frame.time_us + CHECK_INTERVAL_US
            rows = frame.planes[0][::3]  # all columns, because a clock's digits are thin
            if self._has_changed(rows):
                self._reference, self._changed_us = rows.copy(), frame.time_us
        return frame.time_us - self._changed_us >= FROZEN_TIMEOUT_US

    def _has_changed(self, rows: Pixels) -> bool:
        if self._reference is None or self._reference.shape != rows.shape:
            return True
        return cv2.norm(rows, self._reference, cv2.NORM_INF) >= MIN_TEXT_CHANGE
