"""The tables of a bundle. Field names are the documented CSV, JSON and Parquet columns."""

import csv
import io
from dataclasses import dataclass, field, fields
from datetime import datetime, tzinfo
from typing import Literal, get_args, get_type_hints

from pydantic import TypeAdapter

from appliance.common.spreadsheet import escape_formula

ProcedureStatus = Literal["closed", "open", "damaged", "pruned", "missing"]


@dataclass(frozen=True)
class ProcedureRow:
    """One procedure. The measurements are None if its file was not read."""

    procedure: int
    room: str
    start: datetime | None
    end: datetime | None
    clock_trusted: bool
    status: ProcedureStatus
    exported: bool
    seconds: float | None = None
    detecting_seconds: float | None = None
    detecting_share: float | None = None
    no_signal_seconds: float | None = None
    frames: int | None = None
    analysed: int | None = None
    markers: int | None = None
    alerts: int | None = None
    polyp_tones: int | None = None
    fault_tones: int | None = None
    records_lost: int | None = None
    video_delay_median_ms: float | None = None
    video_delay_p99_ms: float | None = None
    video_delay_worst_ms: float | None = None
    result_delay_median_ms: float | None = None
    result_delay_p99_ms: float | None = None
    result_delay_worst_ms: float | None = None
    version: str = ""
    model: str = ""


@dataclass(frozen=True)
class MarkerRow:
    """One marker, from its first frame to its last."""

    procedure: int
    track: int
    first_frame: int
    start: datetime | None
    clock_trusted: bool
    seconds: float
    best_score: float
    alert: bool


@dataclass(frozen=True)
class FaultRow:
    """An interval with slow detection or none, or without a display or sound.

    It has a `procedure` number or, between procedures, the sequence number of its `record`.
    """

    procedure: int | None
    record: int | None
    start: datetime | None
    clock_trusted: bool
    seconds: float | None
    state: str
    cause: str


@dataclass(frozen=True)
class DowntimeRow:
    """The interval between two runs of the daemon. `record` is that of the second startup."""

    record: int
    start: datetime | None
    end: datetime | None
    clock_trusted: bool
    seconds: float | None
    cause: str


@dataclass(frozen=True)
class ChangeRow:
    """A change of the setting or property `what`, which `by` requested."""

    record: int
    time: datetime | None
    clock_trusted: bool
    what: str
    old: str
    new: str
    stage: Literal["first", "in force", "saved", "rolled back"]
    by: str = ""


@dataclass(frozen=True)
class EventRow:
    """One record of the appliance file, as text."""

    record: int
    time: datetime | None
    clock_trusted: bool
    kind: str
    text: str


@dataclass
class BundleTables:
    """All tables of one bundle, as stored in `tables.json`."""

    procedures: list[ProcedureRow] = field(default_factory=list)
    markers: list[MarkerRow] = field(default_factory=list)
    faults: list[FaultRow] = field(default_factory=list)
    downtime: list[DowntimeRow] = field(default_factory=list)
    changes: list[ChangeRow] = field(default_factory=list)
    events: list[EventRow] = field(default_factory=list)


TABLES_ADAPTER = TypeAdapter(BundleTables)
ROW_TYPES: dict[str, type] = {
    name: get_args(annotation)[0] for name, annotation in get_type_hints(BundleTables).items()
}


def format_local_time(time: datetime | None, time_zone: tzinfo) -> str:
    """Return `time` in `time_zone`, with no offset: a spreadsheet would read that as text."""
    return f"{time.astimezone(time_zone):%Y-%m-%d %H:%M:%S}" if time else ""


def _format_cell(value: object, time_zone: tzinfo) -> object:
    if isinstance(value, datetime):
        return format_local_time(value, time_zone)
    if isinstance(value, bool):
        return str(value).upper()
    return escape_formula(value) if isinstance(value, str) else value


def encode_csv(tables: BundleTables, name: str, appliance_name: str, time_zone: tzinfo) -> bytes:
    """Return table `name` of `tables` as CSV, with columns for `appliance_name` and `time_zone`."""
    columns = [column.name for column in fields(ROW_TYPES[name])]
    buffer = io.StringIO()
    writer = csv.writer(buffer)
    writer.writerow(["box", *columns, "time_zone"])
    for row in getattr(tables, name):
        cells = (appliance_name, *(getattr(row, column) for column in columns), str(time_zone))
        writer.writerow([_format_cell(cell, time_zone) for cell in cells])
    # Without the byte order mark, Excel misreads accented letters.
    return buffer.getvalue().encode("utf-8-sig")
