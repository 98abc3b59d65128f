"""Recomputation of a journal's markers with another debouncer configuration."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from appliance.records.debouncer_state import DebouncerState
from appliance.records.events import FrameBlock, GapRecord, Record, StartupRecord
from appliance.records.frame_events import (
    DebouncerConfig,
    DetectionResult,
    DisplayedFrame,
    FrameEvent,
    PauseEvent,
    VerificationResult,
)
from appliance.tracking.algorithms import recompute_frames, restore_debouncer
from appliance.tracking.confirmation import MIN_WEAK_RATIO
from appliance.tracking.debouncer import Debouncer
from appliance.tracking.tracker import CANDIDATE_TIMEOUT_US


class EventBurst(NamedTuple):
    """Consecutive `events` after which no unconfirmed track is left, and their highest score."""

    events: list[FrameEvent]
    max_score: float


@dataclass
class EventSequence:
    """Consecutive debouncer `events` that follow `initial_state`, with none lost."""

    initial_state: DebouncerState
    events: list[FrameEvent] = field(default_factory=list)

    @cached_property
    def bursts(self) -> list[EventBurst]:
        """The events in bursts. They are computed once, for replays with many configurations."""
        bursts, start, max_score = [], 0, 0.0
        last_detection_us, is_verifying = 0, False
        for index, event in enumerate(self.events):
            if not isinstance(event, DetectionResult | VerificationResult):
                max_score = max_score if isinstance(event, DisplayedFrame) else 1.0  # never skipped
                continue
            if isinstance(event, VerificationResult):
                is_verifying = False
            elif event.verifier != "available":
                is_verifying = event.verifier == "requested"
            if event.detections:
                max_score = max(max_score, *(score for _, score in event.detections))
                last_detection_us = max(last_detection_us, event.time_us)
            is_idle = event.time_us - last_detection_us > CANDIDATE_TIMEOUT_US and not is_verifying
            if max_score and is_idle and isinstance(event, DetectionResult):
                bursts.append(EventBurst(self.events[start:index], max_score))
                start, max_score = index, 0.0
        return [*bursts, EventBurst(self.events[start:], max_score)]


def split_event_sequences(records: Iterable[Record]) -> list[EventSequence]:
    """Return the frame events of `records`, with a new sequence after each gap or restart."""
    sequences: list[EventSequence] = []
    is_contiguous = False
    for record in records:
        if isinstance(record, GapRecord | StartupRecord):
            is_contiguous = False
        elif isinstance(record, FrameBlock):
            if not is_contiguous:
                sequences.append(EventSequence(record.initial_state))
            is_contiguous = True
            sequences[-1].events += record.events
    return sequences


def replay_marked_frames(
    sequences: Iterable[EventSequence], config: DebouncerConfig | None
) -> Iterator[DisplayedFrame]:
    """Yield the frames of `sequences` that have a marker with `config`, in the current algorithm.

    If `config` is None, the recorded algorithm and configuration are used.
    """
    for sequence in sequences:
        if config is None:
            frames = recompute_frames(restore_debouncer(sequence.initial_state), sequence.events)
        else:
            frames = _replay_sequence(sequence, config)
        yield from (frame for frame in frames if frame.markers)


def _replay_sequence(sequence: EventSequence, config: DebouncerConfig) -> Iterator[DisplayedFrame]:
    debouncer = Debouncer(config)
    debouncer.apply_event(PauseEvent(sequence.initial_state.paused))
    for burst in sequence.bursts:
        # Most of a procedure has no score that could give a marker.
        if (
            burst.max_score < MIN_WEAK_RATIO * config.mark_score
            and not debouncer.has_confirmed_track
        ):
            continue
        for event in burst.events:
            if isinstance(event, DisplayedFrame):
                if debouncer.has_confirmed_track:
                    yield debouncer.display_frame(event.frame, event.time_us)
            elif not isinstance(event, DebouncerConfig):
                debouncer.apply_event(event)
