"""Wall time, derived for each boot from the clock readings of the appliance and of laptops."""

import time
from collections.abc import Iterable
from datetime import datetime, timedelta, timezone
from pathlib import Path
from typing import NamedTuple

from appliance.journal.chain import JournalEntry
from appliance.records.events import ClockRecord

CLOCK_TOLERANCE_US = 120_000_000
# A running appliance records its clock at this interval, which also proves that it was on.
HEARTBEAT_INTERVAL_S = 600
EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)
HARDWARE_CLOCK_PATH = Path("/sys/class/rtc/rtc0/since_epoch")
UNAUTHENTICATED_REASON = "from a laptop, with no passphrase"


class BootTimestamp(NamedTuple):
    """A monotonic time within one boot. Times of different boots are not comparable."""

    boot: str
    monotonic_us: int

    @classmethod
    def from_entry(cls, entry: JournalEntry) -> "BootTimestamp":
        """Return the creation time of `entry`."""
        return cls(entry.boot, entry.monotonic_us)


class ClockOffset(NamedTuple):
    """Wall time minus monotonic time for one boot, and the reason to trust it or not."""

    offset_us: int
    trusted: bool
    reason: str


class WallTime(NamedTuple):
    """A time in UTC, or None for a boot without clock readings, and whether it is trusted."""

    time: datetime | None
    is_trusted: bool


class _ClockReading(NamedTuple):
    offset_us: int
    record: ClockRecord


def read_system_clock() -> ClockRecord:
    """Return the system time, and whether the battery-backed hardware clock agrees with it.

    Without a battery, systemd restores the last saved time, which looks plausible but is wrong.
    """
    wall_us = time.time_ns() // 1000
    try:
        hardware_us = int(HARDWARE_CLOCK_PATH.read_text()) * 1_000_000
    except (OSError, ValueError):
        return ClockRecord("box", wall_us, battery=False)
    return ClockRecord("box", wall_us, battery=abs(hardware_us - wall_us) < CLOCK_TOLERANCE_US)


class WallClock:
    """Converts timestamps to wall time, from the clock `readings` in journal order.

    A reading corrects its whole boot, including the records before it.
    """

    def __init__(self, readings: Iterable[tuple[BootTimestamp, ClockRecord]]) -> None:
        readings_by_boot: dict[str, list[_ClockReading]] = {}
        for timestamp, record in readings:
            reading = _ClockReading(record.wall_us - timestamp.monotonic_us, record)
            readings_by_boot.setdefault(timestamp.boot, []).append(reading)
        # The error of the system clock, if it has run continuously since it was checked.
        self._system_error_us: int | None = None
        self._last_system_wall_us = 0
        self.offsets = {
            boot: self._derive_offset(boot_readings)
            for boot, boot_readings in readings_by_boot.items()
        }

    def to_datetime(self, timestamp: BootTimestamp) -> datetime | None:
        """Return `timestamp` in UTC, or None if its boot has no clock reading."""
        if offset := self.offsets.get(timestamp.boot):
            return EPOCH + timedelta(microseconds=timestamp.monotonic_us + offset.offset_us)
        return None

    def is_trusted(self, timestamp: BootTimestamp) -> bool:
        """Return whether the wall time of `timestamp` is trusted."""
        return timestamp.boot in self.offsets and self.offsets[timestamp.boot].trusted

    def to_wall_time(self, timestamp: BootTimestamp) -> WallTime:
        """Return `timestamp` in UTC, with its trust."""
        return WallTime(self.to_datetime(timestamp), self.is_trusted(timestamp))

    def get_seconds_between(self, start: BootTimestamp, end: BootTimestamp) -> float | None:
        """Return the seconds from `start` to `end`, or None if that is unknown across boots."""
        if start.boot == end.boot:
            return round(max(0, end.monotonic_us - start.monotonic_us) / 1e6, 3)
        start_time, end_time = self.to_datetime(start), self.to_datetime(end)
        if start_time and end_time and end_time >= start_time:
            return round((end_time - start_time).total_seconds(), 3)
        return None

    def _check_continuity(self, system_readings: list[_ClockReading]) -> None:
        """Discard the known error if the system clock stopped, stepped or went backwards."""
        first, last = system_readings[0], system_readings[-1]
        has_stepped = abs(last.offset_us - first.offset_us) > CLOCK_TOLERANCE_US
        went_backwards = first.record.wall_us < self._last_system_wall_us
        if has_stepped or went_backwards or not first.record.battery:
            self._system_error_us = None
        self._last_system_wall_us = last.record.wall_us

    def _derive_offset(self, readings: list[_ClockReading]) -> ClockOffset:
        def get_offsets_us(source: str) -> list[int]:
            return [offset_us for offset_us, record in readings if record.source == source]

        system_us, authenticated_us = get_offsets_us("box"), get_offsets_us("vouched")
        laptop_us = get_offsets_us("laptop") + get_offsets_us("told")
        if system_us:
            self._check_continuity([each for each in readings if each.record.source == "box"])
        if authenticated_us:
            self._system_error_us = authenticated_us[-1] - system_us[-1] if system_us else None
            return ClockOffset(authenticated_us[-1], True, "set by the technician")
        if not system_us:
            return ClockOffset(laptop_us[-1], False, UNAUTHENTICATED_REASON)
        expected_us = system_us[-1] + (self._system_error_us or 0)
        if any(abs(offset_us - expected_us) <= CLOCK_TOLERANCE_US for offset_us in laptop_us):
            self._system_error_us = self._system_error_us or 0
            return ClockOffset(expected_us, True, "a laptop agreed with the appliance's clock")
        was_checked = self._system_error_us is not None
        if was_checked and laptop_us:
            return ClockOffset(expected_us, False, "a laptop disagreed with the appliance's clock")
        if was_checked:
            reason = "the appliance's clock has run continuously since it was checked"
            return ClockOffset(expected_us, True, reason)
        if laptop_us:
            return ClockOffset(laptop_us[-1], False, UNAUTHENTICATED_REASON)
        return ClockOffset(system_us[-1], False, "the appliance's clock has not been checked")
