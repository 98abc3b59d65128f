"""Paginated listings of procedures and events, with pages small enough for a noisy connection."""

from collections.abc import Callable
from datetime import datetime, tzinfo
from pathlib import Path
from typing import Generic

from appliance.audit.appliance_log import ApplianceLog
from appliance.audit.appliance_rows import build_event_rows
from appliance.audit.procedure_rows import list_procedures
from appliance.common.time_zones import get_time_zone
from appliance.control.requests import PageRequest
from appliance.control.responses import LogListingRow, PageResponse, ProcedureListingRow, RowT
from appliance.journal.store import APPLIANCE_FILE_NAME

MAX_PAGE_ROWS = 25
MAX_TEXT_LENGTH = 1000


def _format_local_time(time: datetime | None, time_zone: tzinfo) -> str | None:
    return time.astimezone(time_zone).isoformat(timespec="seconds") if time else None


def read_procedure_rows(journal_directory: Path, row_count: int) -> list[ProcedureListingRow]:
    """Return the newest `row_count` procedures in `journal_directory`, oldest first."""
    log = ApplianceLog(journal_directory / APPLIANCE_FILE_NAME)
    time_zone = get_time_zone(log.identity.time_zone)
    return [
        ProcedureListingRow(
            procedure=row.procedure,
            start=_format_local_time(row.start, time_zone),
            end=_format_local_time(row.end, time_zone),
            clock_trusted=row.clock_trusted,
            status=row.status,
            exported=row.exported,
        )
        for row in list(list_procedures(journal_directory, log))[-row_count:]
    ]


def read_log_rows(journal_directory: Path, row_count: int) -> list[LogListingRow]:
    """Return the newest `row_count` events in `journal_directory`, oldest first."""
    log = ApplianceLog(journal_directory / APPLIANCE_FILE_NAME)
    time_zone = get_time_zone(log.identity.time_zone)
    return [
        LogListingRow(
            record=row.record,
            time=_format_local_time(row.time, time_zone),
            clock_trusted=row.clock_trusted,
            kind=row.kind,
            text=row.text[:MAX_TEXT_LENGTH],
        )
        for row in list(build_event_rows(log))[-row_count:]
    ]


class PagedListing(Generic[RowT]):
    """Serves the rows of `read_rows(row_count)` as pages of `page_type`.

    The journal is read for the first page. The later pages come from the cached rows.
    """

    def __init__(
        self, page_type: type[PageResponse[RowT]], read_rows: Callable[[int], list[RowT]]
    ) -> None:
        self._page_type = page_type
        self._read_rows = read_rows
        self._cached_rows: list[RowT] = []

    def get_page(self, request: PageRequest) -> PageResponse[RowT]:
        """Return the newest rows that `request` selects, at most `MAX_PAGE_ROWS`."""
        all_rows = self._cached_rows
        if request.before is None or not all_rows:
            all_rows = self._read_rows(request.count)
        rows = [row for row in all_rows if request.before is None or row.number < request.before]
        page_size = min(request.count, MAX_PAGE_ROWS)
        has_more = len(rows) > page_size
        self._cached_rows = all_rows if has_more else []
        return self._page_type(rows=rows[-page_size:], has_more=has_more)
