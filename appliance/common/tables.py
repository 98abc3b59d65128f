"""Parsing of CSV tables, as spreadsheets and other programs save them."""

import csv
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple, NoReturn

import numpy as np

from appliance.common.arrays import BoolArray, FloatArray, IntArray, StringArray, group_indices
from appliance.common.csv_cells import split_cells
from appliance.common.errors import InputError
from appliance.common.input_limits import MAX_FRAMES, is_utf_8, read_text

HEADER_SEARCH_CHARACTERS = 1 << 16
HEADER_SEARCH_LINES = 50
DELIMITERS = ",;\t"
UNIT_SUFFIX = r"(_(frames?|time|seen|in|no|number|h+|m+|m?s+|secs?|(milli)?seconds?|min|minutes?))*"
# Each canonical column name, and a pattern for the other titles that it may have.
COLUMN_ALIASES = {
    "frame": "frame_(id|index|number|no)",
    "lesion": "(lesion|polyp)(_id|_name|_no|_nr|_number)?|unique_object_id",
    "video": "video_(id|name)|unique_video_name",
    "from": f"((frame|time)_)?(from|start|begin|first){UNIT_SUFFIX}",
    "to": f"((frame|time)_)?(to|end|stop|until|last){UNIT_SUFFIX}",
    "score": "conf(idence)?",
    "x1": "x_?min",
    "y1": "y_?min",
    "x2": "x_?max",
    "y2": "y_?max",
}
ALIAS_PATTERN = re.compile(
    "|".join(f"(?P<{column}>{pattern})" for column, pattern in COLUMN_ALIASES.items())
)
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods", ".numbers")
FILE_NAME_COLUMN = re.compile("video|file|path|truth|mask|head_?2|second_head")
ESCAPED_INVALID_BYTE = re.compile(r"\\x[89a-f][0-9a-f]")  # as `read_text` represents it


class TableHeader(NamedTuple):
    """The header row of a table. `line_index` counts from 0, and is -1 if the file has none."""

    line_index: int
    delimiter: str
    titles: list[str]


@dataclass(frozen=True, eq=False)
class InputTable:
    """The non-blank rows of a CSV file, stored by column.

    Attributes:
        path: The file, for error messages.
        titles: The title in the file, by normalized column name.
        columns: The cells, by normalized column name.
        row_numbers: The number that a spreadsheet displays for each row.
    """

    path: Path
    titles: dict[str, str]
    columns: dict[str, StringArray]
    row_numbers: IntArray

    def __len__(self) -> int:
        return len(self.row_numbers)

    def select_rows(self, rows: BoolArray | IntArray) -> "InputTable":
        """Return a table of `rows`, which is a mask or an array of indices."""
        columns = {column: cells[rows] for column, cells in self.columns.items()}
        return replace(self, columns=columns, row_numbers=self.row_numbers[rows])

    def split_by_video(self) -> Iterator[tuple[str, "InputTable"]]:
        """Yield each name in the `video` column with its rows.

        A table without that column, or without rows, is yielded whole under an empty name.
        """
        if "video" not in self.columns or not len(self):
            yield "", self
            return
        video_names = self.get_strings("video")
        self.reject_rows(video_names == "", "video", "is empty")
        for video_name, rows in group_indices(video_names).items():
            yield video_name, self.select_rows(rows)

    def get_strings(self, column: str) -> StringArray:
        """Return the stripped cells of `column`, or empty strings if it is absent."""
        if column not in self.columns:
            return np.full(len(self), "", object)
        return np.fromiter(map(str.strip, self.columns[column]), object, len(self))

    def parse_numbers(self, column: str) -> FloatArray:
        """Return `column` as numbers, with NaN for empty cells or for an absent column.

        Any other cell that is not a finite number raises `InputError`.
        """
        values = np.full(len(self), np.nan)
        if column in self.columns:
            cells = self.columns[column]
            is_filled = cells.astype(bool)
            values[is_filled] = _convert_to_floats(cells[is_filled])
            self.reject_rows(is_filled & ~np.isfinite(values), column, "is not a number")
        return values

    def parse_frame_numbers(self, column: str) -> IntArray:
        """Return `column` as integers from 0 to `MAX_FRAMES`, or raise `InputError`."""
        values = self.parse_numbers(column)
        is_invalid = (values != np.rint(values)) | (values < 0)
        self.reject_rows(is_invalid, column, "is not a frame number")
        self.reject_rows(values > MAX_FRAMES, column, f"is over the limit of {MAX_FRAMES:,} frames")
        return values.astype(np.int64)

    def reject_rows(self, is_invalid: BoolArray, column: str, reason: str) -> None:
        """Call `reject_row` with `column` and `reason` if `is_invalid` is true for any row."""
        if is_invalid.any():
            self.reject_row(int(is_invalid.argmax()), column, reason)

    def reject_row(self, row_index: int, column: str, reason: str) -> NoReturn:
        """Raise `InputError` with the cell at `row_index` in `column`, followed by `reason`."""
        cell = f"{self.titles[column]} {self.columns[column][row_index][:40]!r}"
        raise InputError(f"{self.path}, row {self.row_numbers[row_index]}: {cell} {reason}")


def parse_number(cell: str) -> float:
    """Return the value of `cell`, which may have a decimal comma, or NaN if it is not a number."""
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        return np.nan


def _convert_to_floats(cells: StringArray) -> FloatArray:
    for dtype in (np.int64, np.float64):  # integers parse three times as fast as floats
        with suppress(ValueError, OverflowError):
            return cells.astype(dtype).astype(float)
    return np.array([parse_number(cell) for cell in cells])


@lru_cache
def normalize_column_name(title: str) -> str:
    """Return the canonical name for the column `title`, or else `title` in snake case."""
    snake_case = "_".join(re.findall(r"[^\W_]+", title.casefold()))
    alias_match = ALIAS_PATTERN.fullmatch(snake_case)
    return str(alias_match.lastgroup) if alias_match else snake_case


def find_header(path: Path, *required_columns: str) -> TableHeader | None:
    """Return the first line of `path` that has all `required_columns`, or None.

    Lines above the header, such as a title, are ignored.
    """
    text = read_text(path, HEADER_SEARCH_CHARACTERS).replace("\0", "?")
    for line_index, line in enumerate(text.split("\n", HEADER_SEARCH_LINES)[:HEADER_SEARCH_LINES]):
        for delimiter in DELIMITERS:
            if delimiter not in line:
                continue
            titles = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
            if set(required_columns) <= set(map(normalize_column_name, titles)):
                return TableHeader(line_index, delimiter, [title.strip() for title in titles])
    return None


def reject_workbook(path: Path) -> None:
    """Raise `InputError` if `path` has the suffix of a spreadsheet workbook."""
    if path.suffix.lower() in WORKBOOK_SUFFIXES:
        raise InputError(f"{path} is a workbook; save it as CSV UTF-8")


def read_table(path: Path, *required_columns: str) -> InputTable:
    """Return the table in `path`, or raise `InputError` if it lacks any of `required_columns`."""
    reject_workbook(path)
    header = find_header(path, *required_columns)
    if header is None:
        raise InputError(f"{path} has no header row with the columns {', '.join(required_columns)}")
    return read_table_body(path, header)


def read_table_body(path: Path, header: TableHeader) -> InputTable:
    """Return the non-blank rows of `path` that follow `header`."""
    text = (read_text(path).rstrip("\n") + "\n").split("\n", header.line_index + 1)[-1]
    first_row_number = header.line_index + 2
    cells = split_cells(text, header.delimiter, len(header.titles), path, first_row_number)
    # Nearly every row has a first cell, so the other columns are tested only where it is empty.
    has_content = cells[:, 0].astype(bool)
    if not has_content.all():
        has_content[~has_content] = cells[~has_content].astype(bool).any(axis=1)
        cells = cells[has_content]
    titles: dict[str, str] = {}
    columns: dict[str, StringArray] = {}
    for column_index, title in enumerate(header.titles):
        column = normalize_column_name(title)
        if column in titles:
            raise InputError(
                f"{path} has two columns for {column}: {titles[column]!r} and {title!r}"
            )
        if column:
            titles[column] = title
            columns[column] = cells[:, column_index]
    table = InputTable(path, titles, columns, first_row_number + np.flatnonzero(has_content))
    if "\\x" in text and not is_utf_8(path):
        _reject_undecodable_file_names(table)
    return table


def _reject_undecodable_file_names(table: InputTable) -> None:
    reason = "is not a valid UTF-8 file name; save as CSV UTF-8"
    for column, cells in table.columns.items():
        if FILE_NAME_COLUMN.fullmatch(column):
            is_undecodable = np.array([bool(ESCAPED_INVALID_BYTE.search(cell)) for cell in cells])
            table.reject_rows(is_undecodable, column, reason)
