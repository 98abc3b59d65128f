"""Pooling of the delays in timing records."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from appliance.records.events import TimingRecord


class DelayStatistics(NamedTuple):
    """Pooled delays from capture. All are None if no delay was recorded."""

    median_ms: float | None = None
    p99_ms: float | None = None
    max_ms: float | None = None


class PooledDelays(NamedTuple):
    """The delays to the display's input (`video`) and to the detector's `result`."""

    video: DelayStatistics
    result: DelayStatistics


def _pool_periods(periods: list[tuple[float, float, float]]) -> DelayStatistics:
    if not periods:
        return DelayStatistics()
    medians_ms, percentiles_ms, maxima_ms = np.array(periods).T
    return DelayStatistics(
        round(float(np.median(medians_ms)), 1),
        round(float(np.percentile(percentiles_ms, 99, method="higher")), 1),
        round(float(maxima_ms.max()), 1),
    )


def pool_delays(timings: Sequence[TimingRecord]) -> PooledDelays:
    """Return the median of the medians in `timings`, the p99 of their p99s, and their maximum.

    The journal has percentiles for each period of a few seconds, and not each frame's delay.
    """
    return PooledDelays(
        _pool_periods([timing.video_delay_ms for timing in timings if timing.frames]),
        _pool_periods([timing.result_delay_ms for timing in timings if timing.analysed]),
    )
