"""Application of an export selection to procedures and to records of the appliance file."""

import math
from collections.abc import Iterable
from datetime import date, datetime

from appliance.audit.appliance_log import ApplianceLog
from appliance.audit.manifest import ExportSelection
from appliance.audit.tables import ProcedureRow
from appliance.common.errors import InputError
from appliance.common.time_zones import get_time_zone


class SelectionFilter:
    """Applies `selection` to the journal of `appliance_log`.

    An item with an untrusted time is in every date range, because it may belong there.
    """

    def __init__(self, selection: ExportSelection, appliance_log: ApplianceLog) -> None:
        self._selection = selection
        self._time_zone = get_time_zone(appliance_log.identity.time_zone)
        # Records are included from the end of the previous procedure to the start of the next.
        self._first_sequence = 0
        self._last_sequence = math.inf
        if selection.procedures:
            first_number, last_number = min(selection.procedures), max(selection.procedures)
            for number, entry in appliance_log.procedures.items():
                if entry.closed and number < first_number:
                    self._first_sequence = max(self._first_sequence, entry.closed.sequence)
                if entry.opened and number > last_number:
                    self._last_sequence = min(self._last_sequence, entry.opened.sequence)

    def filter_procedures(self, rows: Iterable[ProcedureRow]) -> list[ProcedureRow]:
        """Return the selected `rows`. Raise `InputError` if a selected number does not exist."""
        rows_by_number = {row.procedure: row for row in rows}
        numbers = self._selection.procedures
        if numbers is None:
            numbers = list(rows_by_number)
        for number in numbers:
            if number not in rows_by_number:
                available = "none"
                if rows_by_number:
                    available = f"{min(rows_by_number)} to {max(rows_by_number)}"
                raise InputError(f"there is no procedure {number}; the journal has {available}")
        selected = (rows_by_number[number] for number in sorted(set(numbers)))
        return [row for row in selected if self._is_in_range(row.clock_trusted, row.start, row.end)]

    def includes_record(
        self, sequence: int, is_trusted: bool, start: datetime | None, end: datetime | None = None
    ) -> bool:
        """Return whether record `sequence`, which covers `start` to `end`, is selected.

        `is_trusted` is the trust of those times.
        """
        is_near_procedures = self._first_sequence <= sequence <= self._last_sequence
        return is_near_procedures and self._is_in_range(is_trusted, start, end)

    def _is_in_range(self, is_trusted: bool, start: datetime | None, end: datetime | None) -> bool:
        if not (is_trusted and start):
            return True
        start_day = start.astimezone(self._time_zone).date()
        end_day = (end or start).astimezone(self._time_zone).date()
        first_day, last_day = self._selection.first_day, self._selection.last_day
        return end_day >= (first_day or date.min) and start_day <= (last_day or date.max)
