"""The geometry of one track: matching a detection to it, and moving it.

Only correctly rounded floating-point operations are used, so that recomputing a journal gives
identical boxes on every processor.
"""

import math

from appliance.common.boxes import Box
from appliance.records.debouncer_state import TrackStateV2 as Track

MAX_SPEED_WIDTHS_PER_S = 2.5  # in widths of the picture area
MAX_EXTRAPOLATION_US = 100_000
SMOOTHING_TIME_CONSTANT_US = 50_000
# An edge that moves by this fraction of the box size is motion, not jitter, and is not smoothed.
MAX_JITTER_FRACTION = 0.15
MIN_MATCH_IOU = 0.15
MAX_AREA_RATIO = 3  # for a match by distance


def compute_match_score(track: Track, predicted: Box, box: Box, time_us: int, area: Box) -> float:
    """Return how well `box`, detected at `time_us` in the picture `area`, matches `track`.

    `predicted` is the track's box after the camera's motion. A match by overlap scores above 1, a
    match by distance from 0 to 1, and no match 0 or less.
    """
    overlap = max(predicted.compute_iou(box), track.box.compute_iou(box))
    if overlap > MIN_MATCH_IOU or predicted.overlaps_same_lesion(box):
        return 1 + overlap
    if max(box.area, predicted.area) > MAX_AREA_RATIO * min(box.area, predicted.area):
        return 0.0
    unseen_us = min(time_us - track.last_seen_us, MAX_EXTRAPOLATION_US)
    max_travel = MAX_SPEED_WIDTHS_PER_S * area.width * unseen_us / 1e6
    if track.track_id and track.hold_ms is None:
        # Another lesion that took the ID of an ended marker would get no tone.
        max_travel = math.sqrt(predicted.area) / 2
    dx, dy = box.centre[0] - predicted.centre[0], box.centre[1] - predicted.centre[1]
    return 1 - math.sqrt(dx * dx + dy * dy) / (max_travel + math.sqrt(box.area) / 2)


def smooth_box(predicted: Box, detected: Box, elapsed_us: int) -> Box:
    """Return `predicted` moved towards `detected`, which is `elapsed_us` newer than the track."""
    edges = list(zip(predicted, detected, strict=True))
    min_weight = elapsed_us / (elapsed_us + SMOOTHING_TIME_CONSTANT_US)
    max_change = max(abs(new - old) for old, new in edges)
    motion_weight = max_change / (MAX_JITTER_FRACTION * math.sqrt(predicted.area))
    weight = min(1.0, max(min_weight, motion_weight))
    return Box(*(round(old + weight * (new - old), 1) for old, new in edges))


def compute_velocity(track: Track, box: Box, elapsed_us: int) -> tuple[float, float]:
    """Return the velocity of `track`, in pixels per ms, after it moved to `box` in `elapsed_us`."""
    weight = elapsed_us / (elapsed_us + SMOOTHING_TIME_CONSTANT_US / 2)

    def compute_component(axis: int) -> float:
        # Only what two opposite edges have in common is motion. The rest is a change of size.
        shifts = box[axis] - track.box[axis], box[axis + 2] - track.box[axis + 2], 0.0
        measured = sorted(shifts)[1] * 1000 / elapsed_us
        return round(track.velocity[axis] + weight * (measured - track.velocity[axis]), 3)

    return compute_component(0), compute_component(1)


def extrapolate_box(track: Track, elapsed_us: int) -> Box:
    """Return the box of `track`, `elapsed_us` after the last result."""
    elapsed_ms = min(elapsed_us, MAX_EXTRAPOLATION_US) / 1000
    return track.box.translate_by(track.velocity[0] * elapsed_ms, track.velocity[1] * elapsed_ms)
