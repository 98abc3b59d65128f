"""MOTChallenge text: frame, id, left, top, width, height, flag or score, class.

Frames count from 1.
"""

import configparser
import re
from pathlib import Path

import numpy as np

from appliance.common.arrays import StringArray
from appliance.common.errors import InputError
from appliance.common.input_limits import read_text
from appliance.common.tables import InputTable, TableHeader, read_table_body
from appliance.endotest.annotations import (
    Annotations,
    AnnotationsByVideo,
    check_frame_range,
    parse_finite,
)
from appliance.endotest.formats.base import ReadOptions, is_table, read_head
from appliance.endotest.video_metadata import VideoProperties

BOX_COLUMNS = ("left", "top", "width", "height")
COLUMNS = ["frame", "id", *BOX_COLUMNS, "score", "class", "visibility", "z"]
# Group 1 is the delimiter.
ROW_PATTERN = re.compile(r'"?\d[\d.e+]*"? *([,;\t])(?:[-+\d.,e" ]+\1){4}[-+\d" ]', re.IGNORECASE)


def matches_path(path: Path) -> bool:
    """Return whether `path` is a MOT sequence directory, a MOT file or an empty text file."""
    if path.is_dir():
        return (path / "gt" / "gt.txt").is_file()
    if not is_table(path):
        return False
    head = read_head(path)
    if not head:
        return path.suffix.lower() == ".txt"
    return ROW_PATTERN.match(head) is not None


def read_annotations(path: Path, options: ReadOptions) -> AnnotationsByVideo:
    """Return the one video in `path`. With `options.is_truth`, `seqinfo.ini` is read too."""
    file = _select_file(path, options)
    first_row = ROW_PATTERN.match(read_head(file))
    table = read_table_body(file, TableHeader(-1, first_row[1] if first_row else ",", COLUMNS))
    if options.is_truth or file.name == "gt.txt":
        table = table.select_rows(table.parse_numbers("score") != 0)  # flag 0 means "ignore"
    for column in BOX_COLUMNS:
        table.reject_rows(~table.columns[column].astype(bool), column, "is empty")
    left, top, width, height = map(table.parse_numbers, BOX_COLUMNS)
    track_names = _parse_identifiers(table, "id")
    sequence = _read_sequence_info(file) if options.is_truth else VideoProperties()
    warnings = []
    if options.is_truth and not first_row:
        warnings.append(f"{file} is empty, so every marker is a false positive.")
    annotations = Annotations(
        path,
        frame=table.parse_frame_numbers("frame") - 1,
        xyxy=np.column_stack([left, top, left + width, top + height]),
        name=track_names,
        score=table.parse_numbers("score"),
        label=_parse_identifiers(table, "class"),
        covered_frames=None if sequence.frame_count is None else np.arange(sequence.frame_count),
        fps=sequence.fps,
        size_wh=sequence.size_wh,
        kind="debounced offline" if track_names.astype(bool).any() else "raw",
        warnings=tuple(warnings),
    )
    if sequence.frame_count is not None and (annotations.frame >= sequence.frame_count).any():
        raise InputError(
            f"{file} has boxes beyond seqLength={sequence.frame_count} in its seqinfo.ini"
        )
    return {"": annotations}


def _select_file(path: Path, options: ReadOptions) -> Path:
    if not path.is_dir():
        return path
    if not options.is_truth and (path / "det/det.txt").is_file():
        return path / "det/det.txt"
    return path / "gt/gt.txt"  # CVAT exports markers under this name too


def _parse_identifiers(table: InputTable, column: str) -> StringArray:
    """Return the integers of `column` as strings. A negative or empty cell means no identifier."""
    values = table.parse_numbers(column)
    return np.array([f"{value:.0f}" if value >= 0 else "" for value in values], object)


def _read_sequence_info(file: Path) -> VideoProperties:
    candidates = (directory / "seqinfo.ini" for directory in file.absolute().parents[:2])
    path = next((candidate for candidate in candidates if candidate.is_file()), None)
    if path is None:
        return VideoProperties()
    parser = configparser.ConfigParser(interpolation=None)
    try:
        parser.read_string(read_text(path))
    except configparser.Error as error:
        raise InputError(f"{path} cannot be read: {error}") from error
    values = {key: value for section in parser.values() for key, value in section.items()}
    fps = parse_finite(values["framerate"]) if "framerate" in values else None
    frame_count = int(values["seqlength"]) if "seqlength" in values else None
    check_frame_range(path, 0, frame_count or 0)
    size_wh = (int(values["imwidth"]), int(values["imheight"])) if "imwidth" in values else None
    return VideoProperties(fps, frame_count, size_wh)
