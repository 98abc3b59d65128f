"""Responses as text, shared by `ctl` and the serial terminal."""

from collections.abc import Iterable, Sequence

from appliance.alerts.progress import CleansingGauge, ProcedureProgress
from appliance.common.formatting import escape_control_characters
from appliance.control.responses import (
    ClockStatus,
    DelayStatistics,
    DiskStatus,
    LogListingRow,
    ProcedureListingRow,
    SelfTestResponse,
    SettingsChangeResponse,
    SettingsOutcome,
    SettingsResponse,
    StatusResponse,
)
from appliance.settings.serialization import (
    SettingChanges,
    format_setting_value,
    select_setting_keys,
)

OUTCOME_MESSAGES: dict[SettingsOutcome, str] = {
    "in force": "Saved and applied.",
    "waiting": "Saved. A change is pending until the procedure ends.",
    "rolled back": "No video was displayed, so the change was rolled back and nothing was saved.",
}
UNTRUSTED_CLOCK_LEGEND = "? indicates a time from a clock that is not trusted; see `ctl clock`."


def format_columns(rows: Iterable[Sequence[object]]) -> str:
    """Return `rows` as left-aligned columns, with control characters escaped."""
    cells = [[str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)
    return escape_control_characters("\n".join(lines))


def _format_time(iso_time: str | None, trusted: bool = True) -> str:
    text = iso_time[:19].replace("T", " ") if iso_time else "unknown"
    return text if trusted else f"{text} ?"


def format_clock(clock: ClockStatus) -> str:
    """Return the time, time zone and trust of `clock` on one line."""
    trust = "trusted" if clock.trusted else "NOT TRUSTED"
    return f"{_format_time(clock.time)} {clock.time_zone}, {trust}: {clock.reason}"


def _format_delay(delay: DelayStatistics | None) -> str:
    if not delay:
        return "not measured"
    return f"{delay.median:.0f} ms, 99th percentile {delay.p99:.0f}, worst {delay.worst:.0f}"


def _format_frame_rates(status: StatusResponse) -> str:
    if status.fps is None or status.analysed_fps is None:
        return "not measured"
    return f"{status.fps:.1f} shown, {status.analysed_fps:.1f} analysed per second"


def _format_procedure(status: StatusResponse, summary: str) -> str:
    parts = [f"{summary}, muted" if status.muted else summary]
    progress = ProcedureProgress(withdrawal_s=status.withdrawal_s, segment=status.segment or "")
    if progress.withdrawal_label:
        parts.append(progress.withdrawal_label.lower())
    if cleansing := status.cleansing:
        gauge = CleansingGauge(cleansing.clean, cleansing.grade, cleansing.from_caecum)
        parts.append(gauge.label.lower())
    return "; ".join(parts)


def _format_state(status: StatusResponse) -> str:
    return f"{status.state}: {status.cause}" if status.cause else status.state


def format_procedure_status(status: StatusResponse) -> str:
    """Return the procedure and the state in `status` on one line."""
    summary = "A procedure is running" if status.in_procedure else "No procedure is running"
    text = f"{_format_procedure(status, summary)}. State: {_format_state(status)}."
    return escape_control_characters(text)


def _build_disk_rows(disk: DiskStatus) -> list[tuple[str, str]]:
    oldest_text = "none"
    if oldest := disk.oldest:
        start = _format_time(oldest.time, oldest.clock_trusted)
        oldest_text = f"procedure {oldest.procedure}, {start}"
    rows = [
        ("Oldest record", oldest_text),
        ("Space left", f"{disk.days_left} days ({disk.free_mb} MB over the reserve)"),
    ]
    if disk.set_aside:
        rows.append(("Set aside", ", ".join(disk.set_aside)))
    return rows


def format_status(status: StatusResponse) -> str:
    """Return `status` as a table of two columns."""
    name = f"{status.appliance_name}, room {status.room}" if status.appliance_name else "not set up"
    rows = [
        ("Appliance", f"{name}; Endowatch {status.version}"),
        ("State", _format_state(status)),
        ("Procedure", _format_procedure(status, "running" if status.in_procedure else "none")),
        ("Signal", (status.signal or "none").replace("×", "x")),
        ("Frames", _format_frame_rates(status)),
        ("Video delay", _format_delay(status.video_delay_ms)),
        ("Result delay", _format_delay(status.result_delay_ms)),
        ("Runtime", status.runtime or "none yet"),
        ("Model", status.model or "none yet"),
        ("Faults", "; ".join(status.faults) or "none"),
        ("On screen", "; ".join(status.notices) or "no notices"),
    ]
    if status.clock:
        rows.append(("Clock", format_clock(status.clock)))
    if status.disk:
        rows += _build_disk_rows(status.disk)
    rows.append(("Fingerprint", status.fingerprint or "none yet"))
    return format_columns(rows)


def format_settings(settings: SettingsResponse, names: Sequence[str]) -> str:
    """Return the `settings` that match `names` with their help, or all without it."""
    lines = []
    for key in select_setting_keys(settings.values, names):
        line = f"{key} = {format_setting_value(settings.values[key])}"
        if key in settings.pending:
            line += f"  ({format_setting_value(settings.pending[key])} after this procedure)"
        if key in settings.saved:
            line += f"  (for this run only; saved as {format_setting_value(settings.saved[key])})"
        lines.append(line)
        if names:
            lines.append(f"    {settings.help[key]}")
    return escape_control_characters("\n".join(lines))


def format_changes(changes: SettingChanges) -> str:
    """Return a line `KEY OLD -> NEW` for each of `changes`."""
    return format_columns(
        (key, format_setting_value(old), "->", format_setting_value(new))
        for key, (old, new) in changes.items()
    )


def format_settings_change(response: SettingsChangeResponse) -> str:
    """Return the changes in `response`, followed by their outcome."""
    if not response.changes and response.outcome == "in force":
        return "No setting was changed."
    return f"{format_changes(response.changes)}\n{OUTCOME_MESSAGES[response.outcome]}".lstrip()


def _append_legend(table: str, rows: Sequence[ProcedureListingRow | LogListingRow]) -> str:
    if all(row.clock_trusted for row in rows):
        return table
    return f"{table}\n{UNTRUSTED_CLOCK_LEGEND}"


def format_procedures(rows: Sequence[ProcedureListingRow]) -> str:
    """Return the procedures in `rows` as a table."""
    if not rows:
        return "There are no procedures."
    table: list[tuple[object, ...]] = [("Procedure", "Start", "End", "Status", "Exported")]
    for row in rows:
        start = _format_time(row.start, row.clock_trusted)
        end = "" if row.status == "open" else _format_time(row.end, row.clock_trusted)
        table.append((row.procedure, start, end, row.status, "yes" if row.exported else "no"))
    return _append_legend(format_columns(table), rows)


def format_logs(rows: Sequence[LogListingRow]) -> str:
    """Return the events in `rows` as a table."""
    table = format_columns(
        (row.record, _format_time(row.time, row.clock_trusted), row.kind, row.text) for row in rows
    )
    return _append_legend(table, rows)


def format_self_test(response: SelfTestResponse) -> str:
    """Return a line for each check in `response`."""
    return format_columns(
        ("ok" if check.ok else "FAILED", check.name, check.text) for check in response.checks
    )
