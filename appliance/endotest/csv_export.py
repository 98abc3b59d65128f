"""Export of the score results as CSV files, with a column for each nested JSON key."""

import csv
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from appliance.common.output_files import OutputFormat, check_output_path, stage_output
from appliance.common.spreadsheet import escape_formula
from appliance.endotest.results import ScoreResults, SystemComparison, SystemResult

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

CsvRow = dict[str, object]
# These keys become rows, other files or the `system` column.
EXCLUDED_KEYS = ("sets", "by", "per_video", "per_lesion", "name")
TABLE_NAMES = ("per_system", "per_group", "per_video", "per_lesion", "per_pair")
# A table without rows has an empty header.
TABLE_FORMAT = OutputFormat("score", rb"^\xef\xbb\xbf(system,kind,|a,b,alike,|\r\n\Z)")


def check_csv_directory(output_directory: Path) -> None:
    """Raise `InputError` if a table would overwrite another file in `output_directory`."""
    for name in TABLE_NAMES:
        check_output_path(output_directory / f"{name}.csv", TABLE_FORMAT)


def write_csv_tables(output_directory: Path, results: ScoreResults) -> None:
    """Write `results` to `output_directory`, as one CSV file for each of `TABLE_NAMES`."""
    tables: dict[str, list[CsvRow]] = {name: [] for name in TABLE_NAMES}
    for system in results.systems:
        system_key = {"system": system.name, "kind": system.kind}
        tables["per_system"] += _build_set_rows(system_key, system)
        tables["per_group"] += _build_group_rows(system_key, system)
        tables["per_video"] += [_build_row(system_key, video) for video in system.per_video]
        tables["per_lesion"] += [_build_row(system_key, lesion) for lesion in system.per_lesion]
    for comparison in results.comparisons:
        pair_key = {"a": comparison.a, "b": comparison.b, "alike": comparison.alike}
        tables["per_pair"] += _build_set_rows(pair_key, comparison)
        tables["per_pair"] += _build_group_rows(pair_key, comparison)
    for name, rows in tables.items():
        _write_rows(output_directory / f"{name}.csv", rows)


def _build_set_rows(
    key_cells: Mapping[str, object], result: SystemResult | SystemComparison
) -> Iterator[CsvRow]:
    yield _build_row({**key_cells, "set": "all"}, result)
    for set_name, metrics in result.sets.items():
        yield _build_row({**key_cells, "set": set_name}, metrics)


def _build_group_rows(
    key_cells: Mapping[str, object], result: SystemResult | SystemComparison
) -> Iterator[CsvRow]:
    for column, groups in result.by.items():
        for value, metrics in groups.items():
            yield _build_row({**key_cells, "column": column, "value": value}, metrics)


def _build_row(key_cells: Mapping[str, object], metrics: "DataclassInstance") -> CsvRow:
    return dict(_flatten_value({**key_cells, **asdict(metrics)}))


def _flatten_value(value: object, column: str = "") -> Iterator[tuple[str, object]]:
    """Yield the dotted column name and the cell of each scalar in `value`."""
    if isinstance(value, dict):
        for key, item in value.items():
            if key not in EXCLUDED_KEYS:
                yield from _flatten_value(item, f"{column}.{key}" if column else key)
    elif column.startswith("intervals_95"):
        low, high = value if isinstance(value, tuple) else (None, None)
        yield f"{column}.low", low
        yield f"{column}.high", high
    elif isinstance(value, list):
        # The first key of each item is a duration, as in `false_alerts.at_least_0.5s.count`.
        for item in value:
            (duration_key, duration_s), *other_items = item.items()
            item_column = f"{column}.{duration_key.removesuffix('_s')}_{duration_s:g}s"
            yield from _flatten_value(dict(other_items), item_column)
    else:
        yield column, escape_formula(value) if isinstance(value, str) else value


def _write_rows(path: Path, rows: list[CsvRow]) -> None:
    columns = list(dict.fromkeys(column for row in rows for column in row))
    # Without a byte-order mark, Excel misreads names that are not ASCII.
    with (
        stage_output(path, TABLE_FORMAT) as staged_path,
        staged_path.open("w", newline="", encoding="utf-8-sig", errors="backslashreplace") as file,
    ):
        writer = csv.DictWriter(file, columns)
        writer.writeheader()
        writer.writerows(rows)
