"""Reading of procedure summaries from a journal directory or from a bundle."""

import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from appliance.audit.appliance_log import ApplianceLog
from appliance.audit.bundle_index import read_bundle_reference
from appliance.audit.manifest import ExportSelection
from appliance.audit.outages import find_outages
from appliance.audit.procedure_log import ProcedureLog
from appliance.audit.procedure_rows import list_procedures
from appliance.audit.selection import SelectionFilter
from appliance.audit.summary import ProcedureSummary, summarize_procedure
from appliance.audit.tables import ProcedureRow
from appliance.common.errors import InputError
from appliance.journal.chain import JournalReadError, read_entries
from appliance.journal.pruning import get_recordings_directory
from appliance.journal.store import APPLIANCE_FILE_NAME, find_journal_directory, get_procedure_path

# Only these members are extracted. No such name can point outside the target directory.
EXTRACTED_MEMBER_PATTERN = re.compile(
    r"(journal|recordings/procedure-\d{6})/\w[\w-]*\.(sqlite|ts|csv)"
)


def _has_valid_hashes(path: Path) -> bool:
    """Return whether `path` is a non-empty hash chain. Signatures are not checked."""
    try:
        return sum(1 for _ in read_entries(path)) > 0
    except JournalReadError:
        return False


class ProcedureSummaryReader:
    """Summarizes the procedures in `journal_directory`."""

    def __init__(self, journal_directory: Path) -> None:
        self._directory = journal_directory
        self._appliance_log = ApplianceLog(journal_directory / APPLIANCE_FILE_NAME)
        self._outages = find_outages(self._appliance_log)

    def select_procedures(self, selection: ExportSelection) -> list[ProcedureRow]:
        """Return the procedures of `selection` whose files exist.

        Raises:
            InputError: There is none, or the file of a procedure selected by number is absent.
        """
        all_rows = list_procedures(self._directory, self._appliance_log)
        rows = []
        for row in SelectionFilter(selection, self._appliance_log).filter_procedures(all_rows):
            if row.status not in ("pruned", "missing"):
                rows.append(row)
            elif selection.procedures:
                raise InputError(f"the records of procedure {row.procedure} are {row.status}")
        if not rows:
            raise InputError("there is no procedure to report on")
        return rows

    def read_summary(self, row: ProcedureRow) -> ProcedureSummary:
        """Return the summary of the procedure in `row`, which is from `select_procedures`."""
        path = get_procedure_path(self._directory, row.procedure)
        log = ProcedureLog(path)
        expected_head = self._appliance_log.get_index_entry(row.procedure).head
        if not _has_valid_hashes(path) or expected_head not in (None, log.head):
            row = replace(row, status="damaged")
        return summarize_procedure(row, log, self._appliance_log, self._outages)

    def get_recordings_directory(self, number: int) -> Path:
        """Return the directory for the recordings of procedure `number`. It may not exist."""
        return get_recordings_directory(self._directory.resolve().parent, number)


@contextmanager
def open_summary_reader(path: Path) -> Iterator[ProcedureSummaryReader]:
    """Yield a reader of the journal or bundle at `path`. A bundle is verified and extracted."""
    if not path.is_file() or path.suffix == ".sqlite":
        yield ProcedureSummaryReader(find_journal_directory(path))
        return
    bundle = read_bundle_reference(path)
    if not bundle.manifest.selection.records:
        raise InputError(f"{path} is a summary bundle; its reports are inside it, in reports/")
    bundle.verify_members()
    with tempfile.TemporaryDirectory() as directory:
        names = filter(EXTRACTED_MEMBER_PATTERN.fullmatch, bundle.manifest.files)
        bundle.copy_members({name: Path(directory, name) for name in names})
        yield ProcedureSummaryReader(find_journal_directory(Path(directory)))
