"""The time ranges of a video that are graded."""

import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from appliance.cleansing.input_tables import read_input_table
from appliance.common.errors import InputError
from appliance.common.names import normalize_name
from appliance.common.tables import InputTable
from appliance.common.time_parsing import SPREADSHEET_TIME_HINT, TIME_FORMATS, parse_seconds

END_TOLERANCE_S = 1.5  # An end time may be the duration that a player shows, in whole seconds.
UNSUPPORTED_UNIT = re.compile(r"(?i)frame|(?<![a-z])(ms|milli\w*|min|minutes?|h)\b")


class VideoSegment(NamedTuple):
    """The times from `start_s` (inclusive) to `end_s` (exclusive). `name` may be empty."""

    name: str = ""
    start_s: float = 0.0
    end_s: float = math.inf

    @property
    def is_unbounded(self) -> bool:
        """Whether the segment covers the whole of any video."""
        return self.start_s == 0 and self.end_s == math.inf

    def contains_time(self, time_s: float) -> bool:
        """Return whether `time_s` is within the segment."""
        return self.start_s <= time_s < self.end_s

    def describe_overrun(self, last_frame_s: float) -> str | None:
        """Return a message if the segment starts or ends after `last_frame_s`, or else None."""
        max_end_s = last_frame_s + END_TOLERANCE_S
        if self.start_s > last_frame_s:
            verb, time_s = "starts", self.start_s
        elif max_end_s < self.end_s < math.inf:
            verb, time_s = "ends", self.end_s
        else:
            return None
        message = f"{self.name or 'the time range'} {verb} after that, at {time_s:g} s"
        if time_s % 60 == 0 and time_s / 60 <= max_end_s:  # MM:SS that became HH:MM:00.
            message += SPREADSHEET_TIME_HINT
        return message


WHOLE_VIDEO = VideoSegment()


def parse_segment(name: str, start_text: str, end_text: str, location: str) -> VideoSegment:
    """Return the segment `name` from `start_text` to `end_text`, either of which may be blank.

    `location` identifies the input in error messages.
    """
    start_s = parse_seconds(start_text, location) if start_text.strip() else 0.0
    end_s = parse_seconds(end_text, location) if end_text.strip() else math.inf
    if end_s <= start_s:
        raise InputError(
            f"{location}: the end, {end_text}, is not after the start, {start_text or 0}"
        )
    return VideoSegment(name, start_s, end_s)


def parse_segment_option(text: str) -> VideoSegment:
    """Return the segment that `text`, the value of `--segment`, gives as NAME=FROM-TO."""
    match = re.fullmatch(r"(.+)=([^-]*)-([^-]*)", text)
    if not match:
        raise InputError(f"--segment must be NAME=FROM-TO, such as right=2:10-5:00, not {text!r}")
    return parse_segment(match[1], match[2], match[3], f"--segment {text}")


def parse_segment_row(table: InputTable, row_index: int) -> VideoSegment:
    """Return the segment at `row_index` of `table`, from optional columns segment, from and to."""
    for column in ("from", "to"):
        title = table.titles.get(column, "")
        if UNSUPPORTED_UNIT.search(title):
            raise InputError(f"{table.path}: the column {title!r} must be in {TIME_FORMATS}")
    row = table.select_rows(np.array([row_index]))
    name, start_text, end_text = (row.get_strings(name)[0] for name in ("segment", "from", "to"))
    location = f"{table.path}, row {table.row_numbers[row_index]}"
    return parse_segment(name, start_text, end_text, location)


def read_segments(path: Path, video_paths: Sequence[Path]) -> dict[Path, list[VideoSegment]]:
    """Return the segments that the CSV file `path` lists for each of `video_paths`.

    A row without a `video` cell applies to every video.
    """
    table = read_input_table(path, "segment", "from", "to")
    table.reject_rows(table.get_strings("segment") == "", "segment", "is empty")
    rows = [
        (normalize_name(video_name), parse_segment_row(table, row_index))
        for row_index, video_name in enumerate(table.get_strings("video"))
    ]
    segments_by_video = {}
    for video_path in video_paths:
        aliases = {"", *map(normalize_name, (video_path.stem, video_path.name, str(video_path)))}
        segments = [segment for video_name, segment in rows if video_name in aliases]
        if not segments:
            raise InputError(f"{path} has no row for {video_path}")
        segments_by_video[video_path] = segments
    return segments_by_video
