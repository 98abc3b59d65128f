"""The time source of the daemon's processes, which a simulation can replace."""

import time
from typing import Protocol


class TimeSource(Protocol):
    """Supplies the timestamps of frames, commands and journal entries."""

    def get_monotonic_us(self) -> int:
        """Return the monotonic time in microseconds."""

    def get_wall_us(self) -> int:
        """Return the microseconds since the Unix epoch. The value can step in either direction."""


def get_monotonic_us() -> int:
    """Return the operating system's monotonic time in microseconds."""
    return time.monotonic_ns() // 1000


class SystemClock:
    """The `TimeSource` that reads the operating system's clocks."""

    def get_monotonic_us(self) -> int:
        """Return the monotonic time in microseconds."""
        return get_monotonic_us()

    def get_wall_us(self) -> int:
        """Return the microseconds since the Unix epoch."""
        return time.time_ns() // 1000


SYSTEM_CLOCK: TimeSource = SystemClock()
