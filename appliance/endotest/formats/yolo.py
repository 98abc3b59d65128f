"""YOLO text: a directory with a file per frame.

Each line has the class, normalized coordinates, and optionally a score and a track. The
coordinates are a box's centre and size, or the vertices of a polygon or an oriented box.
"""

import re
from collections import defaultdict
from pathlib import Path

import numpy as np

from appliance.common.arrays import sort_unique
from appliance.common.errors import InputError
from appliance.common.input_limits import read_text
from appliance.common.names import match_frame_name, parse_frame_file_names
from appliance.endotest.annotations import (
    AnnotationRow,
    Annotations,
    AnnotationsByVideo,
    parse_finite,
)
from appliance.endotest.formats import mot
from appliance.endotest.formats.base import ReadOptions, list_entries, read_head

MIN_FIELDS = 5
TRACKED_BOX_FIELDS = 7  # a triangle has the same number
MAX_NORMALIZED_VALUE = 1.5  # a box may extend past the image's edge


def matches_path(path: Path) -> bool:
    """Return whether `path` is a directory of numbered YOLO files, or an empty `labels`."""
    if not path.is_dir():
        return False
    files = _list_frame_files(path)
    if not files:
        return path.name == "labels" and not list_entries(path)  # a detector that found nothing
    head = next(filter(None, map(read_head, files)), None)
    if head is None:  # every file is empty
        return True
    fields = head.splitlines()[0].split()
    is_mot = mot.ROW_PATTERN.match(head.replace("\t", " ")) is not None
    return len(fields) >= MIN_FIELDS and fields[0][0].isdigit() and not is_mot


def read_annotations(path: Path, options: ReadOptions) -> AnnotationsByVideo:
    """Return the videos in the directory `path`, as ground truth if `options.is_truth` is set."""
    rows: dict[str, list[AnnotationRow]] = defaultdict(list)
    frames: dict[str, list[int]] = defaultdict(list)
    # Some tools write no file for a frame without boxes. An empty file shows that this one does.
    videos_with_empty_files = set()
    files = _list_frame_files(path)
    locations = parse_frame_file_names([file.name for file in files], path)
    file_lines = [list(filter(str.strip, read_text(file).splitlines())) for file in files]
    has_track_ids = _detect_track_ids(file_lines, options.is_truth)
    for file, (video_name, frame), lines in zip(files, locations, file_lines, strict=True):
        frames[video_name].append(frame)
        if not lines:
            videos_with_empty_files.add(video_name)
        try:
            rows[video_name] += [_parse_line(frame, line, has_track_ids) for line in lines]
        except ValueError as error:
            raise InputError(f"{file} cannot be read as YOLO text: {error}") from error
    videos = {}
    for video_name, video_rows in (rows or {"": []}).items():
        lists_all_frames = options.is_truth and video_name in videos_with_empty_files
        videos[video_name] = Annotations.from_rows(
            path,
            video_rows,
            covered_frames=sort_unique(np.array(frames[video_name])) if lists_all_frames else None,
            is_normalized=True,
            has_ambiguous_base=True,
            is_multi_video=bool(video_name or not rows),
        )
    return videos


def _list_frame_files(directory: Path) -> list[Path]:
    return [
        file
        for file in list_entries(directory)
        if file.name.lower().endswith(".txt") and match_frame_name(file.name)
    ]


def _detect_track_ids(file_lines: list[list[str]], is_truth: bool) -> bool:
    """Return whether a final 0 or 1 is a track id, instead of a vertex on the image's edge."""
    last_values, max_field_count = set(), 0
    for lines in file_lines:
        for fields in map(str.split, lines):
            if len(fields) >= TRACKED_BOX_FIELDS:
                if not re.fullmatch(r"\d+(?:[.,]0*)?", fields[-1]):
                    return False
                last_values.add(float(fields[-1].replace(",", ".")))
                max_field_count = max(max_field_count, len(fields))
    is_polygon_truth = is_truth and max_field_count > TRACKED_BOX_FIELDS
    return bool(last_values) and (max(last_values) > 1 or not is_polygon_truth)


def _parse_line(frame: int, line: str, has_track_ids: bool) -> AnnotationRow:
    fields = line.replace(",", ".").split()
    if len(fields) < MIN_FIELDS:
        raise ValueError(f"expected class, x, y, width and height, not {line[:60]!r}")
    class_id, *values = map(parse_finite, fields)
    # A track id is the last field, with or without a score before it.
    track_name = ""
    is_track_id = values[-1] > 1 and (values[-1].is_integer() or len(fields) == MIN_FIELDS + 1)
    if (len(fields) > MIN_FIELDS and is_track_id) or (
        has_track_ids and len(fields) >= TRACKED_BOX_FIELDS
    ):
        track_name = f"{values.pop():.0f}"
    score = values.pop() if len(values) % 2 else np.nan
    if max(values) > MAX_NORMALIZED_VALUE:
        raise ValueError(f"expected coordinates from 0 to 1, not {line[:60]!r}")
    if len(values) == 4:
        x, y, width, height = values
        xyxy = (x - width / 2, y - height / 2, x + width / 2, y + height / 2)
    else:
        x_values, y_values = values[::2], values[1::2]
        xyxy = (min(x_values), min(y_values), max(x_values), max(y_values))
    return AnnotationRow(frame, xyxy, track_name, score, f"{class_id:.0f}")
