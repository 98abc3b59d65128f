"""Turns the tracker's evidence into markers and alerts. This is algorithm version 2.

The output is a pure function of the ordered events and their frame timestamps, so a journal can
be recomputed exactly. After a release, any change to the output of this package needs a new
version in `algorithms`.
"""

from dataclasses import replace

from appliance.common.boxes import Box
from appliance.records.debouncer_state import DebouncerStateV2, ResultSummaryV2
from appliance.records.debouncer_state import TrackStateV2 as Track
from appliance.records.frame_events import (
    MAX_RESULT_AGE_US,
    DebouncerConfig,
    DebouncerInput,
    DetectionResult,
    DisplayedFrame,
    Marker,
    PauseEvent,
    ResetEvent,
    VerificationResult,
)
from appliance.tracking import tracker
from appliance.tracking.alert_timer import AlertTimer
from appliance.tracking.confirmation import is_confirmable, update_hold
from appliance.tracking.track import extrapolate_box

MAX_UNANALYSED_US = 1_000_000  # after a longer run of unanalysed frames, the tracks are discarded
IDENTITY_TIMEOUT_US = 5_000_000  # a lesion that returns sooner keeps its ID, and gives no tone
BLURRED_HOLD_RATIO = 0.5  # a blurred frame uses up the hold time at this rate


class Debouncer:
    """Converts detection results into markers and alerts, with the thresholds of `config`."""

    def __init__(self, config: DebouncerConfig) -> None:
        self._config = config
        self._is_paused = False
        self._tracks: list[Track] = []
        self._confirmed_count = 0
        self._last_result: ResultSummaryV2 | None = None
        self._alert_timer = AlertTimer()

    @classmethod
    def from_state(cls, state: DebouncerStateV2) -> "Debouncer":
        """Return a debouncer that continues from the stored `state`."""
        debouncer = cls(state.config)
        debouncer._is_paused = state.paused
        debouncer._tracks = list(state.tracks)
        debouncer._confirmed_count = state.confirmed_count
        debouncer._last_result = state.last_result
        debouncer._alert_timer = AlertTimer(state.last_marker_us, state.alert_times_us)
        return debouncer

    def to_state(self) -> DebouncerStateV2:
        """Return an immutable copy of the complete state, in its stored schema."""
        return DebouncerStateV2(
            algorithm_version=2,
            config=self._config,
            paused=self._is_paused,
            tracks=tuple(self._tracks),
            confirmed_count=self._confirmed_count,
            last_result=self._last_result,
            last_marker_us=self._alert_timer.last_marker_us,
            alert_times_us=self._alert_timer.alert_times_us,
        )

    @property
    def has_confirmed_track(self) -> bool:
        """Whether any track has a marker, or has had one and keeps its ID."""
        return any(track.track_id for track in self._tracks)

    def apply_event(self, event: DebouncerInput) -> None:
        """Update the state with `event`. A result is ignored while paused, or if out of order."""
        last_result = self._last_result
        match event:
            case DetectionResult() if not self._is_paused:
                if last_result is None or event.time_us > last_result.time_us:
                    self._apply_result(event)
            case VerificationResult() if last_result and not self._is_paused:
                self._apply_verification(event, last_result)
            case DebouncerConfig():
                self._config = event
            case PauseEvent():
                self._is_paused, self._tracks = event.paused, []
            case ResetEvent():
                self._tracks, self._alert_timer = [], AlertTimer()

    def display_frame(self, frame: int, time_us: int) -> DisplayedFrame:
        """Return the markers and the alert of the frame numbered `frame`, captured at `time_us`."""
        result = self._last_result
        if result is None or time_us - result.time_us > MAX_RESULT_AGE_US:
            return DisplayedFrame(frame, time_us, [], False)
        markers, has_new_lesion = [], False
        for index, track in enumerate(self._tracks):
            if track.hold_ms is not None:
                box = _clip_box(extrapolate_box(track, time_us - result.time_us), result.area)
                score = round(tracker.compute_track_score(track), 3)
                markers.append(Marker(track.track_id, box, score))
                has_new_lesion |= track.last_marker_us is None
                self._tracks[index] = replace(track, last_marker_us=time_us)
        quiet_ms = self._config.tone_after_quiet_ms
        is_alert = has_new_lesion and self._alert_timer.is_alert_due(time_us, quiet_ms)
        if markers:
            self._alert_timer = self._alert_timer.add_marker(time_us, is_alert)
        return DisplayedFrame(frame, time_us, markers, is_alert)

    def _apply_result(self, result: DetectionResult) -> None:
        summary = ResultSummaryV2(
            result.frame, result.time_us, result.area, result.verifier != "none"
        )
        previous, self._last_result = self._last_result or summary, summary
        elapsed_us = result.time_us - previous.time_us
        if elapsed_us > MAX_UNANALYSED_US and result.frame > previous.frame + 1:
            self._tracks = []
        tracks = [track for track in self._tracks if not _has_expired(track, result.time_us)]
        tracks = tracker.apply_result(tracks, result, elapsed_us)
        if result.verifier == "requested":
            tracks = tracker.start_verification(tracks)
        hold_used_ms = elapsed_us / 1000 * (BLURRED_HOLD_RATIO if result.blurred else 1)
        observed_us = None if result.blurred else result.time_us
        self._tracks = [
            self._update_marker(track, summary, observed_us, hold_used_ms) for track in tracks
        ]

    def _apply_verification(self, event: VerificationResult, last_result: ResultSummaryV2) -> None:
        tracks = tracker.apply_verification(self._tracks, event)
        self._tracks = [
            self._update_marker(track, last_result, event.time_us, 0) for track in tracks
        ]

    def _update_marker(
        self, track: Track, result: ResultSummaryV2, observed_us: int | None, hold_used_ms: float
    ) -> Track:
        """Start, renew or end the marker of `track`, after the analysis of `observed_us`.

        That is None for a blurred frame. A late verification must not mark a lesion that has gone.
        """
        is_detected = observed_us is not None and track.last_seen_us >= observed_us
        is_detected &= result.time_us - track.last_seen_us <= self._config.hold_ms * 1000
        if track.hold_ms is not None:
            return update_hold(track, self._config, is_detected, hold_used_ms, result.area)
        if not (is_detected and is_confirmable(track, self._config, result.has_verifier)):
            return track
        if not track.track_id:
            self._confirmed_count += 1
        track_id = track.track_id or self._confirmed_count
        return replace(track, track_id=track_id, hold_ms=self._config.hold_ms)


def _has_expired(track: Track, now_us: int) -> bool:
    if track.track_id == 0 or track.hold_ms is not None:
        return False
    return track.last_marker_us is None or now_us - track.last_marker_us > IDENTITY_TIMEOUT_US


def _clip_box(box: Box, area: Box) -> Box:
    """Return the part of `box` in `area`, rounded, and at least 2 pixels across."""
    x1, y1 = min(max(box.x1, area.x1), area.x2 - 2), min(max(box.y1, area.y1), area.y2 - 2)
    x2, y2 = max(min(box.x2, area.x2), x1 + 2), max(min(box.y2, area.y2), y1 + 2)
    return Box(x1, y1, x2, y2).round_coordinates()
