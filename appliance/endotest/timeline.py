"""Conversion of frame numbers to contiguous time intervals."""

from typing import NamedTuple

import numpy as np

from appliance.common.arrays import FloatArray, IntArray
from appliance.endotest.frame_clock import FrameClock

MAX_RUN_GAP_MS = 200  # a few frames without a label or a result do not end a run


class FrameRuns(NamedTuple):
    """Runs of consecutive frames: the first frame, start time and end time of each."""

    first_frames: IntArray
    start_ms: FloatArray
    end_ms: FloatArray

    @property
    def length_ms(self) -> FloatArray:
        """The duration of each run."""
        return (self.end_ms - self.start_ms).round(2)


class FrameTimeline:
    """The labelled or analysed `frames` of a video, each with its time interval on `clock`.

    If only every nth frame is present, each frame's interval is n frame periods long.
    """

    def __init__(self, frames: IntArray, clock: FrameClock) -> None:
        self.frames = frames
        self.start_ms = clock(frames)
        steps = np.diff(frames)
        median_index = len(steps) // 2
        stride = int(np.partition(steps, median_index)[median_index]) if len(steps) else 1
        is_contiguous = (steps <= stride) | (np.diff(self.start_ms) <= MAX_RUN_GAP_MS)
        self.end_ms = clock(frames + stride)
        self.end_ms[:-1][is_contiguous] = self.start_ms[1:][is_contiguous]
        # Contiguous frames have positions that differ by 1, and frames across a gap by 2.
        self._positions = np.concatenate([[0], np.cumsum(2 - is_contiguous)])

    def find_runs(self, frames: IntArray) -> FrameRuns:
        """Return the runs in `frames`, which is a sorted subset of this timeline's frames."""
        indices = np.searchsorted(self.frames, frames)
        positions = self._positions[indices]
        first_indices = indices[np.diff(positions, prepend=-2) != 1]
        last_indices = indices[np.diff(positions, append=-2) != 1]
        return FrameRuns(
            self.frames[first_indices], self.start_ms[first_indices], self.end_ms[last_indices]
        )
