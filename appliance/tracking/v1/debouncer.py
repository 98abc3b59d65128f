"""Confirmation of tracks as markers, in algorithm version 1. Its output must never change."""

from dataclasses import replace
from operator import attrgetter

from appliance.common.boxes import Box
from appliance.records.debouncer_state import DebouncerStateV1, TrackStateV1
from appliance.records.frame_events import (
    MAX_RESULT_AGE_US,
    DebouncerConfig,
    DebouncerInput,
    DetectionResult,
    DisplayedFrame,
    Marker,
    PauseEvent,
    ResetEvent,
)
from appliance.tracking.alert_timer import AlertTimer
from appliance.tracking.v1.track import Track
from appliance.tracking.v1.tracker import TrackUpdate, update_tracks

MAX_UNANALYSED_MS = 1000  # after a longer run of unanalysed frames, the tracks are discarded
CONFIRMATION_EVIDENCE = 0.999  # below 1, so that rounded timestamps do not delay a marker

_get_track_fields = attrgetter("box", "score", "last_seen_us", "velocity", "evidence", "track_id")


class DebouncerV1:
    """Converts detection results into markers and alerts, from the stored `state` on."""

    def __init__(self, state: DebouncerStateV1) -> None:
        self._config = state.config
        self._is_paused = state.paused
        self._tracks = [Track(*_get_track_fields(track)) for track in state.tracks]
        self._confirmed_count = state.confirmed_count
        self._area = state.area
        self._last_result_us = state.last_result_us
        self._last_result_frame = state.last_result_frame
        self._alert_timer = AlertTimer(state.last_marker_us, state.alert_times_us)

    def to_state(self) -> DebouncerStateV1:
        """Return an immutable copy of the complete state, in its stored schema."""
        return DebouncerStateV1(
            config=self._config,
            paused=self._is_paused,
            tracks=tuple(TrackStateV1(*_get_track_fields(track)) for track in self._tracks),
            confirmed_count=self._confirmed_count,
            area=self._area,
            last_result_us=self._last_result_us,
            last_result_frame=self._last_result_frame,
            last_marker_us=self._alert_timer.last_marker_us,
            alert_times_us=self._alert_timer.alert_times_us,
        )

    def apply_event(self, event: DebouncerInput) -> None:
        """Update the state with `event`. A result is ignored while paused, or if out of order."""
        match event:
            case DetectionResult():
                is_newest = self._last_result_us is None or event.time_us > self._last_result_us
                if is_newest and not self._is_paused:
                    self._apply_result(event)
            case DebouncerConfig():
                self._config = event
            case PauseEvent():
                self._is_paused = event.paused
                self._tracks = []
            case ResetEvent():
                self._tracks = []

    def display_frame(self, frame: int, time_us: int) -> DisplayedFrame:
        """Return the markers and the alert of the frame numbered `frame`, captured at `time_us`."""
        markers = self._build_markers(time_us)
        quiet_ms = self._config.tone_after_quiet_ms
        is_alert = bool(markers) and self._alert_timer.is_alert_due(time_us, quiet_ms)
        if markers:
            self._alert_timer = self._alert_timer.add_marker(time_us, is_alert)
        return DisplayedFrame(frame, time_us, markers, is_alert)

    def _apply_result(self, result: DetectionResult) -> None:
        elapsed_ms = 0.0
        if self._last_result_us is not None:
            elapsed_ms = (result.time_us - self._last_result_us) / 1000
        if elapsed_ms > MAX_UNANALYSED_MS and result.frame > self._last_result_frame + 1:
            self._tracks = []
        updates = update_tracks(self._tracks, result, self._config)
        self._tracks = [self._update_evidence(update, elapsed_ms) for update in updates]
        self._last_result_us = result.time_us
        self._last_result_frame = result.frame
        self._area = result.area

    def _update_evidence(self, update: TrackUpdate, elapsed_ms: float) -> Track:
        track, config = update.track, self._config
        if update.outcome == "missed":
            decay = elapsed_ms / (2 * config.confirm_doubtful_ms + 1)
            return replace(track, evidence=max(0.0, track.evidence - decay))
        if update.outcome == "started" or track.is_confirmed:
            return track
        is_confident = track.score >= config.confident_score
        required_ms = config.confirm_confident_ms if is_confident else config.confirm_doubtful_ms
        evidence = track.evidence + (elapsed_ms / required_ms if required_ms else 1)
        if evidence < CONFIRMATION_EVIDENCE:
            return replace(track, evidence=evidence)
        self._confirmed_count += 1
        return replace(track, track_id=self._confirmed_count)

    def _build_markers(self, time_us: int) -> list[Marker]:
        if self._area is None or self._last_result_us is None:
            return []
        if time_us - self._last_result_us > MAX_RESULT_AGE_US:
            return []
        return [
            Marker(track.track_id, _clamp_box(track.predict_box(time_us), self._area), track.score)
            for track in self._tracks
            if track.is_confirmed
        ]


def _clamp_box(box: Box, area: Box) -> Box:
    """Return `box` rounded, and moved back into `area` if extrapolation took it over an edge."""
    dx = max(area.x1 - box.x1, 0) + min(area.x2 - box.x2, 0)
    dy = max(area.y1 - box.y1, 0) + min(area.y2 - box.y2, 0)
    return box.translate_by(dx, dy).round_coordinates()
