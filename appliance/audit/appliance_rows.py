"""The table rows that come from the appliance file.

Their texts are cell values in bundles, which `fleet` merges across releases. Do not reword them.
"""

from collections.abc import Iterator, Sequence
from datetime import timedelta
from itertools import pairwise, zip_longest

from appliance.audit.appliance_log import ApplianceLog
from appliance.audit.outages import DeviceOutage
from appliance.audit.tables import ChangeRow, DowntimeRow, EventRow, FaultRow
from appliance.journal.clock import EPOCH
from appliance.journal.signing import compute_fingerprint
from appliance.pipeline.system_state import STARTING_CAUSE
from appliance.records import events
from appliance.settings.serialization import format_setting_value

CLOCK_SOURCE_TEXTS = {
    "laptop": "a laptop connected",
    "told": "told the time, with no passphrase",
    "vouched": "set by the technician",
}
STATE_BOUNDARY_KINDS = ("state", "opened", "started", "closed")


def format_runtime(record: events.ModelRecord) -> str:
    """Return the runtime and version in `record`, and the proposer if it is a cascade."""
    runtime = f"{record.runtime} {record.runtime_version}"
    if record.proposer_sha256:
        return f"{runtime}, with proposer {record.proposer_sha256[:16]}"
    return runtime


def _get_effective_values(record: events.Record) -> dict[str, object]:
    """Return the values that take effect with `record`, by their name in the `changes` table."""
    match record:
        case events.StartupRecord():
            return {"version": record.version}
        case events.SettingsRecord():
            return record.values
        case events.ModelRecord():
            return {"model": record.sha256, "runtime": format_runtime(record)}
        case events.IdentityRecord():
            return {
                "box": record.appliance_name,
                "room": record.room,
                "time zone": record.time_zone,
                "key": compute_fingerprint(record.key),
                "passphrase id": record.passphrase_id,
            }
    return {}


def build_change_rows(appliance_log: ApplianceLog) -> Iterator[ChangeRow]:
    """Yield each first value, requested change and effective change in `appliance_log`."""
    current_values: dict[str, str] = {}
    for sequence, timestamp, record in appliance_log.events:
        wall_time = appliance_log.clock.to_wall_time(timestamp)
        if isinstance(record, events.ChangeRecord):
            for key, values in record.values.items():
                old, new = map(format_setting_value, values)
                yield ChangeRow(sequence, *wall_time, key, old, new, record.stage, record.origin)
        for key, value in _get_effective_values(record).items():
            new = format_setting_value(value)
            if key not in current_values:
                yield ChangeRow(sequence, *wall_time, key, "", new, "first")
            elif current_values[key] != new:
                yield ChangeRow(sequence, *wall_time, key, current_values[key], new, "in force")
            current_values[key] = new


def build_downtime_rows(appliance_log: ApplianceLog) -> Iterator[DowntimeRow]:
    """Yield the interval between each two consecutive runs in `appliance_log`."""
    clock = appliance_log.clock
    for run, next_run in pairwise(appliance_log.runs):
        start, end = run.last_activity, next_run.started.timestamp
        unplanned_cause = "crash or hang" if start.boot == end.boot else "power off"
        yield DowntimeRow(
            record=next_run.started.sequence,
            start=clock.to_datetime(start),
            end=clock.to_datetime(end),
            clock_trusted=clock.is_trusted(start) and clock.is_trusted(end),
            seconds=clock.get_seconds_between(start, end),
            cause="stopped" if run.stopped_cleanly else unplanned_cause,
        )


def build_idle_fault_rows(
    appliance_log: ApplianceLog, outages: Sequence[DeviceOutage]
) -> Iterator[FaultRow]:
    """Yield the `off` states in `appliance_log` and the `outages` that began between procedures.

    No signal is not a fault between procedures, when the video processor is switched off.
    """
    clock = appliance_log.clock
    boundaries = [e for e in appliance_log.events if e.record.kind in STATE_BOUNDARY_KINDS]
    last_closed = None
    for (sequence, start, record), next_event in zip_longest(boundaries, boundaries[1:]):
        if isinstance(record, events.ProcedureClosedRecord):
            last_closed = start
        if not isinstance(record, events.StateRecord):
            continue
        if record.state != "off" or record.cause == STARTING_CAUSE:
            continue
        # A state that outlasts a procedure is counted from the end of that procedure.
        if last_closed and last_closed.boot == start.boot:
            start = max(start, last_closed)
        seconds = None
        is_same_boot = next_event and next_event.timestamp.boot == start.boot
        if is_same_boot and next_event.record.kind != "started":
            seconds = clock.get_seconds_between(start, next_event.timestamp)
        yield FaultRow(None, sequence, *clock.to_wall_time(start), seconds, "off", record.cause)
    for outage in outages:
        if outage.began_idle:
            sequence, start, _ = outage.event
            wall_time, seconds = clock.to_wall_time(start), outage.idle_duration_s
            yield FaultRow(None, sequence, *wall_time, seconds, outage.state, outage.cause)


def _describe_record(record: events.Record) -> str:
    """Return one line about `record`, or an empty string for a heartbeat."""
    match record:
        case events.StartupRecord():
            return f"version {record.version}, {record.mode}"
        case events.SettingsRecord():
            return f"number {record.number} is in force"
        case events.ModelRecord() | events.IdentityRecord():
            values = _get_effective_values(record)
            return ", ".join(f"{key} {value}" for key, value in values.items() if value)
        case events.VideoModeRecord():
            return f"{record.width}x{record.height} {record.format}"
        case events.StateRecord():
            return f"{record.state}: {record.cause}" if record.cause else record.state
        case events.ToneRecord():
            return record.tone
        case events.ProcedureOpenedRecord() | events.ProcedureClosedRecord():
            return f"procedure {record.procedure}"
        case events.GapRecord():
            return f"{record.frame_blocks} blocks of frames and {record.events} events were lost"
        case events.ExportRecord():
            return f"procedures {', '.join(map(str, record.procedures))} to {record.destination}"
        case events.PruneRecord():
            return f"procedure {record.procedure}: {record.category}, {record.size_bytes} bytes"
        case events.ClockRecord() if record.source in CLOCK_SOURCE_TEXTS:
            reading = EPOCH + timedelta(microseconds=record.wall_us)
            return f"{CLOCK_SOURCE_TEXTS[record.source]}: {reading:%Y-%m-%d %H:%M:%S} UTC"
        case events.ChangeRecord():
            changes = ", ".join(
                f"{key} {format_setting_value(old)} -> {format_setting_value(new)}"
                for key, (old, new) in record.values.items()
            )
            return f"{record.stage} ({record.origin}): {changes}"
        case events.RefusalRecord():
            return f"{record.reason} (count {record.count})"
        case events.NoteRecord():
            return f"{record.topic}: {record.text}"
    return ""


def build_event_rows(appliance_log: ApplianceLog) -> Iterator[EventRow]:
    """Yield a row for each record in `appliance_log`, except heartbeats."""
    for sequence, timestamp, record in appliance_log.events:
        if text := _describe_record(record):
            wall_time = appliance_log.clock.to_wall_time(timestamp)
            yield EventRow(sequence, *wall_time, record.kind, text)
