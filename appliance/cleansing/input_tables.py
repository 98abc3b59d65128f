"""Parsing that the CSV inputs of the cleansing commands have in common."""

import re
from pathlib import Path

from appliance.cleansing.profile import GRADE_NAMES
from appliance.common.errors import InputError
from appliance.common.tables import InputTable, parse_number, read_table

MAX_ROWS = 5_000
MISSING_GRADE_TEXTS = (
    "",
    "-",
    "?",
    "na",
    "n/a",
    "#n/a",
    "nan",
    "null",
    "none",
    "not judged",
    "not graded",
)
GRADE_BY_TOKEN = {
    token: grade for grade, name in enumerate(GRADE_NAMES) for token in (name, str(grade))
}


def parse_grade(text: str) -> int | None:
    """Return the grade in `text`: a number, a name, or both, as in "2 (fair)". Otherwise None."""
    value = parse_number(text)
    if value in range(len(GRADE_NAMES)):
        return int(value)
    tokens = re.split(r"[\s():=]+", text.casefold())
    grades = {GRADE_BY_TOKEN.get(token) for token in tokens if token}
    return grades.pop() if len(grades) == 1 else None


def is_missing_grade(text: str) -> bool:
    """Return whether the cell `text` states that there is no grade."""
    return text.casefold() in MISSING_GRADE_TEXTS


def read_input_table(path: Path, *required_columns: str) -> InputTable:
    """Return the table at `path`, which must have `required_columns` and 1 to `MAX_ROWS` rows."""
    table = read_table(path, *required_columns)
    if not len(table):
        raise InputError(f"{path} has no rows below its header")
    if len(table) > MAX_ROWS:
        raise InputError(f"{path} has {len(table):,} rows; the limit is {MAX_ROWS:,}")
    return table


def resolve_image_path(
    table: InputTable, row_index: int, column: str, image_directory: Path
) -> Path:
    """Return the file in `image_directory` that `table` names at `row_index` and `column`."""
    path = image_directory / str(table.columns[column][row_index]).strip().replace("\\", "/")
    if not path.is_file():
        reason = f"is not a file in {image_directory}; set the directory with --images"
        table.reject_row(row_index, column, reason)
    return path


def get_scene_name(table: InputTable, row_index: int) -> str:
    """Return the `scene` cell of `table` at `row_index`, or the `file` cell if there is none."""
    scene = table.columns["scene"][row_index].strip() if "scene" in table.columns else ""
    return str(scene or table.columns["file"][row_index].strip())
