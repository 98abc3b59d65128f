"""The parsed appliance file: its events, the daemon's runs, and the index of procedures."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, TypeVar

from appliance.audit.manifest import ChainHead
from appliance.journal.chain import ChainLink, JournalReadError, read_links
from appliance.journal.clock import BootTimestamp, WallClock
from appliance.records.codec import RecordDecodeError
from appliance.records.events import (
    ClockRecord,
    ExportRecord,
    IdentityRecord,
    NoteRecord,
    ProcedureClosedRecord,
    ProcedureOpenedRecord,
    PruneRecord,
    Record,
    StartupRecord,
)
from appliance.records.notes import DAEMON_STOPPED_NOTE, JOURNAL_TOPIC, create_file_lost_note

RecordT = TypeVar("RecordT")
UNNAMED_IDENTITY = IdentityRecord("", "", "UTC", "")


class ApplianceEvent(NamedTuple):
    """A record of the appliance file, with its sequence number and creation time."""

    sequence: int
    timestamp: BootTimestamp
    record: Record


@dataclass
class ProcedureIndexEntry:
    """What the appliance file records about one procedure.

    `file_lost` means that its file was lost while it was open, and that it continued in a new one.
    """

    opened: ApplianceEvent | None = None
    closed: ApplianceEvent | None = None
    head: ChainHead | None = None
    pruned: ApplianceEvent | None = None
    exported: bool = False
    file_lost: bool = False


@dataclass
class DaemonRun:
    """One run of the daemon, from its startup to its last recorded activity."""

    started: ApplianceEvent
    last_activity_us: int
    stopped_cleanly: bool = False

    @property
    def last_activity(self) -> BootTimestamp:
        """The latest time at which the daemon is known to have been running."""
        return BootTimestamp(self.started.timestamp.boot, self.last_activity_us)


def _is_startup_cleanup(record: Record) -> bool:
    """Return whether a new run can write `record` before its startup record.

    Such a record does not prove that the previous run was still active.
    """
    if isinstance(record, NoteRecord):
        return record.topic == JOURNAL_TOPIC
    return isinstance(record, ProcedureClosedRecord | PruneRecord)


class ApplianceLog:
    """The readable records of the appliance file at `path`. It does not verify them.

    Attributes:
        journal_id: The first 8 bytes of the first record's hash, in hexadecimal.
        identity: The latest identity.
        procedures: The index entries by procedure number.
    """

    def __init__(self, path: Path) -> None:
        self.events: list[ApplianceEvent] = []
        self.journal_id = ""
        self.head = ChainHead.from_link(self._read_events(path))
        self.clock = WallClock(
            (event.timestamp, record) for event, record in self.iter_records(ClockRecord)
        )
        self._identities = list(self.iter_records(IdentityRecord))
        self.identity = self._identities[-1][1] if self._identities else UNNAMED_IDENTITY
        self.procedures: dict[int, ProcedureIndexEntry] = {}
        self.runs: list[DaemonRun] = []
        for event in self.events:
            self._update_procedures(event)
            self._update_runs(event)
        # A procedure that closed after the last startup of its boot was not closed by a new run.
        last_startups = {run.started.timestamp.boot: run.started.sequence for run in self.runs}
        self.extend_runs(
            event.timestamp
            for event, _ in self.iter_records(ProcedureClosedRecord)
            if event.sequence > last_startups.get(event.timestamp.boot, 0)
        )

    def iter_records(self, record_type: type[RecordT]) -> Iterator[tuple[ApplianceEvent, RecordT]]:
        """Yield each event whose record is a `record_type`, together with that record."""
        for event in self.events:
            if isinstance(event.record, record_type):
                yield event, event.record

    def get_identity_at(self, sequence: int) -> IdentityRecord:
        """Return the identity at record `sequence`. The first name also covers earlier records."""
        named = [(event, record) for event, record in self._identities if record.appliance_name]
        if not named:
            return UNNAMED_IDENTITY
        earlier = [record for event, record in named if event.sequence <= sequence]
        return earlier[-1] if earlier else named[0][1]

    def get_index_entry(self, number: int) -> ProcedureIndexEntry:
        """Return the entry of procedure `number`, which is empty if the procedure is unknown."""
        return self.procedures.get(number, ProcedureIndexEntry())

    def extend_runs(self, timestamps: Iterable[BootTimestamp]) -> None:
        """Register that the daemon was running at each of `timestamps`.

        A procedure's frames locate a power cut more exactly than the appliance file does.
        """
        for timestamp in timestamps:
            if run := self._find_run(timestamp):
                run.last_activity_us = max(run.last_activity_us, timestamp.monotonic_us)

    def _read_events(self, path: Path) -> ChainLink | None:
        """Fill `events` and `journal_id`, and return the last readable link."""
        link = None
        with suppress(JournalReadError):
            for link in read_links(path):
                self.journal_id = self.journal_id or link.hash[:8].hex()
                timestamp = BootTimestamp.from_entry(link.entry)
                with suppress(RecordDecodeError):
                    self.events.append(ApplianceEvent(link.sequence, timestamp, link.entry.record))
        return link

    def _find_run(self, timestamp: BootTimestamp) -> DaemonRun | None:
        for run in reversed(self.runs):
            if run.started.timestamp.boot == timestamp.boot and run.started.timestamp <= timestamp:
                return run
        return None

    def _update_procedures(self, event: ApplianceEvent) -> None:
        def ensure_entry(number: int) -> ProcedureIndexEntry:
            return self.procedures.setdefault(number, ProcedureIndexEntry())

        match event.record:
            case ProcedureOpenedRecord(number):
                ensure_entry(number).opened = event
            case ProcedureClosedRecord(number, record_count, head_hash):
                ensure_entry(number).closed = event
                with suppress(ValueError):
                    ensure_entry(number).head = ChainHead(records=record_count, hash=head_hash)
            case PruneRecord(number, "exported journal" | "unexported journal"):
                ensure_entry(number).pruned = event
            case ExportRecord(numbers):
                for number in numbers:
                    ensure_entry(number).exported = True
            case NoteRecord(topic) if topic == JOURNAL_TOPIC:
                for number, entry in self.procedures.items():
                    if event.record == create_file_lost_note(number):
                        entry.file_lost = True

    def _update_runs(self, event: ApplianceEvent) -> None:
        if isinstance(event.record, StartupRecord):
            self.runs.append(DaemonRun(event, event.timestamp.monotonic_us))
        elif not _is_startup_cleanup(event.record) and (run := self._find_run(event.timestamp)):
            run.last_activity_us = max(run.last_activity_us, event.timestamp.monotonic_us)
            if event.record == DAEMON_STOPPED_NOTE:
                run.stopped_cleanly = True
