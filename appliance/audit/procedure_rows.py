"""The table rows of procedures: from the appliance file's index, and from their summaries."""

from collections.abc import Iterator
from pathlib import Path

from appliance.audit.appliance_log import ApplianceLog, ProcedureIndexEntry
from appliance.audit.delays import pool_delays
from appliance.audit.summary import DETECTING_STATES, ProcedureSummary
from appliance.audit.tables import FaultRow, MarkerRow, ProcedureRow, ProcedureStatus
from appliance.audit.timeline import RESTART_STATE
from appliance.journal.clock import BootTimestamp
from appliance.journal.store import (
    APPLIANCE_FILE_NAME,
    find_opening_procedures,
    find_procedure_files,
)

HEALTHY_STATES = ("detecting", "still picture")


def _get_status(entry: ProcedureIndexEntry, has_file: bool, is_orphan: bool) -> ProcedureStatus:
    if not has_file:
        return "pruned" if entry.pruned else "missing"
    if entry.file_lost or is_orphan:
        return "damaged"
    return "closed" if entry.closed else "open"


def _build_index_row(
    number: int, appliance_log: ApplianceLog, has_file: bool, is_orphan: bool
) -> ProcedureRow:
    entry, clock = appliance_log.get_index_entry(number), appliance_log.clock
    start = entry.opened.timestamp if entry.opened else BootTimestamp("", 0)
    end = None
    if entry.closed and entry.closed.timestamp.boot == start.boot:
        end = clock.to_datetime(entry.closed.timestamp)
    return ProcedureRow(
        procedure=number,
        room=appliance_log.get_identity_at(entry.opened.sequence if entry.opened else 0).room,
        start=clock.to_datetime(start),
        end=end,
        clock_trusted=clock.is_trusted(start),
        status=_get_status(entry, has_file, is_orphan),
        exported=entry.exported,
    )


def _get_opened_numbers(appliance_log: ApplianceLog) -> set[int]:
    return {number for number, entry in appliance_log.procedures.items() if entry.opened}


def list_procedures(journal_directory: Path, appliance_log: ApplianceLog) -> list[ProcedureRow]:
    """Return a row for each procedure in `appliance_log` or in `journal_directory`.

    The procedure files are not read, so the rows have no measurements.
    """
    opening_numbers = find_opening_procedures(journal_directory)  # Neither missing nor damaged.
    paths = find_procedure_files(journal_directory)
    orphans = paths.keys() - _get_opened_numbers(appliance_log)
    if orphans:  # They may have been opened after `appliance_log` was read.
        orphans -= _get_opened_numbers(ApplianceLog(journal_directory / APPLIANCE_FILE_NAME))
    return [
        _build_index_row(number, appliance_log, number in paths, number in orphans)
        for number in sorted({*appliance_log.procedures, *paths} - opening_numbers)
    ]


def build_procedure_row(summary: ProcedureSummary) -> ProcedureRow:
    """Return the row of the `procedures` table for `summary`."""

    def sum_durations(*states: str) -> float:
        return sum(each.duration_s for each in summary.states if each.state in states)

    total_s = sum(interval.duration_s for interval in summary.states)
    detecting_s = sum_durations(*DETECTING_STATES)
    counts, delays = summary.counts, pool_delays(summary.timings)
    return ProcedureRow(
        procedure=summary.number,
        room=summary.room,
        start=summary.start,
        end=summary.end,
        clock_trusted=summary.is_clock_trusted,
        status=summary.status,
        exported=summary.is_exported,
        seconds=round(total_s, 3),
        detecting_seconds=round(detecting_s, 3),
        detecting_share=round(detecting_s / total_s, 5) if total_s else None,
        no_signal_seconds=round(sum_durations("no signal"), 3),
        frames=counts.frames,
        analysed=counts.analysed_frames,
        markers=len(summary.markers),
        alerts=counts.alerts,
        polyp_tones=counts.polyp_tones,
        fault_tones=counts.fault_tones,
        records_lost=counts.lost_records,
        video_delay_median_ms=delays.video.median_ms,
        video_delay_p99_ms=delays.video.p99_ms,
        video_delay_worst_ms=delays.video.max_ms,
        result_delay_median_ms=delays.result.median_ms,
        result_delay_p99_ms=delays.result.p99_ms,
        result_delay_worst_ms=delays.result.max_ms,
        version=" ".join(summary.versions),
        model=" ".join(summary.models),
    )


def build_marker_rows(summary: ProcedureSummary) -> Iterator[MarkerRow]:
    """Yield the rows of the `markers` table for `summary`."""
    for marker in summary.markers:
        yield MarkerRow(
            procedure=summary.number,
            track=marker.track_id,
            first_frame=marker.track.first_frame.frame,
            start=marker.wall_time.time,
            clock_trusted=marker.wall_time.is_trusted,
            seconds=round(marker.duration_s, 3),
            best_score=marker.track.best_score,
            alert=bool(marker.track.alert_times_us),
        )


def build_fault_rows(summary: ProcedureSummary) -> Iterator[FaultRow]:
    """Yield the rows of the `faults` table for `summary`: states, then restarts, then outages."""
    states = sorted(summary.states, key=lambda interval: interval.state == RESTART_STATE)
    for interval in *states, *summary.outages:
        if interval.state not in HEALTHY_STATES:
            yield FaultRow(
                procedure=summary.number,
                record=None,
                start=interval.wall_time.time,
                clock_trusted=interval.wall_time.is_trusted,
                seconds=round(interval.duration_s, 3),
                state=interval.state,
                cause=interval.cause,
            )
