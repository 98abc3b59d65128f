"""Stored schemas of the debouncer's state, one per algorithm version.

Each frame block starts with a state, so that it can be recomputed without the other blocks. The
schema of that state selects the algorithm that recomputes the block.

A released schema never changes. No field has a default and unknown keys are rejected, so a
mismatch is an error and never a silently different result. An `alias` is the stored JSON key.

A new algorithm version needs a schema with its number in `algorithm_version`, a member in the
`DebouncerState` union, and an implementation in `appliance.tracking.algorithms`.
"""

from dataclasses import dataclass, field
from typing import ClassVar, Literal, NamedTuple

from pydantic import ConfigDict

from appliance.common.boxes import Box
from appliance.records.frame_events import DebouncerConfig


@dataclass(frozen=True)
class TrackStateV1:
    """One track of algorithm version 1.

    Attributes:
        box: The smoothed bounding box at `last_seen_us`.
        score: The score of the last matched detection.
        last_seen_us: The frame timestamp of that detection.
        velocity: Pixels per microsecond, in x and y.
        evidence: Progress towards confirmation, from 0 to 1.
        track_id: The marker's track number, or 0 until the track is confirmed.
    """

    __pydantic_config__ = ConfigDict(extra="forbid")

    box: Box
    score: float
    last_seen_us: int = field(metadata={"alias": "seen_us"})
    velocity: tuple[float, float]
    evidence: float
    track_id: int = field(metadata={"alias": "number"})


@dataclass(frozen=True)
class DebouncerStateV1:
    """The complete state of algorithm version 1, as written by releases 0.1.0 to 0.3.0.

    Attributes:
        config: The thresholds and durations in effect.
        paused: Whether detection results are ignored.
        tracks: The confirmed and unconfirmed tracks.
        confirmed_count: The number of tracks confirmed so far, which is the last `track_id`.
        area: The picture area of the last result.
        last_result_us: The frame timestamp of the last result.
        last_result_frame: The frame number of the last result.
        last_marker_us: The timestamp of the last frame that had a marker.
        alert_times_us: The timestamps of recent alerts, for the tone back-off.
    """

    __pydantic_config__ = ConfigDict(extra="forbid")
    algorithm_version: ClassVar[int] = 1

    config: DebouncerConfig = field(metadata={"alias": "tuning"})
    paused: bool
    tracks: tuple[TrackStateV1, ...]
    confirmed_count: int = field(metadata={"alias": "confirmed"})
    area: Box | None
    last_result_us: int | None = field(metadata={"alias": "result_us"})
    last_result_frame: int = field(metadata={"alias": "result_frame"})
    last_marker_us: int | None = field(metadata={"alias": "marked_us"})
    alert_times_us: tuple[int, ...] = field(metadata={"alias": "alerts_us"})


@dataclass(frozen=True)
class TrackStateV2:
    """One lesion, or one candidate for a lesion, in algorithm version 2.

    Attributes:
        box: The smoothed bounding box at the last result.
        velocity: Pixels per millisecond, in x and y.
        last_seen_us: The timestamp of the last frame in which a network detected it.
        score: The moving average of the score from the network that runs on every frame.
        support_ms: The time for which it was detected, less half the time for which it was not.
        travel: The camera's path since it appeared, in picture widths, up to 1.
        verifier_score: The moving average of the verifier's score, or None before the first.
        verified_proposer_score: The value of `score` at the last verification.
        pending_box: The box in the frame that the verifier is analysing.
        track_id: The marker's track number, or 0 until the track is first confirmed.
        hold_ms: How long its marker stays without a detection, or None if it has no marker.
        last_marker_us: The timestamp of the last frame that displayed its marker.
    """

    __pydantic_config__ = ConfigDict(extra="forbid")

    box: Box
    velocity: tuple[float, float]
    last_seen_us: int
    score: float
    support_ms: float
    travel: float
    verifier_score: float | None
    verified_proposer_score: float
    pending_box: Box | None
    track_id: int
    hold_ms: float | None
    last_marker_us: int | None


class ResultSummaryV2(NamedTuple):
    """What algorithm version 2 keeps of the last detection result. It is stored as an array."""

    frame: int
    time_us: int
    area: Box
    has_verifier: bool


@dataclass(frozen=True)
class DebouncerStateV2:
    """The complete state of algorithm version 2. The attributes are as in version 1."""

    __pydantic_config__ = ConfigDict(extra="forbid")

    algorithm_version: Literal[2]
    config: DebouncerConfig
    paused: bool
    tracks: tuple[TrackStateV2, ...]
    confirmed_count: int
    last_result: ResultSummaryV2 | None
    last_marker_us: int | None
    alert_times_us: tuple[int, ...]


DebouncerState = DebouncerStateV1 | DebouncerStateV2
