"""The test pattern with which a technician checks a monitor."""

import time
from dataclasses import replace

import numpy as np

from appliance.video.convert import convert_rgb_to_frame
from appliance.video.frame import Frame, Pixels

# 75% white, yellow, cyan, green, magenta, red and blue, and then black.
BAR_COLOURS = 191 * np.array(
    [[1, 1, 1], [1, 1, 0], [0, 1, 1], [0, 1, 0], [1, 0, 1], [1, 0, 0], [0, 0, 1], [0, 0, 0]],
    np.uint8,
)


class ColourBars:
    """Replaces frames with colour bars for a limited time."""

    def __init__(self) -> None:
        self._end_s = 0.0
        self._cached_mode: object = None
        self._cached_frame: Frame | None = None

    @property
    def is_active(self) -> bool:
        """Whether the bars currently replace the video."""
        return time.monotonic() < self._end_s

    def set_duration(self, duration_s: float) -> None:
        """Show the bars for the next `duration_s` seconds. Zero removes them."""
        self._end_s = time.monotonic() + duration_s

    def get_replacement(self, frame: Frame) -> Frame | None:
        """Return the bars in the format of `frame`, or None if they are not active."""
        if not self.is_active:
            self._cached_frame = None
            return None
        encoding = (frame.format, frame.matrix, frame.full_range)
        mode = (frame.width, frame.height, encoding)
        if self._cached_frame is None or self._cached_mode != mode:
            # An even size is valid in every format. The planes are cropped to the frame's size.
            image = _draw_bars(frame.width + frame.width % 2, frame.height + frame.height % 2)
            self._cached_mode = mode
            self._cached_frame = convert_rgb_to_frame(image, *encoding)
        return replace(frame, planes=tuple(self._cached_frame.crop_planes(frame.bounds)))


def _draw_bars(width: int, height: int) -> Pixels:
    """Return RGB bars above a black-to-white ramp, in which a wrong range shows as clipping."""
    image = np.empty((height, width, 3), np.uint8)
    columns = np.arange(width)
    image[:] = BAR_COLOURS[columns * len(BAR_COLOURS) // width]
    image[height * 3 // 4 :] = (columns * 256 // width)[:, None]
    return image
