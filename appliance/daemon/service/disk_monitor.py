"""Free disk space, the estimated time until it is used, and the oldest stored procedure."""

import math
import shutil
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from appliance.common.errors import EndowatchError
from appliance.control.responses import DiskStatus, OldestProcedure
from appliance.control.runtime_paths import get_journal_directory
from appliance.daemon.service.clock_monitor import ClockMonitor
from appliance.journal.chain import read_links
from appliance.journal.clock import BootTimestamp
from appliance.journal.quarantine import find_quarantined_files
from appliance.journal.store import find_procedure_files

MEASUREMENT_INTERVAL_S = 30.0
MIN_DAILY_BYTES = 300 << 20  # ten hours of procedures at the journal's highest data rate
USAGE_WINDOW_DAYS = 14
SECONDS_PER_DAY = 86400


def _estimate_daily_bytes(paths: Iterable[Path]) -> float:
    now_s = time.time_ns() / 1e9
    total_bytes = 0
    span_days = 1.0
    for path in paths:
        stat = path.stat()
        age_days = (now_s - stat.st_mtime) / SECONDS_PER_DAY
        if 0 <= age_days < USAGE_WINDOW_DAYS:
            total_bytes += stat.st_size
            span_days = max(span_days, age_days)
    return max(MIN_DAILY_BYTES, total_bytes / span_days)


def _find_oldest_procedure(paths: Mapping[int, Path]) -> tuple[int, BootTimestamp] | None:
    """Return the number and start of the first readable procedure in `paths`."""
    for number, path in paths.items():
        with suppress(EndowatchError, StopIteration):
            return number, BootTimestamp.from_entry(next(read_links(path)).entry)
    return None


class DiskMonitor:
    """Measures the disk of `state_directory`. `clock_monitor` converts times for the status."""

    def __init__(self, state_directory: Path, clock_monitor: ClockMonitor) -> None:
        self._state_directory = state_directory
        self._clock_monitor = clock_monitor
        self._measured_s = -math.inf
        self._space: DiskStatus | None = None
        self._oldest: tuple[int, BootTimestamp] | None = None

    def poll_disk(self, reserve_bytes: int, in_procedure: bool) -> None:
        """Measure the space above `reserve_bytes`, if a measurement is due.

        It is also due if `in_procedure` shows that the first procedure has started.
        """
        now_s = time.monotonic()
        is_first_procedure = in_procedure and not self._oldest
        if now_s - self._measured_s < MEASUREMENT_INTERVAL_S and not is_first_procedure:
            return
        self._measured_s = now_s
        journal_directory = get_journal_directory(self._state_directory)
        journal_paths = find_procedure_files(journal_directory)
        recording_paths = self._state_directory.glob("recordings/*/*")
        self._oldest = _find_oldest_procedure(journal_paths)
        daily_bytes = _estimate_daily_bytes([*journal_paths.values(), *recording_paths])
        free_bytes = max(0, shutil.disk_usage(self._state_directory).free - reserve_bytes)
        self._space = DiskStatus(
            free_mb=free_bytes >> 20,
            days_left=int(free_bytes / daily_bytes),
            oldest=None,
            set_aside=(
                *find_quarantined_files(journal_directory),
                *find_quarantined_files(self._state_directory),
            ),
        )

    def get_status(self) -> DiskStatus | None:
        """Return the last measurement, or None before the first. This does not access the disk."""
        space, oldest = self._space, self._oldest
        if not space or not oldest:
            return space
        number, timestamp = oldest
        # Converted on each call, because a later clock reading corrects earlier times.
        procedure = OldestProcedure(
            procedure=number,
            time=self._clock_monitor.format_local_time(timestamp),
            clock_trusted=self._clock_monitor.is_trusted(timestamp),
        )
        return space.model_copy(update={"oldest": procedure})
