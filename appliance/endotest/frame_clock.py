"""Conversion of frame numbers to presentation times."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from appliance.common.arrays import FloatArray, IntArray
from appliance.common.errors import InputError
from appliance.common.input_limits import FPS_RANGE
from appliance.endotest.annotations import FrameTimestamps

# Timestamps may have been rounded to milliseconds or to microseconds, in either direction.
MILLISECOND_TOLERANCE_MS = 2.0
MICROSECOND_TOLERANCE_MS = 0.002
RATE_TOLERANCE = 0.02
ORIGIN_RATE_TOLERANCE = 0.1
NTSC_RATE_DIVISOR = 1.001


@dataclass(frozen=True, eq=False)
class FrameClock:
    """The times of a video's frames, with frame 0 at time 0.

    `timestamps` is set only for a variable frame rate. Frames between timestamps are
    interpolated, and frames outside them are `period_ms` apart.
    """

    period_ms: float
    timestamps: FrameTimestamps | None = None

    @property
    def fps(self) -> float:
        """The mean frame rate."""
        return 1000 / self.period_ms

    def __call__(self, frames: IntArray) -> FloatArray:
        """Return the time of each of `frames`, in milliseconds."""
        if self.timestamps is None:
            return np.asarray(frames * self.period_ms, float)
        known_frames, known_times_ms = self.timestamps
        extrapolated_frames = frames - frames.clip(known_frames[0], known_frames[-1])
        origin_ms = known_times_ms[0] - known_frames[0] * self.period_ms
        interpolated_ms = np.interp(frames, known_frames, known_times_ms)
        return np.asarray(interpolated_ms + extrapolated_frames * self.period_ms - origin_ms)

    def matches_timestamps(self, timestamps: FrameTimestamps, tolerance_ms: float) -> bool:
        """Return whether `timestamps` are at a constant offset, within `tolerance_ms`."""
        return bool(np.ptp(self(timestamps.frame) - timestamps.time_ms) <= tolerance_ms)

    def matches_rate(self, timestamps: FrameTimestamps) -> bool:
        """Return whether `timestamps` have this clock's frame rate, within `RATE_TOLERANCE`."""
        max_drift_ms = RATE_TOLERANCE * float(np.ptp(timestamps.time_ms))
        return self.matches_timestamps(timestamps, MILLISECOND_TOLERANCE_MS + max_drift_ms)


def create_constant_clock(fps: float, source: Path | str) -> FrameClock:
    """Return a clock at `fps`. A rate outside `FPS_RANGE` raises `InputError` for `source`."""
    min_fps, max_fps = FPS_RANGE
    if not min_fps <= fps <= max_fps:
        raise InputError(
            f"{source}: {fps:g} frames per second is outside the range {min_fps:g} to {max_fps:g}"
        )
    return FrameClock(1000 / fps)


def prepend_origin(timestamps: FrameTimestamps) -> FrameTimestamps:
    """Return `timestamps` with frame 0 at time 0, unless they clearly have another origin."""
    frames, times_ms = timestamps
    if not len(frames) or frames[0] == 0 or times_ms[0] <= 0:
        return timestamps
    implied_period_ms = times_ms[0] / frames[0]
    if 1000 / implied_period_ms < FPS_RANGE[0]:
        return timestamps
    if len(frames) > 1:
        mean_period_ms = np.ptp(times_ms) / np.ptp(frames)
        if abs(mean_period_ms / implied_period_ms - 1) > ORIGIN_RATE_TOLERANCE:
            return timestamps
    return FrameTimestamps(np.insert(frames, 0, 0), np.insert(times_ms, 0, 0))


def fit_clock(timestamps: FrameTimestamps, source: Path) -> FrameClock:
    """Return a clock for the `timestamps` of `source`, with a constant rate if one fits."""
    mean_fps = 1000 * float(np.ptp(timestamps.frame) / np.ptp(timestamps.time_ms))
    mean_clock = create_constant_clock(mean_fps, source)
    # Prefer a nominal rate, so that rounding does not give equal delays different durations.
    for nominal_fps in (round(mean_clock.fps, 2), round(mean_clock.fps) / NTSC_RATE_DIVISOR):
        if nominal_fps:
            nominal_clock = FrameClock(1000 / nominal_fps)
            if nominal_clock.matches_timestamps(timestamps, MICROSECOND_TOLERANCE_MS):
                return nominal_clock
    if mean_clock.matches_timestamps(timestamps, MILLISECOND_TOLERANCE_MS):
        return mean_clock
    return FrameClock(mean_clock.period_ms, timestamps)
