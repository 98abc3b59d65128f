"""`ProcedureSummary`: the results of one procedure, independent of any output format."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from appliance.audit.appliance_log import ApplianceLog
from appliance.audit.outages import DeviceOutage
from appliance.audit.procedure_log import ProcedureCounts, ProcedureLog
from appliance.audit.tables import ProcedureRow, ProcedureStatus
from appliance.audit.timeline import (
    ProcedureTimeline,
    TimelineInterval,
    TimelineMarker,
    TimelineSample,
    TimelineState,
)
from appliance.cleansing.accumulator import GradeAccumulator
from appliance.procedure.landmarks import SEGMENT_NAMES
from appliance.records.enums import Landmark
from appliance.records.events import TimingRecord

DETECTING_STATES = ("detecting", "slow", "still picture")

EndSource = Literal["end landmark", "scope out", "last frame"]


@dataclass(frozen=True)
class IntervalCleansing:
    """The weighted median of the cleansing samples in an interval of `duration_s`.

    `clean_fraction` and `grade` are None if no sample was gradable.
    """

    duration_s: float
    clean_fraction: float | None
    grade: int | None
    graded_count: int
    sample_count: int


@dataclass(frozen=True)
class ProcedureSummary:
    """The results of one procedure. Its table rows and its report are derived from this.

    Times that end in `_s` are on the procedure's time axis, which starts at the first frame.

    Attributes:
        start: The wall time of the first frame.
        end: The wall time of the last frame.
        recorded_s: The time from the first frame to the last, including restarts.
        examination: From the start landmark or the first frame, to the end given by `end_source`.
        withdrawal: From the latest caecum landmark to the end of `examination`.
        landmark_times_s: The latest time of each landmark that came from a procedure event.
        overall_cleansing: For `withdrawal`, or without one from the first frame.
        segment_cleansing: By segment name. It is None unless both of its ends have a landmark.
        states: The system states and restarts, which cover `recorded_s` without gaps.
        outages: The intervals without a working display or speaker.
    """

    number: int
    appliance_name: str
    room: str
    time_zone: str
    status: ProcedureStatus
    is_exported: bool
    is_replay: bool
    is_colonoscopy: bool
    start: datetime | None
    end: datetime | None
    is_clock_trusted: bool
    versions: Sequence[str]
    models: Sequence[str]
    counts: ProcedureCounts
    timings: Sequence[TimingRecord]
    recorded_s: float
    examination: TimelineInterval
    end_source: EndSource
    withdrawal: TimelineInterval | None
    landmark_times_s: dict[Landmark, float]
    cleansing_profiles: Sequence[str]
    cleansing_samples: Sequence[TimelineSample]
    overall_cleansing: IntervalCleansing
    segment_cleansing: dict[str, IntervalCleansing | None]
    states: Sequence[TimelineState]
    outages: Sequence[TimelineState]
    markers: Sequence[TimelineMarker]
    alert_times_s: Sequence[float]

    @property
    def detection_gaps(self) -> list[TimelineState]:
        """The states without detection, including pauses."""
        return [interval for interval in self.states if interval.state not in DETECTING_STATES]

    @property
    def detection_gap_s(self) -> float:
        """The seconds of `examination` without detection."""
        return sum(gap.compute_overlap_s(self.examination) for gap in self.detection_gaps)

    @property
    def unpaused_withdrawal_s(self) -> float | None:
        """The withdrawal time without pauses."""
        if not self.withdrawal:
            return None
        return self.withdrawal.duration_s - self.get_seconds_in_state("paused", self.withdrawal)

    def get_seconds_in_state(self, state: str, interval: TimelineInterval) -> float:
        """Return the seconds of `interval` that were spent in `state`."""
        return sum(each.compute_overlap_s(interval) for each in self.states if each.state == state)


def _find_examination_end(timeline: ProcedureTimeline) -> tuple[float, EndSource]:
    landmarks = timeline.landmarks
    if "end" in landmarks.times:
        return landmarks.times["end"], "end landmark"
    if landmarks.scope_out_time:
        return landmarks.scope_out_time, "scope out"
    return timeline.duration_s, "last frame"


def _grade_interval(timeline: ProcedureTimeline, start_s: float, end_s: float) -> IntervalCleansing:
    """A sample at the exact time of a landmark belongs to the interval that begins there."""
    limit_s = math.inf if end_s >= timeline.duration_s else end_s
    accumulator = GradeAccumulator(
        sample for time_s, sample in timeline.samples if start_s <= time_s < limit_s
    )
    clean_fraction, grade = accumulator.compute_median()
    return IntervalCleansing(
        end_s - start_s, clean_fraction, grade, accumulator.graded_count, accumulator.sample_count
    )


def _grade_segments(
    timeline: ProcedureTimeline, examination_end_s: float
) -> dict[str, IntervalCleansing | None]:
    """A segment needs both ends. Otherwise a caecum landmark alone would make all of it `right`."""
    starts_s = [timeline.landmarks.times.get(landmark) for landmark in SEGMENT_NAMES]
    ends_s = [*starts_s[1:], examination_end_s]
    segments: dict[str, IntervalCleansing | None] = dict.fromkeys(SEGMENT_NAMES.values())
    for name, start_s, end_s in zip(SEGMENT_NAMES.values(), starts_s, ends_s, strict=True):
        if start_s is not None and end_s is not None:
            segments[name] = _grade_interval(timeline, start_s, end_s)
    return segments


def summarize_procedure(
    index_row: ProcedureRow,
    log: ProcedureLog,
    appliance_log: ApplianceLog,
    outages: Sequence[DeviceOutage],
) -> ProcedureSummary:
    """Return the summary of one procedure.

    Args:
        index_row: The procedure's row from `list_procedures`.
        log: The procedure's file.
        appliance_log: The appliance file of the same journal.
        outages: The outages in `appliance_log`.
    """
    clock = appliance_log.clock
    start, end, is_clock_trusted = index_row.start, index_row.end, index_row.clock_trusted
    if log.runs:
        start, end = clock.to_datetime(log.runs[0].start), clock.to_datetime(log.runs[-1].end)
        is_clock_trusted = all(clock.is_trusted(run.start) for run in log.runs)
    timeline = ProcedureTimeline(log, clock, outages)
    landmarks = timeline.landmarks
    start_s = landmarks.times.get("start", 0.0)
    end_s, end_source = _find_examination_end(timeline)
    withdrawal = None
    if landmarks.is_colonoscopy and landmarks.caecum_time is not None:
        withdrawal = TimelineInterval(landmarks.caecum_time, end_s - landmarks.caecum_time)
    return ProcedureSummary(
        number=index_row.procedure,
        appliance_name=appliance_log.identity.appliance_name,
        room=index_row.room,
        time_zone=appliance_log.identity.time_zone,
        status=index_row.status,
        is_exported=index_row.exported,
        is_replay=log.is_replay,
        is_colonoscopy=landmarks.is_colonoscopy,
        start=start,
        end=end,
        is_clock_trusted=is_clock_trusted,
        versions=log.versions,
        models=log.models,
        counts=log.counts,
        timings=log.timings,
        recorded_s=timeline.duration_s,
        examination=TimelineInterval(start_s, end_s - start_s),
        end_source=end_source,
        withdrawal=withdrawal,
        landmark_times_s=dict(landmarks.times),
        cleansing_profiles=log.cleansing_profiles,
        cleansing_samples=timeline.samples,
        overall_cleansing=_grade_interval(timeline, withdrawal.start_s if withdrawal else 0, end_s),
        segment_cleansing=_grade_segments(timeline, end_s),
        states=timeline.states,
        outages=timeline.outages,
        markers=timeline.markers,
        alert_times_s=timeline.alert_times_s,
    )
