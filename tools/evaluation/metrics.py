"""Accuracy metrics of detections on labelled stills."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from appliance.common.boxes import Box, Detection
from tools.datasets.stills import LabelledStill


@dataclass(frozen=True)
class EvaluatedImage:
    """A labelled `still` and a model's `detections` on it, by descending score."""

    still: LabelledStill
    detections: Sequence[Detection]

    @cached_property
    def truth_boxes(self) -> list[Box]:
        """The ground-truth boxes."""
        return [Box(*row) for row in self.still.boxes_xyxy.tolist()]

    @cached_property
    def matches(self) -> list[tuple[float, bool]]:
        """For each detection: its score, and whether it is a polyp's first match at IoU 0.5."""
        unmatched, matches = list(self.truth_boxes), []
        for box, score in self.detections:
            nearest = max(unmatched, key=box.compute_iou, default=None)
            if is_match := nearest is not None and box.compute_iou(nearest) >= 0.5:
                unmatched.remove(nearest)
            matches.append((score, is_match))
        return matches

    @cached_property
    def best_overlaps_polyp(self) -> bool:
        """Whether the highest-scoring detection overlaps a ground-truth box."""
        return any(
            self.detections[0].box.compute_intersection_area(polyp) for polyp in self.truth_boxes
        )

    @cached_property
    def frame_score(self) -> float:
        """The highest threshold at which the image is a true or false positive (overlap rule)."""
        truth = self.truth_boxes
        scores = (
            score
            for box, score in self.detections
            if not truth or any(box.compute_intersection_area(polyp) for polyp in truth)
        )
        return max(scores, default=0.0)


def compute_average_precision(images: Sequence[EvaluatedImage]) -> float:
    """Return the AP of `images` at IoU 0.5: the area under the precision envelope.

    Detections with equal scores enter the curve together.
    """
    matches = np.array([match for image in images for match in image.matches]).reshape(-1, 2)
    _, score_rank = np.unique(-matches[:, 0], return_inverse=True)
    match_counts = np.bincount(score_rank, matches[:, 1])
    precision = match_counts.cumsum() / np.bincount(score_rank).cumsum()
    envelope = np.maximum.accumulate(precision[::-1])[::-1]
    return float(envelope @ match_counts) / max(1, sum(len(image.truth_boxes) for image in images))


def compute_f1(images: Sequence[EvaluatedImage], threshold: float) -> float:
    """Return the F1 score, at IoU 0.5, of the detections in `images` that reach `threshold`."""
    outcomes = [
        is_match for image in images for score, is_match in image.matches if score >= threshold
    ]
    return (
        2 * sum(outcomes) / max(1, len(outcomes) + sum(len(image.truth_boxes) for image in images))
    )


def find_threshold(images: Sequence[EvaluatedImage], specificity: float) -> float:
    """Return the lowest threshold, in steps of 0.001, that gives `specificity` on `images`."""
    scores = [image.frame_score for image in images if not image.truth_boxes]
    return round(float(np.quantile(scores, specificity, method="inverted_cdf")) + 0.001, 3)


def count_flagged_frames(
    images: Sequence[EvaluatedImage], threshold: float, with_polyp: bool
) -> tuple[int, int]:
    """Count the `images` whose frame score reaches `threshold`.

    Returns the flagged count and the total, of the positives if `with_polyp`, else of the
    negatives.
    """
    scores = [image.frame_score for image in images if bool(image.truth_boxes) == with_polyp]
    return sum(score >= threshold for score in scores), len(scores)


def compute_sensitivity(images: Sequence[EvaluatedImage], specificity: float) -> float:
    """Return the frame sensitivity on `images` at the threshold that gives `specificity`."""
    flagged_count, positive_count = count_flagged_frames(
        images, find_threshold(images, specificity), with_polyp=True
    )
    return flagged_count / positive_count
