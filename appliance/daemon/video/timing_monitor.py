"""Frame counts and delays, summarized once per period."""

from appliance.common.clock import TimeSource
from appliance.records.events import TimingRecord

PERIOD_US = 5_000_000
MAX_MEDIAN_DELAY_MS = 200


class TimingMonitor:
    """Measures, on `clock`, the delay from capture to display and from capture to result.

    Attributes:
        latest: The record of the last complete period, or None during the first.
    """

    def __init__(self, clock: TimeSource) -> None:
        self.latest: TimingRecord | None = None
        self._clock = clock
        self._period_start_us = clock.get_monotonic_us()
        self._dropped_count = 0
        self._video_delays_us: list[int] = []
        self._result_delays_us: list[int] = []

    def get_notices(self) -> tuple[str, ...]:
        """Return a line for the status strip if the median video delay is too long."""
        if self.latest and self.latest.video_delay_ms[0] > MAX_MEDIAN_DELAY_MS:
            return ("Picture is late",)
        return ()

    def add_displayed_frame(self, captured_us: int) -> None:
        """Count a frame, captured at `captured_us`, that has just been displayed."""
        self._video_delays_us.append(self._clock.get_monotonic_us() - captured_us)

    def add_result(self, captured_us: int) -> None:
        """Count the result, which has just arrived, of the frame captured at `captured_us`."""
        self._result_delays_us.append(self._clock.get_monotonic_us() - captured_us)

    def poll_period(self, dropped_count: int) -> TimingRecord | None:
        """Return the period's record if it has just ended. `dropped_count` is a running total."""
        now_us = self._clock.get_monotonic_us()
        if now_us - self._period_start_us < PERIOD_US:
            return None
        self.latest = TimingRecord(
            seconds=(now_us - self._period_start_us) / 1e6,
            frames=len(self._video_delays_us),
            dropped=dropped_count - self._dropped_count,
            analysed=len(self._result_delays_us),
            video_delay_ms=_summarize_delays(self._video_delays_us),
            result_delay_ms=_summarize_delays(self._result_delays_us),
        )
        self._period_start_us = now_us
        self._dropped_count = dropped_count
        self._video_delays_us = []
        self._result_delays_us = []
        return self.latest


def _summarize_delays(delays_us: list[int]) -> tuple[float, float, float]:
    """Return the median, the 99th percentile and the maximum, in milliseconds."""
    ordered = sorted(delays_us) or [0]
    last_index = len(ordered) - 1
    median, p99 = ordered[round(last_index * 0.5)], ordered[round(last_index * 0.99)]
    return median / 1000, p99 / 1000, ordered[last_index] / 1000
