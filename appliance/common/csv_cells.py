"""Splitting of CSV text into a two-dimensional array of cells."""

import csv
import io
from pathlib import Path

import numpy as np

from appliance.common.arrays import StringArray
from appliance.common.errors import InputError
from appliance.common.input_limits import MAX_CELLS


def split_cells(
    text: str, delimiter: str, column_count: int, path: Path, first_row_number: int
) -> StringArray:
    """Return the cells of `text` as an array with `column_count` columns.

    Args:
        text: The rows below the header, ending in a newline.
        delimiter: The character between cells.
        column_count: The header's width. Shorter rows are padded with empty cells.
        path: The file, for error messages.
        first_row_number: The spreadsheet row number of the first row, for error messages.
    """
    if max(text.count("\n") * column_count, text.count(delimiter)) > MAX_CELLS:
        raise InputError(f"{path} is over the limit of {MAX_CELLS:,} cells")
    cells = _split_unquoted(text, delimiter, column_count)
    if cells is None:
        cells = _parse_csv(text, delimiter, column_count, path, first_row_number)
    return cells


def _split_unquoted(text: str, delimiter: str, column_count: int) -> StringArray | None:
    """Fast path for generated files. Return None if `text` has quotes, spaces or uneven rows."""
    if any(character in text for character in '" \xa0'):
        return None
    # Each newline becomes a cell of its own, which must be in the last column of every row.
    cells = text.replace("\n", f"{delimiter}\n{delimiter}").split(delimiter)
    row_count, stride = text.count("\n"), column_count + 1
    if len(cells) != row_count * stride + 1 or cells[column_count::stride].count("\n") != row_count:
        return None
    return np.fromiter(cells, object, len(cells) - 1).reshape(row_count, stride)[:, :column_count]


def _parse_csv(
    text: str, delimiter: str, column_count: int, path: Path, first_row_number: int
) -> StringArray:
    cells: list[str] = []
    try:
        for row in csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True):
            if len(row) != column_count:
                if "".join(row[column_count:]).strip():
                    raise csv.Error("more cells than the header has; is a decimal comma unquoted?")
                row = (row + [""] * column_count)[:column_count]
            cells += row
    except csv.Error as error:
        row_number = first_row_number + len(cells) // column_count
        raise InputError(f"{path}, row {row_number}: {error}") from error
    # An unclosed quotation mark puts the rest of the file into a cell of the last row.
    if any(cell.count("\n") > 1 and cell.endswith("\n") for cell in cells[-column_count:]):
        row_number = first_row_number + len(cells) // column_count - 1
        raise InputError(f"{path}, row {row_number}: a quotation mark is not closed")
    return np.fromiter(map(str.strip, cells), object, len(cells)).reshape(-1, column_count)
