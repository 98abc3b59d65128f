"""When a track's evidence gives it a marker, and when it loses the marker."""

from dataclasses import replace

from appliance.common.boxes import Box
from appliance.records.debouncer_state import TrackStateV2 as Track
from appliance.records.frame_events import DebouncerConfig
from appliance.tracking.tracker import compute_track_score

# While there is a verifier, the proposer alone can confirm a track only from this score.
MIN_UNVERIFIED_SCORE = 0.95
# A track below `mark_score` is confirmed later, down to this ratio of it. Repeats of one image are
# not new evidence, so the camera must also have moved by MIN_WEAK_TRAVEL of the picture's width.
MIN_WEAK_RATIO = 0.5
MIN_WEAK_TRAVEL = 0.05
RETENTION_RATIO = 0.4  # hysteresis: a marker stays while its score is this ratio of `mark_score`
MIN_VISIBLE_FRACTION = 0.3  # of an undetected box; with less in the picture, the lesion has left
ROUNDING_TOLERANCE_MS = 0.5  # so that rounded timestamps do not delay a marker by a frame


def is_confirmable(track: Track, config: DebouncerConfig, has_verifier: bool) -> bool:
    """Return whether `track` has lasted long enough for its score, under `config`."""
    score = compute_track_score(track)
    if has_verifier and track.verifier_score is None and score < MIN_UNVERIFIED_SCORE:
        return False
    ratio = score / config.mark_score
    if ratio >= 1:
        is_confident = score >= config.confident_score
        required_ms: float = (
            config.confirm_confident_ms if is_confident else config.confirm_doubtful_ms
        )
    elif ratio >= MIN_WEAK_RATIO and track.travel >= MIN_WEAK_TRAVEL:
        required_ms = max(config.confirm_doubtful_ms, 1) / (ratio * ratio)
    else:
        return False
    return track.support_ms > max(0, required_ms - ROUNDING_TOLERANCE_MS)


def update_hold(
    track: Track, config: DebouncerConfig, is_detected: bool, elapsed_ms: float, area: Box
) -> Track:
    """Return the marked `track` with its hold time renewed, reduced by `elapsed_ms`, or ended.

    `is_detected` means that a network has just detected it. Otherwise the marker also ends when
    it leaves the picture `area`.
    """
    assert track.hold_ms is not None
    if is_detected and compute_track_score(track) >= RETENTION_RATIO * config.mark_score:
        return replace(track, hold_ms=config.hold_ms)
    visible_fraction = track.box.compute_intersection_area(area) / track.box.area
    hold_ms = round(track.hold_ms - elapsed_ms, 1)
    if hold_ms >= 0 and visible_fraction >= MIN_VISIBLE_FRACTION:
        return replace(track, hold_ms=hold_ms)
    return replace(track, hold_ms=None, support_ms=0.0, verifier_score=None)
