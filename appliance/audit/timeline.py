"""One procedure on one time axis: seconds from its first frame, across restarts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from appliance.audit.outages import DeviceOutage
from appliance.audit.procedure_log import MarkerTrack, ProcedureLog, ProcedureRun, StateInterval
from appliance.journal.clock import WallClock, WallTime
from appliance.procedure.landmarks import LandmarkState
from appliance.records.events import CleansingSample

# These are cell values in the `faults` table.
RESTART_STATE = "not running"
RESTART_CAUSE = "the box restarted"


@dataclass(frozen=True)
class TimelineInterval:
    """An interval on the time axis."""

    start_s: float
    duration_s: float

    @property
    def end_s(self) -> float:
        """The end of the interval."""
        return self.start_s + self.duration_s

    def compute_overlap_s(self, other: "TimelineInterval") -> float:
        """Return the seconds that this interval shares with `other`."""
        # Times are whole microseconds. Rounding makes adjacent intervals overlap by exactly 0.
        overlap_s = min(self.end_s, other.end_s) - max(self.start_s, other.start_s)
        return max(0.0, round(overlap_s, 6))


@dataclass(frozen=True)
class TimelineState(TimelineInterval):
    """A system state or device outage that began at `wall_time`."""

    wall_time: WallTime
    state: str
    cause: str


@dataclass(frozen=True)
class TimelineMarker(TimelineInterval):
    """A marker that appeared at `wall_time`. `track_id` is unique only within one run."""

    wall_time: WallTime
    track_id: int
    track: MarkerTrack


class TimelineSample(NamedTuple):
    """A cleansing sample at `time_s`."""

    time_s: float
    sample: CleansingSample


def _iter_outage_intervals(
    run: ProcedureRun, outages: Sequence[DeviceOutage]
) -> Iterator[StateInterval]:
    for outage in outages:
        if outage.event.timestamp.boot == run.boot:
            start = max(run.start, outage.event.timestamp)
            duration_s = (min(run.end.monotonic_us, outage.end_us) - start.monotonic_us) / 1e6
            if duration_s > 0:
                yield StateInterval(start, duration_s, outage.state, outage.cause)


class ProcedureTimeline:
    """The contents of `log` and the `outages` during it, with wall times from `clock`.

    `states` covers the axis from 0 to `duration_s` without gaps.
    """

    def __init__(
        self, log: ProcedureLog, clock: WallClock, outages: Sequence[DeviceOutage]
    ) -> None:
        self.duration_s = 0.0
        self.states: list[TimelineState] = []
        self.outages: list[TimelineState] = []
        self.markers: list[TimelineMarker] = []
        self.alert_times_s: list[float] = []
        self.samples: list[TimelineSample] = []
        self.landmarks = LandmarkState[float]()
        self._clock = clock
        for index, run in enumerate(log.runs):
            if index:
                self._add_restart(log.runs[index - 1], run)
            self._add_run(run, outages)

    def _add_restart(self, previous_run: ProcedureRun, run: ProcedureRun) -> None:
        start, end, clock = previous_run.end, run.start, self._clock
        duration_s = None
        if start.boot == end.boot or (clock.is_trusted(start) and clock.is_trusted(end)):
            duration_s = clock.get_seconds_between(start, end)
        if not duration_s:
            # Across a reboot with an untrusted clock, only the time since the boot is certain.
            duration_s = end.monotonic_us / 1e6
        wall_time = clock.to_wall_time(start)
        self.states.append(
            TimelineState(self.duration_s, duration_s, wall_time, RESTART_STATE, RESTART_CAUSE)
        )
        self.duration_s += duration_s

    def _add_run(self, run: ProcedureRun, outages: Sequence[DeviceOutage]) -> None:
        run_start_s = self.duration_s

        def to_axis(time_us: int) -> float:
            # A landmark can be just before the first frame, or just after the last.
            return run_start_s + (run.clamp_time(time_us) - run.first_us) / 1e6

        def convert_interval(interval: StateInterval) -> TimelineState:
            start, duration_s, state, cause = interval
            start_s = to_axis(start.monotonic_us - run.origin_us)
            return TimelineState(start_s, duration_s, self._clock.to_wall_time(start), state, cause)

        self.states += map(convert_interval, run.iter_state_intervals())
        self.outages += map(convert_interval, _iter_outage_intervals(run, outages))
        alert_times_us: set[int] = set()
        for track_id, track in run.tracks.items():
            first_us = track.first_frame.time_us
            duration_s = (track.last_frame.time_us - first_us) / 1e6
            wall_time = self._clock.to_wall_time(run.to_timestamp(first_us))
            marker = TimelineMarker(to_axis(first_us), duration_s, wall_time, track_id, track)
            self.markers.append(marker)
            alert_times_us.update(track.alert_times_us)
        self.alert_times_s += map(to_axis, sorted(alert_times_us))
        self.samples += (TimelineSample(to_axis(sample.time_us), sample) for sample in run.samples)
        # A procedure continues after a restart only if the scope is in the body.
        self.landmarks.scope_out_time = None
        for record in run.landmarks:
            self.landmarks.apply_landmark(record.landmark, to_axis(record.time_us))
        self.duration_s = to_axis(run.last_us)
