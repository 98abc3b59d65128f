"""The queue through which every thread of the service process writes to the journal."""

import queue
import threading
from collections.abc import Callable
from typing import NamedTuple

from appliance.common.clock import SYSTEM_CLOCK, TimeSource
from appliance.common.errors import StorageError
from appliance.daemon.messages import JournalItem
from appliance.journal.chain import JournalEntry
from appliance.journal.store import create_entry
from appliance.records.events import GapRecord, Record

MAX_QUEUED_RECORDS = 500
STORE_TIMEOUT_S = 10.0


class QueuedItem(NamedTuple):
    """An item to write. `on_stored` is called afterwards with the latest procedure number."""

    item: JournalItem
    on_stored: Callable[[int], object]


def create_timed_entry(clock: TimeSource, record: Record) -> JournalEntry:
    """Return the journal entry for `record`, with the current time of `clock`."""
    return create_entry(record)._replace(monotonic_us=clock.get_monotonic_us())


class JournalQueue:
    """A bounded, thread-safe queue for the journal writer. `clock` timestamps the records."""

    def __init__(self, clock: TimeSource = SYSTEM_CLOCK) -> None:
        self._clock = clock
        self._items: queue.SimpleQueue[QueuedItem | None] = queue.SimpleQueue()
        self._lock = threading.RLock()
        self._dropped_count = 0

    def put_item(self, item: JournalItem, on_stored: Callable[[int], object]) -> None:
        """Queue `item` from the video process, and call `on_stored` when it is written.

        The bound does not apply, because that process sends only one item at a time.
        """
        self._items.put(QueuedItem(item, on_stored))

    def put_record(self, record: Record) -> threading.Event:
        """Queue `record` without blocking, or drop it if the queue is full.

        The returned event is set when the record is on the disk.
        """
        stored = threading.Event()
        with self._lock:
            self.report_dropped_records()
            if self._items.qsize() < MAX_QUEUED_RECORDS:
                self.put_item(create_timed_entry(self._clock, record), lambda _: stored.set())
            else:
                self._dropped_count += 1
        return stored

    def store_record(self, record: Record) -> None:
        """Queue `record` and wait until it is on the disk. Raises `StorageError` on timeout."""
        if not self.put_record(record).wait(STORE_TIMEOUT_S):
            raise StorageError(
                f"the journal record was not written within {STORE_TIMEOUT_S:g} s; see `ctl status`"
            )

    def report_dropped_records(self) -> None:
        """Queue one gap record for all dropped records, if the queue has space again."""
        with self._lock:
            if self._dropped_count and self._items.qsize() < MAX_QUEUED_RECORDS:
                gap = GapRecord(frame_blocks=0, events=self._dropped_count)
                self.put_item(create_timed_entry(self._clock, gap), lambda _: None)
                self._dropped_count = 0

    def get_item(self, timeout_s: float) -> QueuedItem | None:
        """Remove and return the oldest item, or None after `timeout_s` or `wake_consumer`."""
        try:
            return self._items.get(timeout=timeout_s)
        except queue.Empty:
            return None

    def wake_consumer(self) -> None:
        """Make `get_item` return None once, after the items that are already queued."""
        self._items.put(None)

    def is_empty(self) -> bool:
        """Return whether nothing is queued."""
        return self._items.empty()
