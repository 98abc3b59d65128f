"""When a new marker gives a tone. Both algorithm versions use it, so it must not change."""

from typing import NamedTuple

# From BACK_OFF_ALERT_COUNT alerts within the window, each one doubles the interval to the next.
BACK_OFF_WINDOW_US = 60_000_000
BACK_OFF_ALERT_COUNT = 4
MAX_BACK_OFF_US = 30_000_000


class AlertTimer(NamedTuple):
    """The timestamps of the last frame with a marker, and of the recent alerts."""

    last_marker_us: int | None = None
    alert_times_us: tuple[int, ...] = ()

    def is_alert_due(self, now_us: int, quiet_ms: int) -> bool:
        """Return whether a marker at `now_us` may alert: after `quiet_ms`, and after back-off."""
        quiet_us = quiet_ms * 1000
        if self.last_marker_us is not None and now_us - self.last_marker_us < quiet_us:
            return False
        recent_us = self._get_recent_alerts(now_us)
        if len(recent_us) < BACK_OFF_ALERT_COUNT:
            return True
        back_off_us = min(quiet_us << (len(recent_us) - BACK_OFF_ALERT_COUNT + 2), MAX_BACK_OFF_US)
        return now_us - recent_us[-1] >= back_off_us

    def add_marker(self, now_us: int, is_alert: bool) -> "AlertTimer":
        """Return the timer after a frame with a marker at `now_us`, and a tone if `is_alert`."""
        if is_alert:
            return AlertTimer(now_us, (*self._get_recent_alerts(now_us), now_us))
        return AlertTimer(now_us, self.alert_times_us)

    def _get_recent_alerts(self, now_us: int) -> list[int]:
        return [time_us for time_us in self.alert_times_us if time_us > now_us - BACK_OFF_WINDOW_US]
