"""Creation of a bundle from a journal, which may be open for writing."""

import os
import tempfile
import time
import zipfile
from collections.abc import Callable, Iterable
from dataclasses import replace
from datetime import datetime, timezone
from pathlib import Path
from typing import IO

from appliance import __version__
from appliance.audit import appliance_rows, procedure_rows
from appliance.audit.appliance_log import ApplianceLog
from appliance.audit.chain_verification import find_first_defect
from appliance.audit.delays import pool_delays
from appliance.audit.manifest import (
    APPLIANCE_MEMBER,
    SUMMARY_MEMBER,
    TABLES_MEMBER,
    BundleManifest,
    ChainHead,
    ExportSelection,
    get_procedure_member,
    get_report_member,
)
from appliance.audit.outages import find_outages
from appliance.audit.procedure_log import ProcedureLog
from appliance.audit.selection import SelectionFilter
from appliance.audit.summary import ProcedureSummary, summarize_procedure
from appliance.audit.tables import ROW_TYPES, TABLES_ADAPTER, BundleTables, ProcedureRow, encode_csv
from appliance.common.errors import StorageError
from appliance.common.time_zones import get_time_zone
from appliance.export.signed_archive import SignedArchiveWriter
from appliance.export.withholding import TextWithholder
from appliance.journal.chain import read_links
from appliance.journal.clock import BootTimestamp
from appliance.journal.database import (
    READ_ERRORS,
    copy_database,
    copy_readable_pages,
    is_corruption_error,
)
from appliance.journal.pruning import get_recordings_directory
from appliance.journal.signing import load_journal_signer
from appliance.journal.store import APPLIANCE_FILE_NAME, CURRENT_BOOT_ID, get_procedure_path
from appliance.records.events import IdentityRecord, TimingRecord
from appliance.reports.audit import render_summary_page
from appliance.reports.procedure import create_recorded_sheet, render_procedure_page

ProgressTracker = Callable[[list[ProcedureRow]], Iterable[ProcedureRow]]

FILE_LOST_DEFECT = "some of its records were lost while it was open"
ORPHAN_DEFECT = f"{APPLIANCE_FILE_NAME} has no record of its start"
MISSING_DEFECT = "it was missing, with no record of pruning"


def _copy_journal_file(path: Path, copy_path: Path) -> None:
    """Copy the committed records. A corrupt file is evidence too, and is copied byte for byte."""
    copy_path.unlink(missing_ok=True)
    try:
        copy_database(path, copy_path)
    except READ_ERRORS as error:
        if not is_corruption_error(error):
            raise StorageError(f"{path} cannot be copied: {error}") from error
        copy_readable_pages(path, copy_path)


class _BundleBuilder:
    """Adds the selected contents of one journal to `archive`. Copies go to `scratch_directory`."""

    def __init__(
        self,
        journal_directory: Path,
        selection: ExportSelection,
        archive: SignedArchiveWriter,
        scratch_directory: Path,
    ) -> None:
        self._journal_directory = journal_directory
        self._selection = selection
        self._archive = archive
        self._scratch_directory = scratch_directory
        self._withholder = TextWithholder(archive.signer)
        self._tables = BundleTables()
        self._heads: dict[str, ChainHead] = {}
        self._defects: dict[str, str] = {}
        self._timings: list[TimingRecord] = []
        # The appliance file is copied first: a procedure that it lists as closed cannot change.
        copy_path = scratch_directory / APPLIANCE_FILE_NAME
        self._copy_file(journal_directory / APPLIANCE_FILE_NAME, copy_path)
        next(read_links(copy_path), None)  # Raises for a newer format, which the log would skip.
        self._log = ApplianceLog(copy_path)
        self._outages = find_outages(self._log)
        keys = {record.key for _, record in self._log.iter_records(IdentityRecord)}
        self._earlier_keys = sorted(keys - {archive.public_key})
        self._add_chain(APPLIANCE_MEMBER, copy_path, self._log.head)

    def write_contents(self, track_progress: ProgressTracker) -> None:
        selection_filter = SelectionFilter(self._selection, self._log)
        rows = procedure_rows.list_procedures(self._journal_directory, self._log)
        for row in track_progress(selection_filter.filter_procedures(rows)):
            self._add_procedure(row)
        self._add_appliance_rows(selection_filter)
        tables, identity = self._tables, self._log.identity
        time_zone = get_time_zone(identity.time_zone)
        for name in ROW_TYPES:
            content = encode_csv(tables, name, identity.appliance_name, time_zone)
            self._archive.add_bytes(f"tables/{name}.csv", content)
        self._archive.add_bytes(TABLES_MEMBER, TABLES_ADAPTER.dump_json(tables))
        manifest = self._create_manifest()
        page = render_summary_page(manifest, tables, pool_delays(self._timings))
        self._archive.add_bytes(SUMMARY_MEMBER, page.encode())
        self._archive.write_manifest(manifest)

    def _copy_file(self, path: Path, copy_path: Path) -> None:
        """Every table and page is derived from these copies, so none can have withheld text."""
        _copy_journal_file(path, copy_path)
        if not self._selection.notes:
            self._withholder.withhold_text(copy_path)

    def _add_procedure(self, row: ProcedureRow) -> None:
        number, recordings = row.procedure, None
        if self._selection.pixels:
            recordings = get_recordings_directory(self._journal_directory.resolve().parent, number)
        if row.status == "missing":
            self._defects[get_procedure_member(number)] = MISSING_DEFECT
        elif row.status != "pruned":
            summary = self._add_procedure_file(row)
            row = procedure_rows.build_procedure_row(summary)
            self._tables.markers += procedure_rows.build_marker_rows(summary)
            self._tables.faults += procedure_rows.build_fault_rows(summary)
            self._timings += summary.timings
            page = render_procedure_page([create_recorded_sheet(summary, recordings)])
            self._archive.add_bytes(get_report_member(number), page.encode())
        self._tables.procedures.append(row)
        if recordings:
            for path in sorted(recordings.glob("[!.]*")):
                self._archive.add_file(f"recordings/{recordings.name}/{path.name}", path)

    def _add_procedure_file(self, row: ProcedureRow) -> ProcedureSummary:
        copy_path = self._scratch_directory / "procedure"
        self._copy_file(get_procedure_path(self._journal_directory, row.procedure), copy_path)
        procedure_log = ProcedureLog(copy_path)
        name, entry = get_procedure_member(row.procedure), self._log.get_index_entry(row.procedure)
        if row.status == "damaged":
            self._defects[name] = FILE_LOST_DEFECT if entry.file_lost else ORPHAN_DEFECT
        self._add_chain(name, copy_path, entry.head or procedure_log.head)
        if name in self._defects:
            row = replace(row, status="damaged")
        self._log.extend_runs(procedure_log.live_run_ends)
        return summarize_procedure(row, procedure_log, self._log, self._outages)

    def _add_chain(self, name: str, path: Path, head: ChainHead) -> None:
        """The chain is also verified here, because a summary bundle has no records to verify."""
        self._heads[name] = head
        if defect := find_first_defect(path, head, [self._archive.public_key, *self._earlier_keys]):
            self._defects[name] = str(defect)
        if self._selection.records:
            self._archive.add_file(name, path, always_compress=name == APPLIANCE_MEMBER)

    def _add_appliance_rows(self, selection_filter: SelectionFilter) -> None:
        log, tables, is_selected = self._log, self._tables, selection_filter.includes_record
        # Changes are not filtered, because an old change can still be in effect.
        tables.changes += appliance_rows.build_change_rows(log)
        for fault in appliance_rows.build_idle_fault_rows(log, self._outages):
            if is_selected(fault.record or 0, fault.clock_trusted, fault.start):
                tables.faults.append(fault)
        for downtime in appliance_rows.build_downtime_rows(log):
            if is_selected(downtime.record, downtime.clock_trusted, downtime.start, downtime.end):
                tables.downtime.append(downtime)
        for event in appliance_rows.build_event_rows(log):
            if is_selected(event.record, event.clock_trusted, event.time):
                tables.events.append(event)

    def _create_manifest(self) -> BundleManifest:
        log = self._log
        now = log.clock.to_datetime(BootTimestamp(CURRENT_BOOT_ID, time.monotonic_ns() // 1000))
        closed_numbers = [
            number
            for number, entry in sorted(log.procedures.items())
            if entry.head and get_procedure_member(number) in self._heads
        ]
        return BundleManifest(
            version=__version__,
            appliance_name=log.identity.appliance_name,
            room=log.identity.room,
            time_zone=log.identity.time_zone,
            key=self._archive.public_key,
            earlier_keys=self._earlier_keys,
            journal=log.journal_id,
            created=now or datetime.now(timezone.utc),
            selection=self._selection,
            closed=closed_numbers,
            heads=self._heads,
            defects=self._defects,
            files={},
        )


def write_bundle(
    journal_directory: Path,
    output_file: IO[bytes],
    selection: ExportSelection,
    progress: ProgressTracker = iter,
    compress_all: bool = False,
) -> None:
    """Write a signed bundle, sync it, and evict it from the page cache for a true read-back.

    Args:
        journal_directory: The journal. Its signing key must be in it or in its parent.
        output_file: A seekable file, open for writing.
        selection: What to export.
        progress: Wraps the iteration over the selected procedures.
        compress_all: Also compress procedure files and recordings, for a slow serial line.
    """
    signer = load_journal_signer(journal_directory)
    with tempfile.TemporaryDirectory() as scratch, zipfile.ZipFile(output_file, "w") as zip_file:
        archive = SignedArchiveWriter(zip_file, signer, compress_all)
        builder = _BundleBuilder(journal_directory, selection, archive, Path(scratch))
        builder.write_contents(progress)
    output_file.flush()
    os.fsync(output_file.fileno())
    if hasattr(os, "posix_fadvise"):
        os.posix_fadvise(output_file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
