"""Hard example mining: the stills and the regions that a network gets wrong."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tools.datasets.stills import LabelledStill
from tools.evaluation.metrics import EvaluatedImage
from tools.training.samples import load_still

# A weight rises linearly to 1 + GAIN: as a polyp's score falls from DETECTED_SCORE to 0, or as a
# false positive's score rises to SATURATING_SCORE.
MISS_GAIN, DETECTED_SCORE = 1.5, 0.5
FALSE_POSITIVE_GAIN, SATURATING_SCORE = 3.0, 0.3
CENTRE_BOX = (0.4, 0.4, 0.6, 0.6)


@dataclass(frozen=True)
class MinedErrors:
    """Per still: a sampling weight, and the score and unit box of its worst false positive."""

    difficulty_weights: NDArray[np.float64]
    false_positive_scores: NDArray[np.float64]
    false_positive_boxes: NDArray[np.float64]

    @classmethod
    def create_empty(cls, still_count: int) -> "MinedErrors":
        """Return the result for `still_count` stills without errors."""
        boxes = np.tile(CENTRE_BOX, (still_count, 1))
        return cls(np.ones(still_count), np.zeros(still_count), boxes)


def mine_errors(
    images: Sequence[EvaluatedImage], partially_labelled: Collection[LabelledStill] = ()
) -> MinedErrors:
    """Return the errors in `images`.

    No box on a `partially_labelled` still counts as false, since it may be an unlabelled polyp.
    """
    errors = MinedErrors.create_empty(len(images))
    for index, image in enumerate(images):
        if image.truth_boxes:
            shortfall = max(0, 1 - image.frame_score / DETECTED_SCORE)
            errors.difficulty_weights[index] += MISS_GAIN * shortfall
        if image.still in partially_labelled:
            continue
        for box, score in image.detections:
            if not any(map(box.compute_intersection_area, image.truth_boxes)):
                origin, end = load_still(image.still).area_xyxy.reshape(2, 2)
                unit_box = (np.reshape(box, (2, 2)) - origin) / (end - origin)
                errors.false_positive_boxes[index] = unit_box.ravel()
                errors.false_positive_scores[index] = score
                severity = min(1, score / SATURATING_SCORE)
                errors.difficulty_weights[index] += FALSE_POSITIVE_GAIN * severity
                break
    return errors
