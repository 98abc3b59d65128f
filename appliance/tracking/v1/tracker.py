"""Association: which detection continues which track, and when a track starts and expires."""

from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from appliance.common.boxes import Detection
from appliance.records.frame_events import DebouncerConfig, DetectionResult
from appliance.tracking.v1.track import Track

# Hysteresis: confirmed tracks match detections with score >= 0.6 * mark_score.
TRACK_RETENTION_RATIO = 0.6
UNCONFIRMED_HOLD_US = 100_000


class TrackUpdate(NamedTuple):
    """A track after one detection result, and whether that result matched, missed or started it."""

    track: Track
    outcome: Literal["matched", "missed", "started"]


def update_tracks(
    tracks: Sequence[Track], result: DetectionResult, config: DebouncerConfig
) -> list[TrackUpdate]:
    """Associate the detections of `result` with `tracks`, using the thresholds of `config`.

    Returns the surviving tracks in their existing order, followed by the new ones. Evidence and
    track IDs are not changed: confirmation is the debouncer's task.
    """
    candidates = _select_candidates(result.detections, TRACK_RETENTION_RATIO * config.mark_score)
    matches, unmatched = _match_detections(tracks, candidates, result, config.mark_score)
    updates = []
    for index, track in enumerate(tracks):
        if index in matches:
            moved = track.with_detection(matches[index], result.time_us)
            updates.append(TrackUpdate(moved, "matched"))
        elif _should_retain(track, result.time_us, matches.values(), config):
            updates.append(TrackUpdate(track, "missed"))
    for box, score in unmatched:
        if score >= config.mark_score:
            updates.append(TrackUpdate(Track(box, score, result.time_us), "started"))
    return updates


def _select_candidates(detections: Iterable[Detection], min_score: float) -> list[Detection]:
    """Return the best detection of each lesion, since a model can output several boxes for one."""
    candidates: list[Detection] = []
    for detection in sorted(detections, key=lambda detection: -detection.score):
        if detection.score < min_score:
            break
        if not any(detection.box.overlaps_same_lesion(other.box) for other in candidates):
            candidates.append(detection)
    return candidates


def _match_detections(
    tracks: Sequence[Track],
    candidates: Sequence[Detection],
    result: DetectionResult,
    mark_score: float,
) -> tuple[dict[int, Detection], list[Detection]]:
    """Return the matched detections by track index, and the unmatched ones.

    The assignment is greedy, and confirmed tracks have priority.
    """
    pairs = []
    for index, track in enumerate(tracks):
        for detection in candidates:
            if not track.is_confirmed and detection.score < mark_score:
                continue
            match_score = track.compute_match_score(detection.box, result.time_us, result.area)
            if match_score > 0:
                pairs.append((track.is_confirmed, match_score + detection.score, index, detection))
    matches: dict[int, Detection] = {}
    unmatched = list(candidates)
    for _, _, index, detection in sorted(pairs, reverse=True):
        if index not in matches and detection in unmatched:
            matches[index] = detection
            unmatched.remove(detection)
    return matches, unmatched


def _should_retain(
    track: Track, now_us: int, matched: Iterable[Detection], config: DebouncerConfig
) -> bool:
    """Return whether an unmatched `track` is within its hold time and duplicates no matched one."""
    hold_us = config.hold_ms * 1000 if track.is_confirmed else UNCONFIRMED_HOLD_US
    is_duplicate = any(track.box.overlaps_same_lesion(detection.box) for detection in matched)
    return now_us - track.last_seen_us <= hold_us and not is_duplicate
