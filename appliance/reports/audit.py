"""The summary page of a bundle."""

from functools import partial

from appliance.audit.appliance_rows import CLOCK_SOURCE_TEXTS
from appliance.audit.delays import PooledDelays
from appliance.audit.manifest import BundleManifest, get_report_member
from appliance.audit.outages import OUTAGE_STATES
from appliance.audit.tables import BundleTables, EventRow, format_local_time
from appliance.common.formatting import format_duration, format_percent_floor
from appliance.common.time_zones import get_time_zone
from appliance.journal.signing import compute_fingerprint
from appliance.records import notes
from appliance.reports.templates import render_template

MAX_LISTED_FAULTS = 200
LISTED_EVENT_KINDS = ("refused", "pruned", "exported", "gap")
LISTED_NOTE_TOPICS = (
    notes.USER_NOTE_TOPIC,
    notes.COMMAND_TOPIC,
    notes.JOURNAL_TOPIC,
    notes.PASSPHRASE_TOPIC,
    notes.USB_DRIVE_TOPIC,
    notes.MODEL_TOPIC,
    notes.CONTROL_TOPIC,
)
SUMMED_COLUMNS = (
    "seconds",
    "detecting_seconds",
    "no_signal_seconds",
    "markers",
    "alerts",
    "polyp_tones",
    "records_lost",
)


def _format_length(seconds: float | None) -> str:
    if seconds is None:
        return "unknown"
    return format_duration(seconds, decimals=2 if seconds < 10 else 0)


def _is_listed(event: EventRow) -> bool:
    if event.kind == "clock":
        return not event.text.startswith(CLOCK_SOURCE_TEXTS["laptop"])
    if event.kind == "note":
        return event.text.partition(":")[0] in LISTED_NOTE_TOPICS
    return event.kind in LISTED_EVENT_KINDS


def _sum_outage_seconds(tables: BundleTables) -> dict[str, float]:
    """Return the procedure time without a display, and that without sound."""
    totals_s = dict.fromkeys(OUTAGE_STATES.values(), 0.0)
    for row in tables.faults:
        if row.procedure and row.state in totals_s:
            totals_s[row.state] += row.seconds or 0
    return totals_s


def render_summary_page(
    manifest: BundleManifest, tables: BundleTables, delays: PooledDelays
) -> str:
    """Return the HTML summary of the bundle with `manifest`, `tables` and pooled `delays`."""
    totals = {
        column: sum(getattr(row, column) or 0 for row in tables.procedures)
        for column in SUMMED_COLUMNS
    }
    effective_changes = (row for row in tables.changes if row.stage in ("first", "in force"))
    return render_template(
        "audit.html",
        manifest=manifest,
        fingerprint=compute_fingerprint(manifest.key),
        tables=tables,
        totals=totals,
        outage_seconds=_sum_outage_seconds(tables),
        delays=delays,
        listed_events=list(filter(_is_listed, tables.events)),
        current_values={row.what: row.new for row in effective_changes},
        max_listed_faults=MAX_LISTED_FAULTS,
        get_report_member=get_report_member,
        format_time=partial(format_local_time, time_zone=get_time_zone(manifest.time_zone)),
        format_length=_format_length,
        format_percent=partial(format_percent_floor, decimals=1),
    )
