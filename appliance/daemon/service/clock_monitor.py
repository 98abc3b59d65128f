"""The appliance's wall time, derived from readings of the system clock and of laptops."""

import math
import threading
import time
from collections import deque
from contextlib import suppress
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import Literal

from appliance.common.clock import TimeSource
from appliance.common.errors import EndowatchError
from appliance.control.responses import ClockStatus
from appliance.daemon.service.identity_store import IdentityStore
from appliance.daemon.service.journal_queue import JournalQueue
from appliance.journal.chain import read_links
from appliance.journal.clock import (
    HEARTBEAT_INTERVAL_S,
    BootTimestamp,
    WallClock,
    read_system_clock,
)
from appliance.journal.store import APPLIANCE_FILE_NAME, CURRENT_BOOT_ID
from appliance.records.events import ClockRecord

CLOCK_STEP_THRESHOLD_US = 2_000_000
MAX_UNSIGNED_READINGS_PER_HOUR = 60  # for each source, so that a flood cannot fill the disk
DUPLICATE_READING_WINDOW_S = 60.0

ClockReading = tuple[BootTimestamp, ClockRecord]
# The stored sources: a connection's handshake, `ctl clock`, and `ctl clock` with the passphrase.
ClientSource = Literal["laptop", "told", "vouched"]


def _drop_redundant_heartbeats(readings: list[ClockReading]) -> list[ClockReading]:
    """Keep the first and last of consecutive system readings: only they affect the wall time."""
    kept: list[ClockReading] = []
    for (_, source), group in groupby(readings, lambda pair: (pair[0].boot, pair[1].source)):
        run = list(group)
        kept += [run[0], run[-1]] if source == "box" and len(run) > 2 else run
    return kept


class ClockMonitor:
    """Records clock readings, and converts monotonic time to local time.

    Only `poll_system_clock` accesses the disk.

    Args:
        journal_directory: Holds the readings of earlier runs.
        journal_queue: Receives new readings.
        identity_store: Provides the time zone.
        clock: The system clock.
    """

    def __init__(
        self,
        journal_directory: Path,
        journal_queue: JournalQueue,
        identity_store: IdentityStore,
        clock: TimeSource,
    ) -> None:
        self._journal_directory = journal_directory
        self._journal_queue = journal_queue
        self._identity_store = identity_store
        self._clock = clock
        self._lock = threading.Lock()
        self._readings: list[ClockReading] = []
        self._wall_clock = WallClock([])
        self._history_loaded = False
        self._system_offset_us = 0
        self._system_reading_s = -math.inf
        self._laptop_offset_us = 0
        self._laptop_reading_s = -math.inf
        self._unsigned_reading_times_s = {
            source: deque([-math.inf], maxlen=MAX_UNSIGNED_READINGS_PER_HOUR)
            for source in ("laptop", "told")
        }

    def poll_system_clock(self) -> None:
        """Record the system clock if it has stepped, or if a heartbeat is due."""
        if not self._history_loaded:
            self._load_history()
        record = replace(read_system_clock(), wall_us=self._clock.get_wall_us())
        offset_us = record.wall_us - self._clock.get_monotonic_us()
        now_s = time.monotonic()
        stepped = abs(offset_us - self._system_offset_us) > CLOCK_STEP_THRESHOLD_US
        if stepped or now_s - self._system_reading_s >= HEARTBEAT_INTERVAL_S:
            self._system_offset_us = offset_us
            self._system_reading_s = now_s
            self._add_reading(record)

    def record_client_time(self, source: ClientSource, wall_us: int) -> bool:
        """Record `wall_us` from `source`. Return False if that source is over its rate limit."""
        now_s = time.monotonic()
        if source == "laptop":
            offset_us = wall_us - self._clock.get_monotonic_us()
            is_recent = now_s - self._laptop_reading_s < DUPLICATE_READING_WINDOW_S
            if is_recent and abs(offset_us - self._laptop_offset_us) < CLOCK_STEP_THRESHOLD_US:
                return True
            self._laptop_offset_us = offset_us
            self._laptop_reading_s = now_s
        if source != "vouched":
            times_s = self._unsigned_reading_times_s[source]
            if now_s - times_s[0] < 3600:
                return False
            times_s.append(now_s)
        self._add_reading(ClockRecord(source, wall_us))
        return True

    def get_status(self) -> ClockStatus | None:
        """Return the current local time and its trust, or None before the first reading."""
        offset = self._wall_clock.offsets.get(CURRENT_BOOT_ID)
        if not offset:
            return None
        return ClockStatus(
            time=self.format_local_time(self._get_timestamp()),
            time_zone=str(self._identity_store.time_zone),
            trusted=offset.trusted,
            reason=offset.reason,
        )

    def get_local_offset_s(self) -> float | None:
        """Return local time minus monotonic time, or None if the appliance is not set up.

        The status strip uses this offset, so that the screen and the journal show the same time.
        """
        timestamp = self._get_timestamp()
        now = self._wall_clock.to_datetime(timestamp)
        identity = self._identity_store.identity
        if not now or not identity or not identity.name:
            return None
        utc_offset = now.astimezone(self._identity_store.time_zone).utcoffset()
        utc_offset_s = utc_offset.total_seconds() if utc_offset else 0
        return now.timestamp() + utc_offset_s - timestamp.monotonic_us / 1e6

    def format_local_time(self, timestamp: BootTimestamp) -> str | None:
        """Return `timestamp` as local ISO 8601 time, or None if its boot has no reading."""
        wall_time = self._wall_clock.to_datetime(timestamp)
        if not wall_time:
            return None
        return wall_time.astimezone(self._identity_store.time_zone).isoformat(timespec="seconds")

    def is_trusted(self, timestamp: BootTimestamp) -> bool:
        """Return whether the wall time of `timestamp` is trusted."""
        return self._wall_clock.is_trusted(timestamp)

    def _get_timestamp(self) -> BootTimestamp:
        return BootTimestamp(CURRENT_BOOT_ID, self._clock.get_monotonic_us())

    def _add_reading(self, record: ClockRecord) -> None:
        with self._lock:
            self._readings.append((self._get_timestamp(), record))
            self._wall_clock = WallClock(self._readings)
        self._journal_queue.put_record(record)

    def _load_history(self) -> None:
        history: list[ClockReading] = []
        with suppress(EndowatchError):  # an export reports a corrupt file
            for link in read_links(self._journal_directory / APPLIANCE_FILE_NAME, "clock"):
                record = link.entry.record
                if isinstance(record, ClockRecord):
                    history.append((BootTimestamp.from_entry(link.entry), record))
        with self._lock:
            self._readings = _drop_redundant_heartbeats(history) + self._readings
        self._history_loaded = True
