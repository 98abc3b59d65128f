"""A journal directory: one file per procedure, and the appliance file with their chain heads."""

import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from appliance.common.errors import InputError
from appliance.common.files import sync_directory
from appliance.journal.chain import ChainWriter, JournalEntry, JournalReadError, read_links
from appliance.journal.quarantine import finish_quarantine, is_file_corrupt, quarantine_file
from appliance.journal.signing import KEY_FILE_NAME, Signer
from appliance.records.codec import RecordDecodeError, encode_record
from appliance.records.events import (
    GapRecord,
    ProcedureClosedRecord,
    ProcedureOpenedRecord,
    Record,
)
from appliance.records.notes import create_file_lost_note

APPLIANCE_FILE_NAME = "box.sqlite"
# An empty file with this suffix exists until a new procedure's file has its first records.
OPENING_SUFFIX = ".opening"
BOOT_ID_PATH = Path("/proc/sys/kernel/random/boot_id")
# The latest record of each kind is repeated in every procedure file, to make it self-contained.
CONTEXT_KINDS = ("started", "settings", "model", "video", "state")
PROCEDURE_KINDS = ("frames", "tone", "state", "timing", "landmark", "cleansing")
APPLIANCE_KINDS = ("identity", "clock", "changed", "refused", "exported")


def _read_boot_id() -> str:
    """Return 16 digits of the kernel's boot ID. Without one, each process counts as a boot."""
    boot_id = BOOT_ID_PATH.read_text() if BOOT_ID_PATH.exists() else uuid.uuid4().hex
    return boot_id.replace("-", "")[:16]


CURRENT_BOOT_ID = _read_boot_id()


def create_entry(record: Record) -> JournalEntry:
    """Return `record` encoded, with the current boot ID and monotonic time."""
    now_us = time.monotonic_ns() // 1000
    return JournalEntry(CURRENT_BOOT_ID, now_us, record.kind, encode_record(record))


def get_procedure_path(directory: Path, number: int) -> Path:
    """Return the path of the file of procedure `number` in the journal `directory`."""
    return directory / f"procedure-{number:06}.sqlite"


def find_procedure_files(directory: Path) -> dict[int, Path]:
    """Return the procedure files in `directory`, by ascending procedure number."""
    paths = sorted(directory.glob("procedure-" + "[0-9]" * 6 + ".sqlite"))
    return {int(path.stem.partition("-")[2]): path for path in paths}


def find_opening_procedures(directory: Path) -> set[int]:
    """Return the procedures in `directory` that may be in the appliance file but have no frames."""
    paths = directory.glob("procedure-" + "[0-9]" * 6 + OPENING_SUFFIX)
    return {int(path.stem.partition("-")[2]) for path in paths}


def find_journal_directory(path: Path) -> Path:
    """Return the journal directory, given its `path` or that of its parent."""
    for directory in (path, path / "journal"):
        if (directory / APPLIANCE_FILE_NAME).is_file():
            return directory
    reason = f"it has no {APPLIANCE_FILE_NAME}" if path.exists() else "there is no such directory"
    raise InputError(f"{path} is not a journal: {reason}")


class Journal:
    """The writer of a journal directory.

    During a procedure, `PROCEDURE_KINDS` go to the procedure file, `APPLIANCE_KINDS` to the
    appliance file, and other kinds to both. Between procedures, frame blocks are discarded and all
    other records go to the appliance file. A procedure that the last writer left open stays open.

    Args:
        directory: The journal directory, which is created if it does not exist.
        durable: Whether each write is synced to the disk.
        key_path: The signing key, by default in `directory`. An appliance keeps it outside, so
            that a copy of the journal does not disclose it.
        entry_factory: Encodes a record and gives it a timestamp.

    Attributes:
        quarantined_names: The new names of the corrupt files that this writer has set aside.
    """

    def __init__(
        self,
        directory: Path,
        durable: bool = True,
        key_path: Path | None = None,
        entry_factory: Callable[[Record], JournalEntry] = create_entry,
    ) -> None:
        directory.mkdir(parents=True, exist_ok=True)
        self.directory = directory
        self.signer = Signer.load_or_create(key_path or directory / KEY_FILE_NAME)
        self._durable = durable
        self._create_entry = entry_factory
        self._context_entries: dict[str, JournalEntry] = {}
        self._procedure_chain: ChainWriter | None = None
        self._procedure_mtime_s = 0.0
        self.quarantined_names: list[str] = []
        appliance_path = directory / APPLIANCE_FILE_NAME
        if self._is_corrupt(appliance_path):
            self._quarantine_file(appliance_path)
        self._appliance_chain = self._open_chain(appliance_path)
        self.procedure_number = max(find_procedure_files(directory), default=0)
        try:
            self._load_context()
            self._restore_last_procedure()
        except BaseException:
            self.close()
            raise

    @property
    def in_procedure(self) -> bool:
        """Whether a procedure is open."""
        return self._procedure_chain is not None

    def get_seconds_since_last_frame(self) -> float:
        """Return the seconds since the open procedure's last frame block, or its last record."""
        if chain := self._procedure_chain:
            entry = chain.find_last_entry("frames") or chain.find_last_entry()
            if entry and entry.boot == CURRENT_BOOT_ID:
                return time.monotonic() - entry.monotonic_us / 1e6
        # Only the wall clock spans a reboot. The uptime is a lower bound.
        return max(time.time_ns() / 1e9 - self._procedure_mtime_s, time.monotonic())

    def write(self, record: Record) -> None:
        """Store `record` with the current time."""
        self.append_entry(self._create_entry(record))

    def append_entry(self, entry: JournalEntry) -> None:
        """Store `entry`, unless it was stored recently."""
        if entry.kind == "started":
            self._context_entries.pop("state", None)
        if entry.kind in CONTEXT_KINDS:
            self._context_entries[entry.kind] = entry
        for chain in self._select_chains(entry.kind):
            # An entry is sent again if the last writer stopped before it acknowledged it.
            if not chain.has_recent_entry(entry):
                chain.append_entries([entry])

    def rewrite_last_state(self) -> None:
        """Store the last state again. After a procedure, the appliance file does not have it."""
        if entry := self._context_entries.get("state"):
            self.append_entry(entry)

    def open_procedure(self) -> None:
        """Open the next procedure, unless one is open."""
        if self._procedure_chain:
            return
        opened_entry = self._create_entry(ProcedureOpenedRecord(self.procedure_number + 1))
        path = get_procedure_path(self.directory, self.procedure_number + 1)
        path.with_suffix(OPENING_SUFFIX).touch()
        self._sync_directory()
        self._appliance_chain.append_entries([opened_entry])
        self.procedure_number += 1
        self._procedure_chain = self._open_chain(path)
        self._procedure_chain.append_entries([opened_entry, *self._context_entries.values()])
        path.with_suffix(OPENING_SUFFIX).unlink()
        self._sync_directory()

    def close_procedure(self) -> None:
        """Close the open procedure, if any, and store its chain head in the appliance file."""
        if chain := self._procedure_chain:
            head_hash = chain.head_hash.hex()
            record = ProcedureClosedRecord(self.procedure_number, chain.length, head_hash)
            self._appliance_chain.append_entries([self._create_entry(record)])
            self._procedure_chain = None
            chain.close()

    def close(self) -> None:
        """Close the files. An open procedure stays open for the next writer."""
        if self._procedure_chain:
            self._procedure_chain.close()
        self._appliance_chain.close()

    def _select_chains(self, kind: str) -> list[ChainWriter]:
        if not self._procedure_chain:
            return [] if kind == "frames" else [self._appliance_chain]
        if kind in APPLIANCE_KINDS:
            return [self._appliance_chain]
        if kind in PROCEDURE_KINDS:
            return [self._procedure_chain]
        return [self._procedure_chain, self._appliance_chain]

    def _load_context(self) -> None:
        for kind in CONTEXT_KINDS:
            entry = self._appliance_chain.find_last_entry(kind)
            if kind == "state":
                entry = self._find_current_state(entry)
            if entry:
                self._context_entries[kind] = entry

    def _find_current_state(self, appliance_state: JournalEntry | None) -> JournalEntry | None:
        """Return the last state of the last run, if that run started in this boot.

        The video process sends a state only when it changes, and can outlive a journal writer.
        """
        startup = self._context_entries.get("started")
        current_boot = self._create_entry(GapRecord(0, 0)).boot
        if not startup or startup.boot != current_boot:
            return None
        entries = [appliance_state] if appliance_state else []
        with suppress(JournalReadError):
            path = get_procedure_path(self.directory, self.procedure_number)
            entries += [link.entry for link in read_links(path, "state")]
        current_state, newest_us = None, startup.monotonic_us
        for entry in entries:
            if entry.boot == current_boot and entry.monotonic_us >= newest_us:
                current_state, newest_us = entry, entry.monotonic_us
        return current_state

    def _restore_last_procedure(self) -> None:
        last_entry, record = self._appliance_chain.find_last_entry("opened", "closed"), None
        with suppress(RecordDecodeError):  # Verification reports it.
            record = last_entry.record if last_entry else None
        if isinstance(record, ProcedureOpenedRecord | ProcedureClosedRecord):
            self.procedure_number = max(self.procedure_number, record.procedure)
        # A later file exists if the appliance file has lost its last records.
        if isinstance(record, ProcedureOpenedRecord) and record.procedure == self.procedure_number:
            self._resume_procedure(record)

    def _resume_procedure(self, opened: ProcedureOpenedRecord) -> None:
        path = get_procedure_path(self.directory, opened.procedure)
        opening_path = path.with_suffix(OPENING_SUFFIX)
        stats = [file.stat() for file in (path, Path(f"{path}-wal")) if file.exists()]
        self._procedure_mtime_s = max((stat.st_mtime for stat in stats if stat.st_size), default=0)
        if has_lost_records := self._is_corrupt(path):
            self._record_file_lost(opened.procedure)  # First, because the replacement looks intact.
            self._quarantine_file(path)
        self._procedure_chain = chain = self._open_chain(path)
        entries = []
        if not chain.find_last_entry("opened"):
            entries = [self._create_entry(opened), *self._context_entries.values()]
            has_lost_records = has_lost_records or not opening_path.exists()
        if has_lost_records:
            self._record_file_lost(opened.procedure)
            entries.append(self._create_entry(GapRecord(0, 1)))  # Their number is unknown.
        chain.append_entries(entries)
        opening_path.unlink(missing_ok=True)
        self._sync_directory()

    def _record_file_lost(self, procedure_number: int) -> None:
        entry = self._create_entry(create_file_lost_note(procedure_number))
        last_entry = self._appliance_chain.find_last_entry()
        if not last_entry or last_entry.body != entry.body:
            self._appliance_chain.append_entries([entry])

    def _is_corrupt(self, path: Path) -> bool:
        """Finish an interrupted quarantine of `path`, and then check the file."""
        if name := finish_quarantine(path):
            self.quarantined_names.append(name)
        return is_file_corrupt(path)

    def _quarantine_file(self, path: Path) -> None:
        self.quarantined_names.append(quarantine_file(path, self.signer, self._create_entry))

    def _open_chain(self, path: Path) -> ChainWriter:
        return ChainWriter(path, self._durable, self.signer.sign_record)

    def _sync_directory(self) -> None:
        if self._durable:
            sync_directory(self.directory)
