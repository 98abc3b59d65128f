"""The parsed file of one procedure."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from appliance.audit.manifest import ChainHead
from appliance.journal.block_summary import summarize_frame_block
from appliance.journal.chain import ChainLink, JournalReadError, read_links
from appliance.journal.clock import BootTimestamp
from appliance.records import events
from appliance.records.codec import RecordDecodeError
from appliance.records.frame_events import DisplayedFrame, Marker

UNRECORDED_STATE = "not recorded"


class StateInterval(NamedTuple):
    """An interval in one state."""

    start: BootTimestamp
    duration_s: float
    state: str
    cause: str


class BlockLocation(NamedTuple):
    """The sequence number of a frame block, and its first and last frame timestamps."""

    sequence: int
    first_us: int
    last_us: int


@dataclass
class MarkerTrack:
    """Every appearance of one marker: each displayed frame, with the marker on it."""

    appearances: list[tuple[DisplayedFrame, Marker]] = field(default_factory=list)

    @property
    def first_frame(self) -> DisplayedFrame:
        """The frame on which the marker appeared."""
        return self.appearances[0][0]

    @property
    def last_frame(self) -> DisplayedFrame:
        """The last frame that had the marker."""
        return self.appearances[-1][0]

    @property
    def best_score(self) -> float:
        """The marker's highest score."""
        return max(marker.score for _, marker in self.appearances)

    @property
    def alert_times_us(self) -> list[int]:
        """The timestamps of the frames on which an alert was raised."""
        return [frame.time_us for frame, _ in self.appearances if frame.alert]


@dataclass
class ProcedureCounts:
    """Totals of one procedure. `lost_records` were not stored, or cannot be decoded."""

    frames: int = 0
    analysed_frames: int = 0
    alerts: int = 0
    polyp_tones: int = 0
    fault_tones: int = 0
    lost_records: int = 0


@dataclass
class ProcedureRun:
    """The part of a procedure within one run of the daemon.

    Its times are frame timestamps. Adding `origin_us` gives the monotonic time in `boot`.
    """

    boot: str
    origin_us: int
    has_frames: bool = False
    first_us: int = 0
    last_us: int = 0
    states: list[events.StateRecord] = field(default_factory=list)
    tracks: dict[int, MarkerTrack] = field(default_factory=dict)
    tones: list[events.ToneRecord] = field(default_factory=list)
    blocks: list[BlockLocation] = field(default_factory=list)
    landmarks: list[events.LandmarkRecord] = field(default_factory=list)
    samples: list[events.CleansingSample] = field(default_factory=list)

    @property
    def start(self) -> BootTimestamp:
        """The time of the first frame."""
        return self.to_timestamp(self.first_us)

    @property
    def end(self) -> BootTimestamp:
        """The time of the last frame."""
        return self.to_timestamp(self.last_us)

    def to_timestamp(self, time_us: int) -> BootTimestamp:
        """Return the monotonic time of the frame timestamp `time_us`."""
        return BootTimestamp(self.boot, self.origin_us + time_us)

    def clamp_time(self, time_us: int) -> int:
        """Return `time_us`, limited to the range from the first frame to the last."""
        return min(max(time_us, self.first_us), self.last_us)

    def extend_span(self, first_us: int, last_us: int) -> None:
        """Register that there were frames from `first_us` to `last_us`."""
        if self.has_frames:
            first_us, last_us = min(self.first_us, first_us), max(self.last_us, last_us)
        self.has_frames, self.first_us, self.last_us = True, first_us, last_us

    def iter_state_intervals(self) -> Iterator[StateInterval]:
        """Yield consecutive intervals that cover the run from its first frame to its last."""
        change_times_us = [self.clamp_time(record.time_us) for record in self.states]
        spans_us = pairwise([self.first_us, *change_times_us, self.last_us])
        states = [(UNRECORDED_STATE, ""), *((record.state, record.cause) for record in self.states)]
        for (start_us, end_us), (state, cause) in zip(spans_us, states, strict=True):
            if end_us > start_us:
                duration_s = (end_us - start_us) / 1e6
                yield StateInterval(self.to_timestamp(start_us), duration_s, state, cause)


def _append_unique(values: list[str], value: str) -> None:
    if value not in values:
        values.append(value)


class ProcedureLog:
    """The readable records of the procedure file at `path`. It does not verify them.

    Attributes:
        runs: The runs that had frames. A run that found the procedure open, but received no
            frames before it closed, is not part of the procedure.
        versions: The releases that displayed frames, in order of first use.
        models: The hashes of the models that analysed frames, in order of first use.
    """

    def __init__(self, path: Path) -> None:
        self.counts = ProcedureCounts()
        self.timings: list[events.TimingRecord] = []
        self.versions: list[str] = []
        self.models: list[str] = []
        self.cleansing_profiles: list[str] = []
        self.is_replay = False
        self._all_runs: list[ProcedureRun] = []
        self._current_version = self._current_model = ""
        link = None
        with suppress(JournalReadError):
            for link in read_links(path):
                try:
                    self._add_link(link)
                except RecordDecodeError:
                    self.counts.lost_records += 1
        self.head = ChainHead.from_link(link)
        self.runs = [run for run in self._all_runs if run.has_frames]

    @property
    def live_run_ends(self) -> list[BootTimestamp]:
        """The time of the last frame of each run on live video."""
        return [run.end for run in self.runs if not run.origin_us]

    def _add_link(self, link: ChainLink) -> None:
        entry = link.entry
        if not self._all_runs:
            self._all_runs.append(ProcedureRun(entry.boot, 0))
        run = self._all_runs[-1]
        if entry.kind == "frames":
            self._add_frame_block(run, link)
            return
        match record := entry.record:
            case events.StartupRecord():
                origin_us = record.get_origin_us(entry.monotonic_us)
                self._all_runs.append(ProcedureRun(entry.boot, origin_us))
                self._current_version, self.is_replay = record.version, record.mode != "live"
            case events.ModelRecord():
                self._current_model = record.sha256
            case events.StateRecord():
                run.states.append(record)
            case events.ToneRecord(sounded=True):
                run.tones.append(record)
                if record.tone == "polyp":
                    self.counts.polyp_tones += 1
                elif record.tone == "fault":
                    self.counts.fault_tones += 1
            case events.TimingRecord():
                # These are stored even when a full disk accepts no frame blocks.
                self.timings.append(record)
                run.extend_span(entry.monotonic_us, entry.monotonic_us)
            case events.LandmarkRecord():
                run.landmarks.append(record)
            case events.CleansingRecord():
                run.samples += record.samples
                _append_unique(self.cleansing_profiles, record.profile)
            case events.GapRecord():
                self.counts.lost_records += record.frame_blocks + record.events

    def _add_frame_block(self, run: ProcedureRun, link: ChainLink) -> None:
        block = summarize_frame_block(link.entry.body)
        self.counts.frames += block.frame_count
        self.counts.analysed_frames += block.analysed_count
        _append_unique(self.versions, self._current_version)
        if block.analysed_count:
            _append_unique(self.models, self._current_model)
        if block.span_us:
            run.extend_span(*block.span_us)
            run.blocks.append(BlockLocation(link.sequence, *block.span_us))
        for frame in block.marked_frames:
            if frame.alert:
                self.counts.alerts += 1
            for marker in frame.markers:
                if marker.track not in run.tracks:
                    run.tracks[marker.track] = MarkerTrack()
                run.tracks[marker.track].appearances.append((frame, marker))
