"""Parsing of the table of grades that human readers gave to videos."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from pathlib import Path
from typing import NamedTuple

from appliance.cleansing.input_tables import is_missing_grade, parse_grade, read_input_table
from appliance.cleansing.profile import METHODS, Method
from appliance.cleansing.segments import VideoSegment, parse_segment_row
from appliance.common.errors import InputError
from appliance.common.names import normalize_name
from appliance.common.tables import InputTable, find_header, normalize_column_name

MAX_READERS = 100
VIDEO_COLUMNS = ("video", "file", "path")
SECOND_HEAD_COLUMN = re.compile(r"head_?2|second_head")
METADATA_COLUMN = re.compile(
    r"from|to|segment|id|no|nr|number|patient(_id)?|age|sex|date|mean|average|median|sd"
    r"|notes?|comments?"
)
READER_COLUMN = re.compile(
    r"(?:^|_)(?:reader|rater|grader|observer|reviewer|expert|endoscopist|doctor|dr|prof|r(?=\d))"
    r"(?:$|_|\d)"
)
# Clinical variables whose values can also be 0 to 3.
CLINICAL_COLUMN = re.compile(
    r"(?:^|_)(?:asa|polyps?|adenomas?|lesions?|findings?|bleeding|sedation|indication|gender"
    r"|smoker|smoking|diabetes|group|arm|site|cent(?:er|re)|visit|dose|count|years|experience"
    r"|consensus|total|mean|average|median|notes?|comments?)(?:$|_)"
)
NON_VIDEO_SUFFIXES = (".csv", ".txt", ".json", ".xml")

GradeColumn = list[int | None]  # One entry per case. None means no grade.


@dataclass(frozen=True)
class ReaderCase:
    """A `segment` of a video. `head_names` has one file name, or two for a capsule."""

    head_names: tuple[str, ...]
    segment: VideoSegment

    @property
    def name(self) -> str:
        """The first file name, followed by the segment name if there is one."""
        if self.segment.name:
            return f"{self.head_names[0]}: {self.segment.name}"
        return self.head_names[0]


@dataclass(frozen=True)
class ReaderGrades:
    """The grades of `cases`. `by_method` is empty unless the table has the methods' grades too."""

    cases: list[ReaderCase]
    by_reader: dict[str, GradeColumn]
    by_method: dict[Method, GradeColumn]
    warnings: list[str]


class _ParsedColumns(NamedTuple):
    cases: list[ReaderCase]
    grades_by_title: dict[str, GradeColumn]
    warnings: list[str]


def _parse_grade_column(table: InputTable, column: str) -> GradeColumn:
    grades = []
    for row_index, text in enumerate(table.get_strings(column)):
        grade = parse_grade(text)
        if grade is None and not is_missing_grade(text):
            reason = "is not 0 to 3 or a grade name"
            if column != "grade":
                reason += "; if this column is not a reader, select the readers with --reader"
            table.reject_row(row_index, column, reason)
        grades.append(grade)
    return grades


def _parse_cases(table: InputTable, video_column: str) -> list[ReaderCase]:
    table.reject_rows(table.get_strings(video_column) == "", video_column, "is empty")
    head_columns = [video_column, *filter(SECOND_HEAD_COLUMN.fullmatch, table.columns)][:2]
    rows = zip(*map(table.get_strings, head_columns), strict=True)
    return [
        ReaderCase(tuple(name for name in head_names if name), parse_segment_row(table, row_index))
        for row_index, head_names in enumerate(rows)
    ]


def _validate_reader_count(table: InputTable, reader_count: int) -> None:
    if reader_count > MAX_READERS:
        raise InputError(f"{table.path} has {reader_count} readers; the limit is {MAX_READERS}")


def _parse_long_format(table: InputTable, video_column: str) -> _ParsedColumns:
    """Parse a table with one row per grade. Reader names are case-insensitive."""
    reader_names = table.get_strings("reader")
    table.reject_rows(reader_names == "", "reader", "is empty")
    cases = _parse_cases(table, video_column)
    grades = _parse_grade_column(table, "grade")
    titles: dict[str, str] = {}
    grade_by_key: dict[tuple[str, ReaderCase], int | None] = {}
    for row_index, case in enumerate(cases):
        title = titles.setdefault(reader_names[row_index].casefold(), reader_names[row_index])
        if (title, case) in grade_by_key:
            table.reject_row(row_index, "reader", f"has already graded {case.name}")
        grade_by_key[title, case] = grades[row_index]
    _validate_reader_count(table, len(titles))
    unique_cases = list(dict.fromkeys(cases))
    grades_by_title = {
        title: [grade_by_key.get((title, case)) for case in unique_cases]
        for title in titles.values()
    }
    return _ParsedColumns(unique_cases, grades_by_title, [])


def _is_metadata_column(column: str) -> bool:
    return bool(METADATA_COLUMN.fullmatch(column) or SECOND_HEAD_COLUMN.fullmatch(column))


def _parse_wide_format(
    table: InputTable, video_column: str, selected_columns: Sequence[str]
) -> _ParsedColumns:
    """Parse a table with one column per reader."""
    cases = _parse_cases(table, video_column)
    previous_cases = set()
    for row_index, case in enumerate(cases):
        if case in previous_cases:
            table.reject_row(row_index, video_column, "is listed twice")
        previous_cases.add(case)
    grades_by_title = {}
    warnings = []
    graded_columns = [
        column
        for column in table.columns
        if column not in (video_column, *METHODS)
        and not _is_metadata_column(column)
        and any(parse_grade(text) is not None for text in table.get_strings(column))
    ]
    candidates = [column for column in graded_columns if not CLINICAL_COLUMN.search(column)]
    reader_columns = list(filter(READER_COLUMN.search, candidates)) or candidates
    for column, title in table.titles.items():
        if column not in METHODS and column not in selected_columns:
            if selected_columns or column == video_column or _is_metadata_column(column):
                continue
            if column not in graded_columns:
                warnings.append(f"The column {title!r} contains no grades, and is ignored.")
                continue
            if column not in reader_columns:
                warnings.append(
                    f"The column {title!r} is not titled as a reader, and is ignored. To include"
                    " it, select the readers with --reader."
                )
                continue
        grades_by_title[title] = _parse_grade_column(table, column)
    _validate_reader_count(table, len(grades_by_title))
    return _ParsedColumns(cases, grades_by_title, warnings)


def read_reader_grades(path: Path, selected_readers: Sequence[str]) -> ReaderGrades:
    """Return the grades in the CSV file `path`, without the cases that no reader graded.

    Only `selected_readers` are included, or all readers if it is empty.
    """
    video_column = next((name for name in VIDEO_COLUMNS if find_header(path, name)), "video")
    table = read_input_table(path, video_column)
    selected_columns = [normalize_column_name(name) for name in selected_readers]
    if "reader" in table.columns and "grade" in table.columns:
        cases, grades_by_title, warnings = _parse_long_format(table, video_column)
    else:
        cases, grades_by_title, warnings = _parse_wide_format(table, video_column, selected_columns)

    titles = {normalize_column_name(title): title for title in grades_by_title}
    for name in selected_readers:
        if normalize_column_name(name) not in titles:
            raise InputError(f"{path} has no reader {name!r}")
    by_method = {
        method: grades_by_title.pop(titles[method]) for method in METHODS if method in titles
    }
    by_reader = {
        title: grades
        for title, grades in grades_by_title.items()
        if not selected_columns or normalize_column_name(title) in selected_columns
    }

    rows = zip(*by_reader.values(), strict=True)
    is_graded = [any(grade is not None for grade in row) for row in rows]
    if not any(is_graded):
        raise InputError(f"{path} has no reader grades: each reader needs a column of 0 to 3")
    for case, has_grade in zip(cases, is_graded, strict=True):
        if not has_grade:
            warnings.append(f"No reader graded {case.name!r}, so it is excluded.")
    return ReaderGrades(
        list(compress(cases, is_graded)),
        {reader: list(compress(grades, is_graded)) for reader, grades in by_reader.items()},
        {method: list(compress(grades, is_graded)) for method, grades in by_method.items()},
        warnings,
    )


def find_video_path(name: str, video_directory: Path) -> Path:
    """Return the path in `video_directory` that matches `name`, whose extension is optional."""
    path = video_directory / name.replace("\\", "/")
    if path.exists():
        return path
    siblings = sorted(path.parent.iterdir()) if path.parent.is_dir() else []
    matches = [
        sibling
        for sibling in siblings
        if normalize_name(path.name) in (normalize_name(sibling.stem), normalize_name(sibling.name))
        and sibling.suffix.lower() not in NON_VIDEO_SUFFIXES
    ]
    if len(matches) > 1:
        raise InputError(f"{name!r} matches {matches[0]} and {matches[1]}; add its file extension")
    if not matches:
        raise InputError(f"{name!r} is not in {video_directory}; set the directory with --videos")
    return matches[0]
