"""The printable report of a procedure: a rendering of its `ProcedureSummary`."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from appliance.audit.summary import EndSource, ProcedureSummary
from appliance.audit.tables import format_local_time
from appliance.audit.timeline import TimelineInterval, TimelineState
from appliance.cleansing.accumulator import GradeAccumulator
from appliance.cleansing.profile import GRADE_NAMES
from appliance.common.formatting import (
    format_duration,
    format_minutes_seconds,
    format_percent_floor,
)
from appliance.common.time_zones import get_time_zone
from appliance.records.events import CleansingSample
from appliance.reports.templates import render_template

if TYPE_CHECKING:
    from appliance.reports.procedure_images import MarkerImage

MAX_CLEANSING_BARS = 120
MAX_LISTED_FAULTS = 6
# A lower fraction of gradable frames is highlighted.
MIN_GRADED_FRACTION = 0.5
MAX_TICK_INTERVALS = 10
TICK_STEPS_S = (1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600)
END_SOURCE_TEXTS: dict[EndSource, str] = {
    "end landmark": "the end landmark",
    "scope out": "the last moving image of the body",
    "last frame": "the last frame",
}


class CleansingBar(NamedTuple):
    """One bar of the cleansing chart. Its values are None if no frame was gradable."""

    interval: TimelineInterval
    clean_fraction: float | None
    grade: int | None


@dataclass(frozen=True)
class ProcedureSheet:
    """The layout of one page. `images` is None unless they were requested."""

    summary: ProcedureSummary
    images: "list[MarkerImage] | None"

    @property
    def start_text(self) -> str:
        """The local start time, or an empty string if it is unknown."""
        return format_local_time(self.summary.start, get_time_zone(self.summary.time_zone))

    @property
    def cleansing_bars(self) -> Iterator[CleansingBar]:
        """The median of each time bin that has samples."""
        recorded_s = self.summary.recorded_s
        width_s = max(1.0, recorded_s / MAX_CLEANSING_BARS)
        bins: dict[int, list[CleansingSample]] = defaultdict(list)
        for time_s, sample in self.summary.cleansing_samples:
            bins[int(time_s / width_s)].append(sample)
        for index, samples in bins.items():
            start_s = index * width_s
            interval = TimelineInterval(start_s, min(width_s, recorded_s - start_s))
            yield CleansingBar(interval, *GradeAccumulator(samples).compute_median())

    @property
    def partitioned_faults(self) -> tuple[list[TimelineState], list[TimelineState]]:
        """The longest faults in chronological order, and the remaining faults."""
        faults = [*self.summary.detection_gaps, *self.summary.outages]
        faults.sort(key=lambda fault: -fault.duration_s)
        longest = sorted(faults[:MAX_LISTED_FAULTS], key=lambda fault: (fault.start_s, fault.end_s))
        return longest, faults[MAX_LISTED_FAULTS:]

    @property
    def tick_times_s(self) -> range:
        """The labelled times on the chart's axis."""
        recorded_s = int(self.summary.recorded_s)
        steps_s = (step_s for step_s in TICK_STEPS_S if recorded_s <= MAX_TICK_INTERVALS * step_s)
        return range(0, recorded_s + 1, next(steps_s, recorded_s // MAX_TICK_INTERVALS))


def create_recorded_sheet(
    summary: ProcedureSummary, recordings_directory: Path | None
) -> ProcedureSheet:
    """Return the sheet of `summary`, with images from `recordings_directory` unless it is None."""
    if recordings_directory is None:
        return ProcedureSheet(summary, None)
    # Imported here, because a report without images needs no video libraries.
    from appliance.reports.procedure_images import RecordingIndex, create_marker_images

    images = create_marker_images(summary.markers, RecordingIndex(recordings_directory).find_view)
    return ProcedureSheet(summary, images)


def render_procedure_page(
    sheets: list[ProcedureSheet], template: str = "procedure.html", **values: object
) -> str:
    """Return one HTML document of `sheets`. A derived `template` receives the extra `values`."""
    return render_template(
        template,
        sheets=sheets,
        grade_names=GRADE_NAMES,
        end_source_texts=END_SOURCE_TEXTS,
        min_graded_fraction=MIN_GRADED_FRACTION,
        format_duration=format_duration,
        format_offset=format_minutes_seconds,
        format_percent=format_percent_floor,
        **values,
    )
