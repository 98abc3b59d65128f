"""The daemon's only journal writer, with pruning and recovery from disk failures."""

import logging
import math
import sqlite3
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Protocol

from appliance.common.clock import SYSTEM_CLOCK, TimeSource
from appliance.common.errors import EndowatchError, get_error_reason
from appliance.daemon.messages import JournalItem
from appliance.daemon.service.journal_queue import create_timed_entry
from appliance.journal.chain import JournalEntry
from appliance.journal.pruning import DiskSpaceStatus, free_space_for_journal, prune_to_reserve
from appliance.journal.quarantine import is_file_corrupt
from appliance.journal.signing import KEY_FILE_NAME
from appliance.journal.store import APPLIANCE_FILE_NAME, Journal
from appliance.procedure.lifecycle import PROCEDURE_TIMEOUT_US
from appliance.records.events import GapRecord, PruneRecord, Record

DISK_ERRORS = (OSError, sqlite3.Error)
PRUNE_INTERVAL_S = 5.0
INTEGRITY_CHECK_INTERVAL_S = 600.0

logger = logging.getLogger(__name__)


class JournalFactory(Protocol):
    """`Journal`, or a replacement that injects faults."""

    def __call__(
        self, directory: Path, *, key_path: Path, entry_factory: Callable[[Record], JournalEntry]
    ) -> Journal:
        """Open the journal in `directory`. See `Journal` for the parameters."""


class JournalWriter:
    """Writes to the journal in `directory`, and reopens it after a failure.

    Args:
        directory: The journal directory. The signing key is in its parent.
        in_procedure: Whether the video process has a procedure open.
        clock: Timestamps the records that the writer itself creates.
        open_journal: Opens the journal.

    Attributes:
        reserve_bytes: The disk space to keep free. Nothing is pruned while this is None.
        disk_space: The result of the last pruning.
    """

    def __init__(
        self,
        directory: Path,
        in_procedure: bool,
        clock: TimeSource = SYSTEM_CLOCK,
        open_journal: JournalFactory = Journal,
    ) -> None:
        self.directory = directory
        self.reserve_bytes: int | None = None
        self.disk_space = DiskSpaceStatus()
        self._in_procedure = in_procedure
        self._entry_factory = partial(create_timed_entry, clock)
        self._journal_factory = open_journal
        self._journal: Journal | None = None
        self._error = ""
        self._resume_deadline_s = math.inf
        self._last_pruned_s = -math.inf
        self._last_checked_s = time.monotonic()
        self._pruning_error = ""
        self._quarantined_names: tuple[str, ...] = ()
        self._skipped_block_count = 0
        self._unwritten_prune_records: list[PruneRecord] = []

    @property
    def notices(self) -> tuple[str, ...]:
        """The disk's problems, for the status strip."""
        notices = tuple(f"Corrupt file set aside: {name}" for name in self._quarantined_names)
        if error := self._error or self._pruning_error:
            return (f"Disk: {error}", *notices)
        if self.disk_space.full:
            return ("Disk full: frames not saved", *notices)
        if self.disk_space.below_reserve:
            return ("Disk nearly full: export now", *notices)
        if self.disk_space.low:
            return ("Disk filling: export soon", *notices)
        return notices

    def write_item(self, item: JournalItem | None) -> int | None:
        """Run any due maintenance, then write `item` unless it is None.

        Returns the latest procedure number, or None if the disk failed and the caller must retry.
        """
        try:
            self._close_if_corrupt()
            journal = self._journal or self._open_journal()
            self._run_maintenance(journal)
            if item:
                self._append_item(journal, item)
        except (*DISK_ERRORS, EndowatchError) as error:
            self._handle_failure(get_error_reason(error))
            return None
        self._error = ""
        return journal.procedure_number

    def close(self) -> None:
        """Close the journal's files. An open procedure stays open."""
        journal, self._journal = self._journal, None
        if journal:
            with suppress(*DISK_ERRORS, EndowatchError):
                journal.close()

    def _close_if_corrupt(self) -> None:
        """Appending reads only the last pages, so an earlier invalid one causes no failure."""
        now_s = time.monotonic()
        if not self._in_procedure and now_s - self._last_checked_s >= INTEGRITY_CHECK_INTERVAL_S:
            self._last_checked_s = now_s
            if is_file_corrupt(self.directory / APPLIANCE_FILE_NAME):
                self.close()  # Reopening sets the file aside.

    def _open_journal(self) -> Journal:
        journal = self._journal = self._journal_factory(
            self.directory,
            key_path=self.directory.parent / KEY_FILE_NAME,
            entry_factory=self._entry_factory,
        )
        for name in journal.quarantined_names:
            logger.warning("journal: a corrupt file was set aside as %s", name)
        self._quarantined_names += tuple(journal.quarantined_names)
        self._last_pruned_s = -math.inf
        if self._in_procedure:
            journal.open_procedure()
        elif journal.in_procedure:
            # A restart left it open. It continues if the scope is seen within the usual timeout.
            remaining_s = PROCEDURE_TIMEOUT_US / 1e6 - journal.get_seconds_since_last_frame()
            self._resume_deadline_s = time.monotonic() + remaining_s
        return journal

    def _handle_failure(self, reason: str) -> None:
        if reason != self._error:
            logger.warning("journal: write failed: %s", reason)
        self._error = reason
        self.close()
        with suppress(OSError):
            self._unwritten_prune_records += free_space_for_journal(self.directory)

    def _run_maintenance(self, journal: Journal) -> None:
        while self._unwritten_prune_records:
            journal.write(self._unwritten_prune_records[0])
            del self._unwritten_prune_records[0]
        now_s = time.monotonic()
        if now_s >= self._resume_deadline_s:
            journal.close_procedure()
            self._resume_deadline_s = math.inf
        if self.reserve_bytes is not None and now_s - self._last_pruned_s >= PRUNE_INTERVAL_S:
            self._last_pruned_s = now_s
            try:
                self.disk_space = prune_to_reserve(journal, self.reserve_bytes)
                self._pruning_error = ""
            except (OSError, EndowatchError) as error:  # The journal itself may still be writable.
                self._pruning_error = f"cannot prune: {get_error_reason(error)}"

    def _append_item(self, journal: Journal, item: JournalItem) -> None:
        if isinstance(item, JournalEntry) and item.kind == "frames" and self.disk_space.full:
            self._skipped_block_count += 1  # the remaining space is reserved for events
            return
        if self._skipped_block_count:
            journal.write(GapRecord(frame_blocks=self._skipped_block_count, events=0))
            self._skipped_block_count = 0
        if isinstance(item, JournalEntry):
            journal.append_entry(item)
            return
        self._in_procedure = item == "open"  # First, because a failure reopens the journal.
        if item == "open":
            journal.open_procedure()
        else:
            journal.close_procedure()
            journal.rewrite_last_state()
        self._resume_deadline_s = math.inf
