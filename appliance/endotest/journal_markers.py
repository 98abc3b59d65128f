"""Extraction of a procedure's markers or raw detections from its journal records."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

import numpy as np

from appliance.common.arrays import BoolArray, IntArray
from appliance.common.errors import InputError
from appliance.endotest.annotations import AnnotationRow, Annotations, FrameTimestamps, MarkerKind
from appliance.endotest.journal_source import REBOOT_SENTINEL, RecordReader
from appliance.records.events import FrameBlock, Record, StartupRecord, StateRecord, VideoModeRecord
from appliance.records.frame_events import DebouncerConfig, DetectionResult, DisplayedFrame

INACTIVE_STATES = ("off", "paused", "no signal")
# The frame period is measured over this many frames, to average out timestamp jitter.
PERIOD_WINDOW_FRAMES = 10


@dataclass
class _ProcedureEvents:
    """The parts of a procedure's records that scoring needs.

    `results` pairs each detection result with the `mark_score` in effect. `run_starts` has the
    index in `frames` at which each run of the daemon starts.
    """

    collects_results: bool
    is_live: bool = False
    frames: list[DisplayedFrame] = field(default_factory=list)
    states: list[StateRecord] = field(default_factory=list)
    modes: list[VideoModeRecord] = field(default_factory=list)
    results: list[tuple[DetectionResult, float]] = field(default_factory=list)
    run_starts: list[int] = field(default_factory=lambda: [0])
    warnings: list[str] = field(default_factory=list)

    def add_record(self, record: Record) -> None:
        if isinstance(record, FrameBlock):
            self._add_block(record)
        elif isinstance(record, VideoModeRecord):
            self.modes.append(record)
        elif isinstance(record, StateRecord):
            self.states.append(record)
        elif isinstance(record, StartupRecord):
            self.is_live = record.mode == "live"
            if self.frames:
                self.run_starts.append(len(self.frames))
                self.warnings.append(
                    "the daemon restarted, so later frames are numbered by their timestamps."
                )
        elif record is REBOOT_SENTINEL:
            self.warnings.append(
                "the appliance rebooted, for an unknown time, so later frames are excluded."
            )

    def _add_block(self, block: FrameBlock) -> None:
        config = block.initial_state.config
        for event in block.events:
            if isinstance(event, DisplayedFrame):
                self.frames.append(event)
            elif isinstance(event, DebouncerConfig):
                config = event
            elif self.collects_results and isinstance(event, DetectionResult):
                self.results.append((event, config.mark_score))


def extract_markers(
    source: Path, read_records: RecordReader, raw: bool, min_score: float | None
) -> Annotations | None:
    """Return the markers of one procedure, or None if it has no frames.

    Args:
        source: The journal or bundle, for messages.
        read_records: Reads the procedure's records.
        raw: Whether to return the detections, each on the frame that it was computed from,
            instead of the displayed markers.
        min_score: The minimum score of those detections. None means the recorded `mark_score`.
    """
    events = _ProcedureEvents(collects_results=raw)
    for record in read_records():
        events.add_record(record)
    if not events.frames:
        return None
    times_us = np.array([frame.time_us for frame in events.frames])
    if (np.diff(times_us) <= 0).any():
        raise InputError(
            f"{source}: the timestamps of a procedure do not increase, so it matches no video"
        )
    if events.is_live:
        frame_numbers = _infer_frame_numbers(times_us)
    else:
        frame_numbers = np.array([frame.frame for frame in events.frames])
    timestamps = FrameTimestamps(frame_numbers, times_us / 1000)
    frames_by_time = map_times_to_frames(timestamps)

    is_inactive = _find_inactive_frames(events.states, times_us)
    if is_inactive.any() and not raw:
        events.warnings.append(
            f"detection was off or paused on {is_inactive.sum()} frames, which count as unmarked."
        )
    # Without a signal, the appliance displays black frames at a resolution of its own.
    sizes = _find_resolutions(events.modes, times_us[~is_inactive])
    if len(sizes) > 1:
        events.warnings.append("the resolution changes during a procedure.")

    kind: MarkerKind
    if raw:
        kind = "raw"
        analysed_times_us = [result.time_us for result, _ in events.results]
        covered_frames = frame_numbers[np.isin(times_us, analysed_times_us)]
        rows = _build_detection_rows(events.results, frames_by_time, min_score)
    else:
        kind = "seen on screen" if events.is_live else "debounced offline"
        covered_frames = frame_numbers
        rows = []
        for run_index, (start, stop) in enumerate(pairwise([*events.run_starts, len(times_us)])):
            rows += build_marker_rows(events.frames[start:stop], frames_by_time, run_index)
    return Annotations.from_rows(
        source,
        rows,
        covered_frames=covered_frames,
        timestamps=timestamps,
        size_wh=sizes.pop() if len(sizes) == 1 else None,
        kind=kind,
        read_records=read_records,
        warnings=tuple(f"{source}: {warning}" for warning in events.warnings),
    )


def map_times_to_frames(timestamps: FrameTimestamps) -> dict[int, int]:
    """Return the frame numbers of `timestamps` by time in microseconds.

    Events are located by `time_us`, because the daemon's frame numbers restart with the daemon.
    """
    times_us = np.rint(timestamps.time_ms * 1000).astype(np.int64)
    return dict(zip(times_us.tolist(), timestamps.frame.tolist(), strict=True))


def build_marker_rows(
    displayed_frames: Iterable[DisplayedFrame], frames_by_time: dict[int, int], run_index: int = 0
) -> list[AnnotationRow]:
    """Return a row for each marker of `displayed_frames`, on the frames of `frames_by_time`.

    Track numbers restart with the daemon, so track names include `run_index`.
    """
    return [
        AnnotationRow(frames_by_time[frame.time_us], box, f"{run_index}.{track}", score)
        for frame in displayed_frames
        for track, box, score in frame.markers
    ]


def _build_detection_rows(
    results: Iterable[tuple[DetectionResult, float]],
    frames_by_time: dict[int, int],
    min_score: float | None,
) -> list[AnnotationRow]:
    return [
        AnnotationRow(frames_by_time[result.time_us], box, "", score)
        for result, mark_score in results
        if result.time_us in frames_by_time
        for box, score in result.detections
        if score >= (mark_score if min_score is None else min_score)
    ]


def _infer_frame_numbers(times_us: IntArray) -> IntArray:
    """Return the numbers that the frames at `times_us` have in a recording of the same source.

    The daemon does not count frames that it dropped or was not running for. Those frames put its
    count permanently behind the timestamps, whereas jitter does so only temporarily.
    """
    indices = np.arange(len(times_us))
    if len(times_us) <= PERIOD_WINDOW_FRAMES:
        return indices
    windows_us = times_us[PERIOD_WINDOW_FRAMES:] - times_us[:-PERIOD_WINDOW_FRAMES]
    periods_per_window = np.maximum(np.rint(windows_us / np.median(np.diff(times_us))), 1)
    period_us = np.median(windows_us / periods_per_window)
    lag = (times_us - times_us[0]) / period_us - indices
    permanent_lag = np.minimum.accumulate(lag[::-1])[::-1]
    return np.asarray(indices + np.rint(permanent_lag - permanent_lag[0]), np.int64)


def _count_preceding(
    changes: Sequence[StateRecord | VideoModeRecord], times_us: IntArray
) -> IntArray:
    """Return the number of `changes` at or before each of `times_us`."""
    return np.searchsorted([change.time_us for change in changes], times_us, "right")


def _find_inactive_frames(states: Sequence[StateRecord], times_us: IntArray) -> BoolArray:
    """Return whether detection was inactive, other than starting, at each of `times_us`."""
    is_inactive = [state.state in INACTIVE_STATES and state.cause != "starting" for state in states]
    return np.array([False, *is_inactive])[_count_preceding(states, times_us)]


def _find_resolutions(modes: Sequence[VideoModeRecord], times_us: IntArray) -> set[tuple[int, int]]:
    """Return the resolutions that were in effect at any of `times_us`."""
    mode_counts = set(_count_preceding(modes, times_us).tolist()) - {0}
    return {(modes[count - 1].width, modes[count - 1].height) for count in mode_counts}
