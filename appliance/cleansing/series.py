"""The measurements of a sequence of frames, and their CSV form."""

import csv
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from appliance.cleansing.grader import CleansingGrader, FrameMeasurement
from appliance.cleansing.profile import GRADE_NAMES
from appliance.cleansing.segments import VideoSegment
from appliance.cleansing.summary import CleansingSummary, summarize_frames
from appliance.common.spreadsheet import escape_formula

CSV_COLUMNS = ("file", "frame", "time_s", "clean", "grade", "pixels", "not_judged")


class FramePosition(NamedTuple):
    """The origin of a frame. `time_s` is None for an image file."""

    path: Path
    frame_number: int
    time_s: float | None


@dataclass
class MeasurementSeries:
    """The measurement that `grader` made of each frame of a recording, in order."""

    grader: CleansingGrader
    frames: list[tuple[FramePosition, FrameMeasurement]] = field(default_factory=list)

    def select_segment(self, segment: VideoSegment) -> "MeasurementSeries":
        """Return the series of the frames within `segment`."""
        frames = [
            (position, measurement)
            for position, measurement in self.frames
            if segment.contains_time(position.time_s or 0)
        ]
        return MeasurementSeries(self.grader, frames)

    def compute_summary(self) -> CleansingSummary:
        """Return the weighted median of the series and its grade."""
        clean_fractions = [measurement.clean_fraction for _, measurement in self.frames]
        pixel_counts = [measurement.pixel_count for _, measurement in self.frames]
        grader = self.grader
        return summarize_frames(clean_fractions, grader.profile, pixel_counts, grader.method)

    def compute_grade_fractions(self) -> list[float]:
        """Return, for each grade, the fraction of classified pixels in frames of that grade."""
        pixel_counts: Counter[int | None] = Counter()
        for _, measurement in self.frames:
            grade = self.grader.get_grade(measurement.clean_fraction)
            pixel_counts[grade] += measurement.pixel_count
        total = max(1, pixel_counts.total())
        return [round(pixel_counts[grade] / total, 4) for grade in range(len(GRADE_NAMES))]

    def count_rejections(self) -> dict[str, int]:
        """Return the number of rejected frames for each reason, in descending order."""
        reasons = (measurement.rejection_reason for _, measurement in self.frames)
        return dict(Counter(reason for reason in reasons if reason).most_common())


def concatenate_series(series_list: Sequence[MeasurementSeries]) -> MeasurementSeries:
    """Return one series with all frames of `series_list`, which must have the same grader."""
    frames = [frame for series in series_list for frame in series.frames]
    return MeasurementSeries(series_list[0].grader, frames)


def write_measurements_csv(path: Path, series: MeasurementSeries) -> None:
    """Write one row per frame of `series` to the CSV file `path`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="", encoding="utf-8", errors="surrogateescape") as file:
        writer = csv.writer(file)
        writer.writerow(CSV_COLUMNS)
        for position, measurement in series.frames:
            writer.writerow(
                (
                    escape_formula(str(position.path)),
                    position.frame_number,
                    position.time_s,
                    measurement.clean_fraction,
                    series.grader.get_grade(measurement.clean_fraction),
                    measurement.pixel_count,
                    measurement.rejection_reason,
                )
            )
