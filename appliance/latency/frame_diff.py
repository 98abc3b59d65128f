"""Storage of each received frame as its difference from the frame that was sent.

This is fast enough to do during the run, and defers marker extraction until afterwards. The unit
is the YUYV macropixel, which holds two pixels in four bytes.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, Protocol

import cv2
import numpy as np
from numpy.typing import NDArray

from appliance.common.arrays import BoolArray
from appliance.common.boxes import Box
from appliance.latency.frame_code import get_code_region
from appliance.video.frame import Pixels

MAX_TOLERANCE = 48  # In 8-bit levels. A marker differs from mucosa by more.
MAX_CHANGED_FRACTION = 0.15  # Of the screen. Markers and the status strip cover less.


class FrameDiff(NamedTuple):
    """The flat `indices` and the received `values` of the macropixels that changed.

    `row_length` is the number of macropixels per row. `unstored_count` is the number of further,
    slightly changed macropixels in the picture area.
    """

    indices: NDArray[np.uint32]
    values: NDArray[np.uint32]
    row_length: int
    unstored_count: int

    def compute_box_mask(self, box: Box) -> BoolArray:
        """Return whether each changed macropixel overlaps `box`, which is in pixels."""
        y, column = np.divmod(self.indices, self.row_length)
        x = 2 * column
        return np.asarray((x + 2 > box.x1) & (x < box.x2) & (y >= box.y1) & (y < box.y2))


class FrameComparator(Protocol):
    """The consumer of the frames that a capture receives."""

    def compare_frames(self, received: Pixels, sent: Pixels) -> FrameDiff | None:
        """Record how the plane `received` differs from `sent`. Return the diff, if one is made."""


def view_macropixels(plane: Pixels) -> NDArray[np.uint32]:
    """Return a view of the YUYV `plane` with one integer per macropixel."""
    return plane.view(np.uint32)[..., 0]


class FrameDiffStore:
    """A file in `work_directory` with the diff of each received frame, in order of arrival.

    Frames have `plane_shape` and the picture area `area`. A channel that differs by no more than
    `tolerance` counts as unchanged.
    """

    def __init__(
        self, work_directory: Path, plane_shape: tuple[int, int, int], area: Box, tolerance: int
    ) -> None:
        self._file = (work_directory / "frame-diffs").open("w+b")
        self._tolerance = tolerance
        self._stored_and_unstored_counts: list[tuple[int, int]] = []
        self._error = np.empty(plane_shape, np.uint8)
        self._is_changed = np.empty(plane_shape[:2], bool)
        x1, y1, x2, y2 = map(int, area)
        self._is_changed_in_area = self._is_changed[y1:y2, x1 // 2 : (x2 + 1) // 2]  # A view.

    def compare_frames(self, received: Pixels, sent: Pixels) -> FrameDiff:
        """Store and return the diff of the plane `received` from `sent`."""
        self._update_change_mask(received, sent, self._tolerance)
        unstored_count = 0
        if np.count_nonzero(self._is_changed) > MAX_CHANGED_FRACTION * self._is_changed.size:
            # The appliance converts or scales the whole frame. Storing that would fill the disk.
            changed_count = int(np.count_nonzero(self._is_changed_in_area))
            self._update_change_mask(received, sent, MAX_TOLERANCE)
            unstored_count = changed_count - int(np.count_nonzero(self._is_changed_in_area))
        indices = np.flatnonzero(self._is_changed)
        values = view_macropixels(received).flat[indices]
        diff = FrameDiff(indices.astype(np.uint32), values, received.shape[1], unstored_count)
        self._file.write(diff.indices.data)
        self._file.write(diff.values.data)
        self._stored_and_unstored_counts.append((len(indices), unstored_count))
        return diff

    def _update_change_mask(self, received: Pixels, sent: Pixels, tolerance: int) -> None:
        if tolerance:
            cv2.absdiff(received, sent, self._error)
            cv2.threshold(self._error, tolerance, 255, cv2.THRESH_TOZERO, self._error)
            np.not_equal(view_macropixels(self._error), 0, out=self._is_changed)
        else:  # An exact comparison takes a third of the time.
            np.not_equal(view_macropixels(received), view_macropixels(sent), out=self._is_changed)
        self._is_changed[get_code_region(received)] = False  # Cached frames have no code.

    def __iter__(self) -> Iterator[FrameDiff]:
        self._file.seek(0)
        for stored_count, unstored_count in self._stored_and_unstored_counts:
            data = self._file.read(8 * stored_count)
            indices, values = np.frombuffer(data, np.uint32).reshape(2, stored_count)
            yield FrameDiff(indices, values, self._is_changed.shape[1], unstored_count)

    def close(self) -> None:
        """Close the file."""
        self._file.close()


class PixelErrorMeter:
    """The largest pixel errors that a direct connection and its converters introduce."""

    def __init__(self) -> None:
        self.max_luma_error = 0
        self.max_channel_error = 0

    def compare_frames(self, received: Pixels, sent: Pixels) -> None:
        """Update the maxima with the difference of the plane `received` from `sent`."""
        error = cv2.absdiff(received, sent)
        error[get_code_region(received)] = 0
        y0, u, y1, v = map(int, error.max(axis=0).max(axis=0))
        self.max_luma_error = max(self.max_luma_error, y0, y1)
        self.max_channel_error = max(self.max_channel_error, y0, u, y1, v)


def compute_tolerance(loop_back_error: int) -> int:
    """Return the pixel tolerance for a rig whose loop-back changed pixels by `loop_back_error`.

    With an appliance connected, each frame passes through two connections instead of one.
    """
    return min(2 * loop_back_error, MAX_TOLERANCE)
