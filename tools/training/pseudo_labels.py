"""Pseudo-labelling: boxes from a teacher network, for stills that are known to show a polyp."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import mean

import numpy as np

from appliance.common.boxes import Box, Detection
from tools.datasets.stills import LabelledStill
from tools.training.inference import detect_stills
from tools.training.network import YoloV5

FLIPS = ((), (0,), (1,), (0, 1))
MIN_MATCH_IOU = 0.4
# A still with a box between these scores is ambiguous, and gets no label.
MAX_BACKGROUND_SCORE, MIN_LABEL_SCORE = 0.2, 0.35


def select_label_boxes(flipped_detections: Sequence[Sequence[Detection]]) -> list[Box]:
    """Return the boxes that the `flipped_detections` of one still agree on; none if ambiguous."""

    def compute_mean_score(box: Box) -> float:
        return mean(
            max(
                (score for other, score in view if other.compute_iou(box) > MIN_MATCH_IOU),
                default=0,
            )
            for view in flipped_detections
        )

    scored = ((compute_mean_score(box), box) for view in flipped_detections for box, _ in view)
    boxes: list[Box] = []
    for score, box in sorted(scored, reverse=True):
        if score > MAX_BACKGROUND_SCORE and not any(map(box.overlaps_same_lesion, boxes)):
            if score < MIN_LABEL_SCORE:
                return []
            boxes.append(box)
    return boxes


def label_stills(
    network: YoloV5, stills: Sequence[LabelledStill], size: int
) -> list[LabelledStill]:
    """Return those of `stills` that `network` labels unambiguously at `size`, with its boxes."""
    per_still = zip(*(detect_stills(network, stills, size, axes) for axes in FLIPS), strict=True)
    return [
        replace(still, boxes_xyxy=np.array(boxes, np.float32))
        for still, boxes in zip(stills, map(select_label_boxes, per_still), strict=True)
        if boxes
    ]
