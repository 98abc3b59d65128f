"""The motion model of one lesion.

Only correctly rounded floating-point operations are used, so that recomputing a journal gives
identical boxes on every processor.
"""

import math
from dataclasses import dataclass, replace

from appliance.common.boxes import Box, Detection

MAX_SPEED_WIDTHS_PER_S = 2.5  # in widths of the picture area
MAX_EXTRAPOLATION_US = 100_000  # the velocity is applied for this long after the last detection
SMOOTHING_TIME_CONSTANT_US = 50_000
# An edge that moves by this fraction of the box size is motion, not jitter, and is not smoothed.
MAX_JITTER_FRACTION = 0.15
MIN_MATCH_IOU = 0.15
MAX_AREA_RATIO = 3  # for a match by distance


@dataclass(frozen=True, slots=True)
class Track:
    """One lesion, or one candidate for a lesion, across frames.

    Attributes:
        box: The smoothed bounding box at `last_seen_us`.
        score: The score of the last matched detection.
        last_seen_us: The frame timestamp of that detection.
        velocity: Pixels per microsecond, in x and y.
        evidence: Progress towards confirmation, from 0 to 1.
        track_id: The marker's track number, or 0 until the track is confirmed.
    """

    box: Box
    score: float
    last_seen_us: int
    velocity: tuple[float, float] = (0.0, 0.0)
    evidence: float = 0.0
    track_id: int = 0

    @property
    def is_confirmed(self) -> bool:
        """Whether the track is displayed as a marker."""
        return self.track_id != 0

    def predict_box(self, time_us: int) -> Box:
        """Return the bounding box extrapolated to `time_us`."""
        elapsed_us = self._get_extrapolation_us(time_us)
        return self.box.translate_by(self.velocity[0] * elapsed_us, self.velocity[1] * elapsed_us)

    def compute_match_score(self, box: Box, time_us: int, area: Box) -> float:
        """Return how well `box`, detected at `time_us` in the picture `area`, matches this track.

        A match by overlap scores above 1, a match by distance from 0 to 1, and no match 0 or less.
        """
        predicted = self.predict_box(time_us)
        overlap = max(predicted.compute_iou(box), self.box.compute_iou(box))
        if overlap > MIN_MATCH_IOU:
            return 1 + overlap
        if max(box.area, predicted.area) > MAX_AREA_RATIO * min(box.area, predicted.area):
            return 0.0
        max_travel = MAX_SPEED_WIDTHS_PER_S * area.width * self._get_extrapolation_us(time_us) / 1e6
        dx, dy = box.centre[0] - predicted.centre[0], box.centre[1] - predicted.centre[1]
        return 1 - math.sqrt(dx * dx + dy * dy) / (max_travel + math.sqrt(box.area) / 2)

    def with_detection(self, detection: Detection, time_us: int) -> "Track":
        """Return this track with its box and velocity updated by `detection` at `time_us`."""
        elapsed_us = time_us - self.last_seen_us
        box = self._smooth_box(detection.box, elapsed_us)
        weight = elapsed_us / (elapsed_us + SMOOTHING_TIME_CONSTANT_US / 2)
        vx, vy = self.velocity
        velocity = (
            vx + weight * (_compute_translation(box[::2], self.box[::2]) / elapsed_us - vx),
            vy + weight * (_compute_translation(box[1::2], self.box[1::2]) / elapsed_us - vy),
        )
        return replace(
            self, box=box, score=detection.score, last_seen_us=time_us, velocity=velocity
        )

    def _get_extrapolation_us(self, time_us: int) -> int:
        return min(time_us - self.last_seen_us, MAX_EXTRAPOLATION_US)

    def _smooth_box(self, detected: Box, elapsed_us: int) -> Box:
        edges = list(zip(self.box, detected, strict=True))
        min_weight = elapsed_us / (elapsed_us + SMOOTHING_TIME_CONSTANT_US)
        max_change = max(abs(new - old) for old, new in edges)
        motion_weight = max_change / (MAX_JITTER_FRACTION * math.sqrt(self.box.area))
        weight = min(1.0, max(min_weight, motion_weight))
        return Box(*(old + weight * (new - old) for old, new in edges))


def _compute_translation(new_edges: tuple[float, ...], old_edges: tuple[float, ...]) -> float:
    """Return the displacement common to two opposite edges. One edge alone is a change of size."""
    return sorted((new_edges[0] - old_edges[0], new_edges[1] - old_edges[1], 0.0))[1]
