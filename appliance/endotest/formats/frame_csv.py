"""Endowatch's own tables: ground truth with a row for every labelled frame, and `markers.csv`."""

from pathlib import Path
from typing import get_args

import numpy as np

from appliance.common.arrays import FloatArray, IntArray, sort_unique
from appliance.common.errors import InputError
from appliance.common.tables import InputTable, find_header, read_table
from appliance.endotest.annotations import (
    Annotations,
    AnnotationsByVideo,
    FrameTimestamps,
    MarkerKind,
)
from appliance.endotest.formats.base import ReadOptions, is_table
from appliance.endotest.video_metadata import parse_resolution

BOX_COLUMNS = ("x1", "y1", "x2", "y2")
UNSUPPORTED_BOX_COLUMNS = ("x", "left", "bbox")
MARKER_METADATA_COLUMNS = {"video", "frame", "time_ms", "lesion", "track", "score", "label", "kind"}
NEGATIVE_VALUES = ("0", "-", "no", "none", "n/a", "na", "nan", "null", "false")


def matches_path(path: Path) -> bool:
    """Return whether `path` is a table with `frame` and one of `lesion`, `x1` and `time_ms`."""
    return is_table(path) and any(
        find_header(path, "frame", column) for column in ("lesion", "x1", "time_ms")
    )


def read_annotations(path: Path, options: ReadOptions) -> AnnotationsByVideo:
    """Return the videos in `path`, as ground truth or as markers according to `options`."""
    required_columns = ("frame", "lesion") if options.is_truth else ("frame",)
    table = read_table(path, *required_columns)
    missing_columns = [column for column in BOX_COLUMNS if column not in table.columns]
    if missing_columns and {*BOX_COLUMNS, *UNSUPPORTED_BOX_COLUMNS} & set(table.columns):
        raise InputError(f"{path} has no column {missing_columns[0]}; boxes are x1,y1,x2,y2")
    parse_video = _parse_truth if options.is_truth else _parse_markers
    return {video_name: parse_video(rows) for video_name, rows in table.split_by_video()}


def _parse_truth(table: InputTable) -> Annotations:
    frames = table.parse_frame_numbers("frame")
    lesion_rows = _find_filled_rows(table, "lesion", *BOX_COLUMNS)
    lesions = table.select_rows(lesion_rows)
    covered_frames = sort_unique(frames)
    warnings = []
    if 1 in covered_frames[:1]:
        warnings.append(f"{table.path} starts at frame 1. Check that its frames count from 0.")
    return Annotations(
        table.path,
        frame=frames[lesion_rows],
        xyxy=_parse_boxes(lesions),
        name=lesions.get_strings("lesion"),
        score=np.full(len(lesion_rows), np.nan),
        label=lesions.get_strings("label"),
        covered_frames=covered_frames,
        warnings=tuple(warnings),
    )


def _parse_markers(table: InputTable) -> Annotations:
    frames = table.parse_frame_numbers("frame")
    timestamps = _parse_timestamps(table, frames)
    # With box columns, a row without a box means "no marker". Without them, each row is a marker.
    if "x1" in table.columns or "lesion" in table.columns:
        marker_rows = _find_filled_rows(table, *BOX_COLUMNS, "lesion", "track")
        table, frames = table.select_rows(marker_rows), frames[marker_rows]
    else:
        _reject_unknown_columns(table)
    # `read-markers` repeats its metadata on every row.
    first_row = table.select_rows(np.arange(min(1, len(table))))
    covered_frames = _parse_covered_frames(first_row)
    if covered_frames is not None:
        is_outside = ~np.isin(frames, covered_frames)
        table.reject_rows(is_outside, "frame", "is outside read_from and read_to")
    resolution = "".join(first_row.get_strings("resolution"))
    return Annotations(
        table.path,
        frame=frames,
        xyxy=_parse_boxes(table),
        name=table.get_strings("track"),
        score=table.parse_numbers("score"),
        label=table.get_strings("label"),
        covered_frames=covered_frames,
        timestamps=timestamps,
        size_wh=parse_resolution(resolution) if resolution else None,
        is_multi_video="video" in table.columns,
        kind=_infer_kind(first_row),
    )


def _reject_unknown_columns(table: InputTable) -> None:
    """Reject a table without boxes if an unknown column could mean "no marker on this frame"."""
    for column, title in table.titles.items():
        if column not in MARKER_METADATA_COLUMNS:
            raise InputError(
                f"{table.path} has no boxes, so every row would be a marker regardless of the"
                f" column {title!r}; keep only the rows of marked frames, and delete that column"
            )


def _parse_covered_frames(first_row: InputTable) -> IntArray | None:
    if not len(first_row) or not {"read_from", "read_to"} <= set(first_row.columns):
        return None
    first_frame = first_row.parse_frame_numbers("read_from")[0]
    last_frame = first_row.parse_frame_numbers("read_to")[0]
    return np.arange(first_frame, last_frame + 1)


def _infer_kind(first_row: InputTable) -> MarkerKind:
    known_kinds: tuple[MarkerKind, ...] = get_args(MarkerKind)
    for kind in known_kinds:
        if kind in first_row.get_strings("kind"):
            return kind
    return "debounced offline" if "track" in first_row.columns else "raw"


def _find_filled_rows(table: InputTable, *columns: str) -> IntArray:
    """Return the indices of the rows that have a value in any of `columns`."""
    masks = [table.columns[column].astype(bool) for column in columns if column in table.columns]
    return np.flatnonzero(np.any(masks, axis=0))


def _parse_boxes(table: InputTable) -> FloatArray:
    """Return the box of each row, or NaN for none. Reject values that would be misread."""
    xyxy = np.column_stack([table.parse_numbers(column) for column in BOX_COLUMNS])
    is_empty = np.isnan(xyxy)
    for column, is_missing in zip(BOX_COLUMNS, is_empty.T & ~is_empty.all(axis=1), strict=True):
        table.reject_rows(is_missing, column, "is empty, but other coordinates of the box are set")
    is_placeholder = (xyxy[:, :2] == xyxy[:, 2:]).all(axis=1) & (xyxy[:, 0] <= 0)
    table.reject_rows(
        is_placeholder, "x1", "starts a box of zero size; for no box, leave the cells empty"
    )
    # 1,100 to 1,200, parsed as decimals, is a box narrower than a pixel at the image's edge.
    starts, ends = xyxy.T[:2], xyxy.T[2:]
    is_subpixel = (starts >= 1) & (starts < 9) & (ends > starts) & (ends - starts < 0.999)
    for column, is_invalid in zip(BOX_COLUMNS[2:], is_subpixel, strict=True):
        table.reject_rows(is_invalid, column, "seems to have a thousands separator; remove it")
    presence_rows = table.select_rows(is_empty[:, 0])
    names = presence_rows.get_strings("lesion")
    negative_names = [name for name in set(names) if name.casefold() in NEGATIVE_VALUES]
    presence_rows.reject_rows(
        np.isin(names, negative_names), "lesion", "may mean no lesion; leave it empty, or rename it"
    )
    return xyxy


def _parse_timestamps(table: InputTable, frames: IntArray) -> FrameTimestamps | None:
    times_ms = table.parse_numbers("time_ms")
    rows = np.flatnonzero(~np.isnan(times_ms))
    if not times_ms[rows].any():  # a column of zeros is a placeholder
        return None
    rows = rows[np.argsort(frames[rows], kind="stable")]
    is_new_frame = np.diff(frames[rows], prepend=-1) > 0
    elapsed_ms = np.diff(times_ms[rows], prepend=-np.inf)
    is_invalid = np.where(is_new_frame, elapsed_ms <= 0, elapsed_ms != 0)
    if is_invalid.any():
        table.reject_row(rows[is_invalid][0], "time_ms", "does not increase with the frame number")
    return FrameTimestamps(frames[rows[is_new_frame]], times_ms[rows[is_new_frame]])
