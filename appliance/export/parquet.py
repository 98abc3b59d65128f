"""The bundles of many appliances as one set of Parquet tables, without duplicate rows."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, fields
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import get_args, get_type_hints

import pyarrow as pa  # type: ignore[import-untyped]
import pyarrow.parquet as pq  # type: ignore[import-untyped]
from pydantic import ValidationError

from appliance.audit.appliance_log import ApplianceLog
from appliance.audit.bundle import BundleIntegrityError
from appliance.audit.bundle_index import BundleReference, select_procedure_source
from appliance.audit.manifest import APPLIANCE_MEMBER, TABLES_MEMBER
from appliance.audit.tables import ROW_TYPES, TABLES_ADAPTER, BundleTables
from appliance.common.errors import format_validation_error
from appliance.journal.block_summary import summarize_frame_block
from appliance.journal.chain import read_links
from appliance.journal.clock import BootTimestamp, WallClock
from appliance.journal.signing import compute_fingerprint
from appliance.records.events import StartupRecord

ROW_GROUP_SIZE = 100_000
# Spark reads neither nanosecond timestamps nor unsigned integers. Other types are strings.
ARROW_TYPES = {
    bool: pa.bool_(),
    int: pa.int64(),
    float: pa.float64(),
    datetime: pa.timestamp("us", "UTC"),
}
SOURCE_COLUMNS = ("box", "fingerprint", "journal")

# ("procedure", its number), or (a table name, a record's sequence number).
_GroupKey = tuple[str, int]


@dataclass(frozen=True)
class ApplianceRow:
    """One journal, as its newest bundle describes it."""

    room: str
    time_zone: str
    version: str
    newest_bundle: datetime
    bundles: int
    earlier_fingerprints: str


@dataclass(frozen=True)
class MarkedFrameRow:
    """One marker on one frame. Only bundles with records have these."""

    procedure: int
    frame: int
    time: datetime | None
    clock_trusted: bool
    track: int
    x1: float
    y1: float
    x2: float
    y2: float
    score: float


PARQUET_ROW_TYPES = {"boxes": ApplianceRow, **ROW_TYPES, "marked_frames": MarkedFrameRow}


def _create_schema(row_type: type) -> pa.Schema:
    columns = [(name, pa.string()) for name in SOURCE_COLUMNS]
    for name, annotation in get_type_hints(row_type).items():
        value_type, *_ = get_args(annotation) or [annotation]  # `int | None` gives `int`.
        columns.append((name, ARROW_TYPES.get(value_type, pa.string())))
    return pa.schema(columns)


def _read_tables(bundle: BundleReference) -> BundleTables:
    bundle.verify_members()
    with bundle.extract_member(TABLES_MEMBER) as path:
        try:
            return TABLES_ADAPTER.validate_json(path.read_bytes())
        except ValidationError as error:
            message = f"{TABLES_MEMBER} is not valid: {format_validation_error(error)}"
            raise BundleIntegrityError(f"{bundle.path}: {message}") from error


def _group_rows(tables: BundleTables) -> dict[_GroupKey, BundleTables]:
    """Split `tables` into the groups of rows that must come from the same bundle."""
    groups: dict[_GroupKey, BundleTables] = {}
    for name in ROW_TYPES:
        for row in getattr(tables, name):
            number = getattr(row, "procedure", None)
            key = (name, row.record) if number is None else ("procedure", number)
            getattr(groups.setdefault(key, BundleTables()), name).append(row)
    return groups


def _count_frames(group: BundleTables) -> int:
    """Return the frame count of the group's procedure, or -1 if it has none."""
    frame_count = group.procedures[0].frames if group.procedures else None
    return -1 if frame_count is None else frame_count


def _merge_tables(bundles: list[BundleReference]) -> BundleTables:
    """Take a procedure's rows from the bundle with most of its frames.

    Otherwise the newest bundle is used, because it can have better clock readings.
    """
    best_groups: dict[_GroupKey, BundleTables] = {}
    for bundle in bundles:
        for key, group in _group_rows(_read_tables(bundle)).items():
            if key not in best_groups or _count_frames(group) > _count_frames(best_groups[key]):
                best_groups[key] = group
    merged = BundleTables()
    for key in sorted(best_groups):
        for name in ROW_TYPES:
            getattr(merged, name).extend(getattr(best_groups[key], name))
    return merged


def _read_marked_frames(number: int, path: Path, clock: WallClock) -> Iterator[MarkedFrameRow]:
    origin_us = 0
    for link in read_links(path):
        entry = link.entry
        if entry.kind == "started" and isinstance(record := entry.record, StartupRecord):
            origin_us = record.get_origin_us(entry.monotonic_us)
        elif entry.kind == "frames":
            for frame in summarize_frame_block(entry.body).marked_frames:
                wall_time = clock.to_wall_time(BootTimestamp(entry.boot, origin_us + frame.time_us))
                for track_id, box, score in frame.markers:
                    yield MarkedFrameRow(number, frame.frame, *wall_time, track_id, *box, score)


def _iter_marked_frames(
    bundles: list[BundleReference], numbers: list[int]
) -> Iterator[MarkedFrameRow]:
    full_bundles = [bundle for bundle in bundles if bundle.manifest.selection.records]
    if not full_bundles:
        return
    with full_bundles[0].extract_member(APPLIANCE_MEMBER) as path:
        clock = ApplianceLog(path).clock
    for number in numbers:
        if bundle := select_procedure_source(full_bundles, number):
            with bundle.extract_procedure(number) as path:
                yield from _read_marked_frames(number, path, clock)


def _write_rows(
    writer: pq.ParquetWriter, row_type: type, source: tuple[str, ...], rows: Iterable[object]
) -> int:
    row_count, iterator = 0, iter(rows)
    while group := list(islice(iterator, ROW_GROUP_SIZE)):
        columns = [[value] * len(group) for value in source]
        columns += ([getattr(row, field.name) for row in group] for field in fields(row_type))
        writer.write_table(pa.table(columns, schema=writer.schema))
        row_count += len(group)
    return row_count


def _build_journal_rows(bundles: list[BundleReference]) -> dict[str, Iterable[object]]:
    manifest, tables = bundles[0].manifest, _merge_tables(bundles)
    appliance_row = ApplianceRow(
        room=manifest.room,
        time_zone=manifest.time_zone,
        version=manifest.version,
        newest_bundle=manifest.created,
        bundles=len(bundles),
        earlier_fingerprints=" ".join(map(compute_fingerprint, manifest.earlier_keys)),
    )
    marked_frames = _iter_marked_frames(bundles, [row.procedure for row in tables.procedures])
    return {"boxes": [appliance_row], **vars(tables), "marked_frames": marked_frames}


def write_parquet_tables(
    journals: Iterable[list[BundleReference]], output_directory: Path
) -> dict[str, int]:
    """Verify and merge `journals` into `output_directory`, and return each table's row count.

    Each journal is a list of its bundles, newest first. One journal is in memory at a time.
    """
    row_counts = dict.fromkeys(PARQUET_ROW_TYPES, 0)
    with ExitStack() as stack:
        writers = {}
        for name, row_type in PARQUET_ROW_TYPES.items():
            path, schema = output_directory / f"{name}.parquet", _create_schema(row_type)
            writers[name] = stack.enter_context(pq.ParquetWriter(path, schema))
        for bundles in journals:
            manifest = bundles[0].manifest
            source = manifest.appliance_name, compute_fingerprint(manifest.key), manifest.journal
            for name, rows in _build_journal_rows(bundles).items():
                row_type = PARQUET_ROW_TYPES[name]
                row_counts[name] += _write_rows(writers[name], row_type, source, rows)
    return row_counts
