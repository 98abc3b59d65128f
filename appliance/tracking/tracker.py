"""The lesion tracker: association, camera motion, and the evidence of both networks.

It has no user setting. The debouncer and the verifier's scheduler each keep their own tracks.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

from appliance.common.boxes import Box, Detection
from appliance.common.scores import fuse_scores
from appliance.records.debouncer_state import TrackStateV2 as Track
from appliance.records.frame_events import DetectionResult, VerificationResult
from appliance.tracking.track import compute_match_score, compute_velocity, smooth_box

MAX_TRACK_COUNT = 12
CANDIDATE_TIMEOUT_US = 200_000  # a track without a marker ends this long after its last detection
SCORE_TIME_CONSTANT_MS = 60
DROPOUT_WEIGHT = 0.25  # of a frame without a detection, against one with
VERIFICATION_UPDATE_WEIGHT = 0.7  # of a new verifier score against the track's previous one
MIN_VERIFIED_SCORE = 0.3  # from this score, a verifier's box counts as a detection
# Two positive verifications replace the support that an intermittent proposer cannot give.
INTERMITTENT_SUPPORT_MS, VERIFIED_SUPPORT_MS = 60, 350.0
MAX_SUPPORT_MS = 60_000


def compute_track_score(track: Track) -> float:
    """Return the lesion probability of `track`, from both networks if the verifier has seen it."""
    if track.verifier_score is None:
        return track.score
    return fuse_scores(track.score, track.verifier_score)


def apply_result(tracks: Sequence[Track], result: DetectionResult, elapsed_us: int) -> list[Track]:
    """Return `tracks` and the new tracks after `result`, which is `elapsed_us` after the last."""
    predictions = [track.box.translate_by(*result.shift_xy) for track in tracks]
    matches, unmatched = _match_detections(tracks, predictions, result)
    updated = []
    for index, (track, predicted) in enumerate(zip(tracks, predictions, strict=True)):
        detection = matches.get(index)
        if detection or _should_retain(track, predicted, matches.values(), result.time_us):
            updated.append(_update_track(track, predicted, detection, result, elapsed_us))
    updated += [_start_track(box, score, result.time_us) for box, score in unmatched]
    return _limit_track_count(updated)


def start_verification(tracks: Sequence[Track]) -> list[Track]:
    """Return `tracks` with their boxes saved, since the current frame goes to the verifier."""
    return [replace(track, pending_box=track.box) for track in tracks]


def apply_verification(tracks: Sequence[Track], result: VerificationResult) -> list[Track]:
    """Return `tracks` with the scores of `result`, and tracks for what only the verifier found.

    The result is compared with the boxes that `start_verification` saved, so it can arrive late.
    """
    updated = [_verify_track(track, result) for track in tracks]
    known_boxes = [box for track in tracks for box in (track.box, track.pending_box) if box]
    for box, score in _select_candidates(result.detections):
        if score >= MIN_VERIFIED_SCORE and not any(map(box.overlaps_same_lesion, known_boxes)):
            updated.append(replace(_start_track(box, 0.0, result.time_us), verifier_score=score))
    return _limit_track_count(updated)


def _limit_track_count(tracks: list[Track]) -> list[Track]:
    """Return `tracks` without the lowest-scoring ones that exceed the limit. Markers stay."""
    if len(tracks) <= MAX_TRACK_COUNT:
        return tracks
    ranked = sorted(tracks, key=lambda track: (track.hold_ms is None, -compute_track_score(track)))
    return ranked[:MAX_TRACK_COUNT]


def _start_track(box: Box, score: float, time_us: int) -> Track:
    return Track(
        box=box,
        velocity=(0.0, 0.0),
        last_seen_us=time_us,
        score=score,
        support_ms=0.0,
        travel=0.0,
        verifier_score=None,
        verified_proposer_score=0.0,
        pending_box=None,
        track_id=0,
        hold_ms=None,
        last_marker_us=None,
    )


def _select_candidates(detections: Iterable[Detection]) -> list[Detection]:
    """Return the best detection of each lesion, since a model can output several boxes for one."""
    candidates: list[Detection] = []
    for detection in sorted(detections, key=lambda detection: -detection.score):
        if not any(detection.box.overlaps_same_lesion(other.box) for other in candidates):
            candidates.append(detection)
    return candidates


def _match_detections(
    tracks: Sequence[Track], predictions: Sequence[Box], result: DetectionResult
) -> tuple[dict[int, Detection], list[Detection]]:
    """Return the detections by track index, and the rest. Tracks with a marker have priority."""
    unmatched = _select_candidates(result.detections)
    pairs = []
    for index, (track, predicted) in enumerate(zip(tracks, predictions, strict=True)):
        for detection in unmatched:
            score = compute_match_score(
                track, predicted, detection.box, result.time_us, result.area
            )
            # A marker must not jump to a much weaker detection that is merely near it.
            if score > 1 or (score > 0 and detection.score >= track.score / 3):
                priority = track.hold_ms is not None, track.track_id != 0, score + detection.score
                pairs.append((priority, index, detection))
    matches: dict[int, Detection] = {}
    for _, index, detection in sorted(pairs, reverse=True):
        if index not in matches and detection in unmatched:
            matches[index] = detection
            unmatched.remove(detection)
    return matches, unmatched


def _should_retain(track: Track, predicted: Box, matched: Iterable[Detection], now_us: int) -> bool:
    if any(predicted.overlaps_same_lesion(detection.box) for detection in matched):
        return False  # another track has the same lesion
    is_in_use = track.track_id != 0 or track.pending_box is not None
    return is_in_use or now_us - track.last_seen_us <= CANDIDATE_TIMEOUT_US


def _update_track(
    track: Track,
    predicted: Box,
    detection: Detection | None,
    result: DetectionResult,
    elapsed_us: int,
) -> Track:
    evidence_ms = 0.0 if result.blurred else elapsed_us / 1000
    # Until the track is older than the time constant, its score is the mean of its detections.
    history_ms = min(track.support_ms + elapsed_us / 1000, SCORE_TIME_CONSTANT_MS)
    observed_score = detection.score if detection else 0.0
    weight_ms = evidence_ms if detection else DROPOUT_WEIGHT * evidence_ms
    score = track.score + weight_ms / (weight_ms + history_ms) * (observed_score - track.score)
    if detection:
        box = smooth_box(predicted, detection.box, result.time_us - track.last_seen_us)
        support_ms = min(track.support_ms + evidence_ms, MAX_SUPPORT_MS)
    else:
        box, support_ms = _limit_drift(predicted, result.area), track.support_ms - evidence_ms / 2
    dx, dy = result.shift_xy
    return replace(
        track,
        box=box,
        velocity=compute_velocity(track, box, elapsed_us),
        last_seen_us=result.time_us if detection else track.last_seen_us,
        score=round(score, 3),
        support_ms=round(max(0.0, support_ms), 1),
        travel=round(min(1.0, track.travel + math.sqrt(dx * dx + dy * dy) / result.area.width), 4),
        verifier_score=None if result.verifier == "none" else track.verifier_score,
        pending_box=None if result.verifier == "none" else track.pending_box,
    )


def _limit_drift(box: Box, area: Box) -> Box:
    """Keep a lesion that has left `area` at the edge where it left, which is where it returns."""
    dx = max(area.x1 - box.x2, 0) + min(area.x2 - box.x1, 0)
    dy = max(area.y1 - box.y2, 0) + min(area.y2 - box.y1, 0)
    return box.translate_by(dx, dy)


def _verify_track(track: Track, result: VerificationResult) -> Track:
    if not (pending_box := track.pending_box):
        return track
    score = max(
        (score for box, score in result.detections if pending_box.overlaps_same_lesion(box)),
        default=0.0,
    )
    last_seen_us, support_ms = track.last_seen_us, track.support_ms
    if score >= MIN_VERIFIED_SCORE:
        last_seen_us = max(last_seen_us, result.time_us)
        is_repeated = (track.verifier_score or 0) >= MIN_VERIFIED_SCORE
        if is_repeated and support_ms < INTERMITTENT_SUPPORT_MS:
            support_ms = VERIFIED_SUPPORT_MS
    if track.verifier_score is not None:
        score += (1 - VERIFICATION_UPDATE_WEIGHT) * (track.verifier_score - score)
    return replace(
        track,
        last_seen_us=last_seen_us,
        support_ms=support_ms,
        verifier_score=round(score, 3),
        verified_proposer_score=track.score,
        pending_box=None,
    )
