"""The queue of journal items in the video process. An item stays until it is acknowledged."""

from collections import deque

from appliance.common.clock import SYSTEM_CLOCK, TimeSource
from appliance.daemon.messages import JournalItem
from appliance.journal.chain import JournalEntry
from appliance.journal.store import create_entry
from appliance.pipeline.frame_output import PipelineRecord
from appliance.records.events import FrameBlock, GapRecord, NoteRecord, Record

MAX_BLOCKS = 240  # two minutes of frames
MAX_EVENTS = 2000


class JournalOutbox:
    """A bounded queue whose entries are timed by `clock`.

    When it fills, it drops frame blocks long before other records, and then records the gap.
    Frame blocks between procedures are discarded.
    """

    def __init__(self, clock: TimeSource = SYSTEM_CLOCK) -> None:
        self._clock = clock
        self._items: deque[JournalItem] = deque()
        self._block_count = 0
        self._in_procedure = False
        self._last_notes: dict[str, str] = {}
        self._lost_block_count = 0
        self._lost_event_count = 0

    def __len__(self) -> int:
        return len(self._items)

    @property
    def is_dropping(self) -> bool:
        """Whether records were dropped that no `GapRecord` reports yet."""
        return self._lost_block_count + self._lost_event_count > 0

    def add_record(self, record: PipelineRecord) -> None:
        """Queue `record` if there is space. A procedure boundary is always queued."""
        is_full = len(self._items) >= MAX_BLOCKS + MAX_EVENTS
        if isinstance(record, str):
            self._in_procedure = record == "open"
            self._append_item(record)
        elif isinstance(record, FrameBlock):
            if not self._in_procedure:
                return
            if is_full or self._block_count >= MAX_BLOCKS:
                self._lost_block_count += 1
            else:
                self._append_item(self._create_entry(record))
                self._block_count += 1
        elif is_full:
            self._lost_event_count += 1
        else:
            self._append_item(self._create_entry(record))

    def add_note(self, topic: str, text: str, working: bool | None = None) -> None:
        """Queue a `NoteRecord(topic, text, working)`, unless `text` repeats the last on `topic`."""
        if text != self._last_notes.get(topic):
            self._last_notes[topic] = text
            self.add_record(NoteRecord(topic, text, working))

    def peek_oldest(self) -> JournalItem:
        """Return the next item to store."""
        return self._items[0]

    def pop_oldest(self) -> JournalItem:
        """Remove and return the oldest item, once it has been stored."""
        item = self._items.popleft()
        if isinstance(item, JournalEntry) and item.kind == "frames":
            self._block_count -= 1
        if not self._items:
            self._append_gap()
        return item

    def _append_item(self, item: JournalItem) -> None:
        self._append_gap()
        self._items.append(item)

    def _append_gap(self) -> None:
        if self.is_dropping:
            gap = GapRecord(self._lost_block_count, self._lost_event_count)
            self._items.append(self._create_entry(gap))
            self._lost_block_count = self._lost_event_count = 0

    def _create_entry(self, record: Record) -> JournalEntry:
        now_us = self._clock.get_monotonic_us()
        return create_entry(record)._replace(monotonic_us=now_us)
