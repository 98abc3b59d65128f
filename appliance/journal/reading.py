"""Reading of a procedure's records, and recomputation of the markers that it displayed."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from appliance.journal.chain import read_entries
from appliance.records.events import FrameBlock, GapRecord, Record, StartupRecord
from appliance.records.frame_events import DisplayedFrame
from appliance.tracking.algorithms import recompute_frames, restore_debouncer


def read_records(path: Path) -> Iterator[Record]:
    """Yield the decoded records of the journal file `path`, checking its hash chain."""
    return (entry.record for entry in read_entries(path))


def iter_displayed_frames(records: Iterable[Record]) -> Iterator[DisplayedFrame]:
    """Yield each frame in `records` with its markers, as it was recorded."""
    for record in records:
        if isinstance(record, FrameBlock):
            yield from (event for event in record.events if isinstance(event, DisplayedFrame))


def recompute_displayed_frames(records: Iterable[Record]) -> Iterator[DisplayedFrame]:
    """Yield each frame in `records` with markers recomputed from the detection results.

    The result equals that of `iter_displayed_frames`. Each run of the daemon is recomputed by the
    algorithm version that it recorded.
    """
    debouncer = None
    for record in records:
        if isinstance(record, GapRecord | StartupRecord):
            debouncer = None
        elif isinstance(record, FrameBlock):
            if debouncer is None:
                debouncer = restore_debouncer(record.initial_state)
            yield from recompute_frames(debouncer, record.events)
