"""Soft non-maximum suppression with box voting.

It uses plain Python arithmetic: only a few dozen rows have a score, and after inference has evicted
the CPU caches, each kind of NumPy call costs more than that work.
"""

from collections.abc import Iterable, Sequence
from operator import itemgetter

from appliance.common.boxes import SAME_LESION_MIN_OVERLAP, Box, Detection

Candidate = tuple[float, float, float, float, float, float]  # score, x1, y1, x2, y2, area

VOTING_MIN_IOU = 0.6
SUPPRESSED_SCORE_FACTOR = 0.25
MAX_DETECTIONS = 12


def merge_overlapping_boxes(rows: Iterable[Sequence[float]], min_score: float) -> list[Detection]:
    """Return the detections of at least `min_score` in `rows` of (x1, y1, x2, y2, score).

    They are sorted by descending score. Nearly identical boxes are averaged, which stabilizes the
    marker. A different box on the same lesion keeps `SUPPRESSED_SCORE_FACTOR` of its score.
    """
    candidates = [
        (score, x1, y1, x2, y2, area)
        for x1, y1, x2, y2, score in rows
        if score >= min_score and x2 > x1 and (area := (x2 - x1) * (y2 - y1)) >= 1
    ]
    detections: list[Detection] = []
    while candidates and len(detections) < MAX_DETECTIONS:
        detection, candidates = _extract_best_detection(candidates, min_score)
        detections.append(detection)
    return detections


def _extract_best_detection(
    candidates: list[Candidate], min_score: float
) -> tuple[Detection, list[Candidate]]:
    """Return the highest-scoring detection, and the candidates that remain after suppression."""
    best_score, left, top, right, bottom, best_area = max(candidates, key=itemgetter(0))
    total_weight = x1_sum = y1_sum = x2_sum = y2_sum = 0.0
    remaining = []
    for candidate in candidates:
        score, x1, y1, x2, y2, area = candidate
        # Conditional expressions are several times as fast as calls to min and max.
        width = (x2 if x2 < right else right) - (x1 if x1 > left else left)
        height = (y2 if y2 < bottom else bottom) - (y1 if y1 > top else top)
        intersection = width * height if width > 0 and height > 0 else 0.0
        if intersection > VOTING_MIN_IOU * (area + best_area - intersection):
            weight = score * score
            total_weight += weight
            x1_sum += weight * x1
            y1_sum += weight * y1
            x2_sum += weight * x2
            y2_sum += weight * y2
        elif intersection <= SAME_LESION_MIN_OVERLAP * (area if area < best_area else best_area):
            remaining.append(candidate)
        elif score * SUPPRESSED_SCORE_FACTOR >= min_score:
            remaining.append((score * SUPPRESSED_SCORE_FACTOR, x1, y1, x2, y2, area))
    box = Box(
        x1_sum / total_weight, y1_sum / total_weight, x2_sum / total_weight, y2_sum / total_weight
    )
    return Detection(box, best_score), remaining
