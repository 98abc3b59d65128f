"""Ground truth as a table with the columns lesion, from and to, in frames or in times."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from appliance.common.arrays import FloatArray
from appliance.common.errors import InputError
from appliance.common.input_limits import MAX_FRAMES
from appliance.common.tables import InputTable, find_header, parse_number, read_table
from appliance.common.time_parsing import SPREADSHEET_TIME_HINT
from appliance.endotest.annotations import Annotations, AnnotationsByVideo, LesionInterval
from appliance.endotest.formats.base import ReadOptions, is_table

BOUND_COLUMNS = ("from", "to")
REQUIRED_COLUMNS = ("lesion", *BOUND_COLUMNS)
# A unit is its length in milliseconds, or `FRAME_UNIT`.
FRAME_UNIT = 0
SECOND_UNIT = 1000
UNITS = {
    **dict.fromkeys(("frame", "frames"), FRAME_UNIT),
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds", "time"), SECOND_UNIT),
    **dict.fromkeys(("ms", "milliseconds"), 1),
    **dict.fromkeys(("min", "minute", "minutes"), 60_000),
}
CLOCK_TIME = re.compile(r"(?:(\d+):)?(\d+):([0-5]?\d(?:[.,]\d+)?)")
QUANTITY = re.compile(r"(\d+(?:[.,]\d+)?(?:e[+-]?\d+)?)\s*([a-z]*)")
WHOLE_MINUTE = re.compile(r"\d+:\d+:00")
# 12.0 may be a frame, 1.200 may be twelve hundred, and 1.25 may be one minute and 25 seconds.
AMBIGUOUS_NUMBER = re.compile(r"\d+([.,](0+|\d{3}|[0-5]\d))?")
ROUNDING_TOLERANCE_MS = 0.5


def matches_path(path: Path) -> bool:
    """Return whether `path` is a table with `REQUIRED_COLUMNS`."""
    return is_table(path) and find_header(path, *REQUIRED_COLUMNS) is not None


def read_annotations(path: Path, options: ReadOptions) -> AnnotationsByVideo:
    """Return the videos in `path`, with `intervals` but no rows. `options.is_truth` must be set."""
    if not options.is_truth:
        raise InputError(f"{path} contains lesion intervals, not markers; pass it as --truth")
    table = read_table(path, *REQUIRED_COLUMNS)
    bound_cells = [cell for column in BOUND_COLUMNS for cell in table.get_strings(column) if cell]
    warnings: list[str] = []
    default_unit = _infer_unit(table, bound_cells, warnings)
    if not len(table):
        warnings.append(f"{path} lists no lesion, so every marker is a false positive.")
    elif bound_cells and all(WHOLE_MINUTE.fullmatch(cell) for cell in bound_cells):
        warnings.append(f"{path}: every time is a whole minute{SPREADSHEET_TIME_HINT}.")
    return {
        video_name: Annotations.from_rows(
            path, [], intervals=_parse_intervals(rows, default_unit), warnings=tuple(warnings)
        )
        for video_name, rows in table.split_by_video()
    }


def _parse_intervals(table: InputTable, default_unit: int | None) -> tuple[LesionInterval, ...]:
    intervals = []
    for row_index, cells in enumerate(zip(*map(table.get_strings, REQUIRED_COLUMNS), strict=True)):
        if not any(cells):  # a video that is listed with no lesion
            continue
        lesion = cells[0]
        if not lesion:
            table.reject_row(row_index, "lesion", "is empty")
        if lesion.lower() in ("total", "sum"):
            table.reject_row(row_index, "lesion", "is not a lesion; delete that row")
        first, first_in_ms = _parse_bound(table, row_index, "from", default_unit)
        last, last_in_ms = _parse_bound(table, row_index, "to", default_unit)
        if first_in_ms != last_in_ms:
            table.reject_row(row_index, "to", "is not in the unit of the interval's start")
        if last < first:
            table.reject_row(row_index, "to", "is before the interval's start")
        row_number = int(table.row_numbers[row_index])
        intervals.append(LesionInterval(lesion, first, last, first_in_ms, row_number))
    return tuple(intervals)


def _infer_unit(table: InputTable, bound_cells: list[str], warnings: list[str]) -> int | None:
    """Return the unit of cells that have none, or None if it is ambiguous."""
    title_tokens = set(re.findall("[a-z]+", f"{table.titles['to']} {table.titles['from']}".lower()))
    title_units = {UNITS[token] for token in title_tokens - {"time"} if token in UNITS}
    if len(title_units) > 1 or {"m", "mm"} & title_tokens:  # in "min.sec", 1.05 is not a decimal
        return None
    if title_units:
        return title_units.pop()
    if "time" in title_tokens:
        return SECOND_UNIT
    if not bound_cells or not all(np.isfinite(parse_number(cell)) for cell in bound_cells):
        return None
    if all(map(_is_integer, bound_cells)):
        unit_name = "frames"
    elif all(map(AMBIGUOUS_NUMBER.fullmatch, bound_cells)):
        return None
    else:
        unit_name = "seconds"
    warnings.append(
        f"{table.path}: from and to are read as {unit_name}, because the header has no unit."
    )
    return UNITS[unit_name]


def _is_integer(cell: str) -> bool:
    return cell.isdigit() or ("e" in cell.lower() and parse_number(cell).is_integer())


def _parse_bound(
    table: InputTable, row_index: int, column: str, default_unit: int | None
) -> tuple[float, bool]:
    """Return a time in milliseconds and True, or a frame number and False."""
    cell = table.columns[column][row_index].strip().lower()
    if time_match := CLOCK_TIME.fullmatch(cell):
        hours, minutes, seconds = (parse_number(part or "0") for part in time_match.groups())
        return 1000 * (3600 * hours + 60 * minutes + seconds), True
    quantity_match = QUANTITY.fullmatch(cell)
    if not quantity_match or (quantity_match[2] and quantity_match[2] not in UNITS):
        reason = "is not a frame, or a time such as 12.5 s, 1:05 or 0:01:05.2"
        table.reject_row(row_index, column, reason)
    unit = UNITS.get(quantity_match[2], default_unit)
    if unit is None:
        reason = "has no unit; name the column 'from (s)' or 'from (frame)'"
        table.reject_row(row_index, column, reason)
    value = parse_number(quantity_match[1])
    if unit != FRAME_UNIT:
        return value * unit, True
    if not value.is_integer():
        table.reject_row(row_index, column, "is not a frame number")
    return value, False


def expand_intervals(truth: Annotations, times_ms: FloatArray, period_ms: float) -> Annotations:
    """Return `truth` with a presence-only row for each frame of each interval.

    `times_ms` has the time of every frame of the video, and `period_ms` is the frame period.
    """
    frame_ranges = [
        _convert_to_frames(interval, times_ms, period_ms, truth.source)
        for interval in truth.intervals
    ]
    frame_counts = list(map(len, frame_ranges))
    row_count = sum(frame_counts)
    if row_count > MAX_FRAMES:
        raise InputError(f"{truth.source} is over the limit of {MAX_FRAMES:,} lesion frames")
    names = np.array([interval.lesion for interval in truth.intervals], object)
    return replace(
        truth,
        frame=np.concatenate([np.arange(frames.start, frames.stop) for frames in frame_ranges]),
        xyxy=np.full((row_count, 4), np.nan),
        name=np.repeat(names, frame_counts),
        score=np.full(row_count, np.nan),
        label=np.full(row_count, "", object),
        intervals=(),
    )


def _convert_to_frames(
    interval: LesionInterval, times_ms: FloatArray, period_ms: float, source: Path
) -> range:
    frame_count = len(times_ms)
    first, last = interval.first, interval.last
    # For "until the end", users enter the video's length, in frames or rounded up to a second.
    if interval.in_ms:
        video_end, tolerance, hint = times_ms[-1], period_ms + 1000, SPREADSHEET_TIME_HINT
    else:
        video_end, tolerance, hint = frame_count - 1, 1, ""
    if first > video_end or last > video_end + tolerance:
        raise InputError(
            f"{source}, row {interval.row_number}: the interval ends after the video, which has"
            f" {frame_count} frames in {(times_ms[-1] + period_ms) / 1000:g} s{hint}"
        )
    if interval.in_ms:
        first = int(np.searchsorted(times_ms, first - ROUNDING_TOLERANCE_MS))
        last = max(first, int(np.searchsorted(times_ms, last + ROUNDING_TOLERANCE_MS)) - 1)
    return range(int(first), min(int(last) + 1, frame_count))
