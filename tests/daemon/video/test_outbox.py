"""The limits of the video process's journal queue."""

from appliance.daemon.video.outbox import MAX_BLOCKS, MAX_EVENTS, JournalOutbox
from appliance.records.events import FrameBlock, GapRecord, NoteRecord
from appliance.records.frame_events import DebouncerConfig
from appliance.tracking.debouncer import Debouncer

BLOCK = FrameBlock(Debouncer(DebouncerConfig(0.4, 0.7, 60, 200, 300, 3000)).to_state(), [])


def drain_records(outbox):
    """Empty `outbox`, and return its records without the procedure boundaries."""
    items = []
    while outbox:
        items.append(outbox.pop_oldest())
    return [item.record for item in items if not isinstance(item, str)]


def test_full_outbox_drops_frame_blocks_before_events_and_records_the_gap():
    outbox = JournalOutbox()
    outbox.add_record("open")
    for _ in range(MAX_BLOCKS + 7):
        outbox.add_record(BLOCK)
    assert outbox.is_dropping
    outbox.add_record(NoteRecord("test", "kept"))
    assert drain_records(outbox)[-3:] == [BLOCK, GapRecord(7, 0), NoteRecord("test", "kept")]


def test_number_of_events_is_bounded():
    outbox, limit = JournalOutbox(), MAX_BLOCKS + MAX_EVENTS
    for index in range(limit + 50):
        outbox.add_note("test", str(index))
    assert len(outbox) == limit
    assert drain_records(outbox)[-1] == GapRecord(0, 50)


def test_frame_blocks_between_procedures_are_discarded():
    outbox = JournalOutbox()
    outbox.add_record(BLOCK)
    assert not outbox
