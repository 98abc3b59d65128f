"""Model format 1: a stretched RGB image in, and the raw logits of YOLOv5's heads out.

Decoding is not in the model's graph, where INT8 would give coordinates and scores the same scale.
It uses plain Python arithmetic, for the reason given in `suppression`.
"""

import math
from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from appliance.common.boxes import Box, Detection
from appliance.detection.model_card import ModelCard
from appliance.detection.runtimes import Runtime
from appliance.detection.suppression import merge_overlapping_boxes
from appliance.video.frame import Frame
from appliance.video.resize import crop_and_resize

Logits = NDArray[np.float32]
Anchors = Sequence[Sequence[tuple[float, float]]]

STRIDES = (8, 16, 32)
BOX_FIELD_COUNT = 5  # x, y, width, height, objectness
OBJECTNESS_COLUMN = 4


class YoloDecoder:
    """Decodes the logits of a network with a `size` × `size` input and `anchors` per level."""

    def __init__(self, size: int, anchors: Anchors) -> None:
        # Per row: the cell's centre and size, and half the anchor's size, as fractions of `size`.
        self._priors: list[tuple[float, float, float, float, float]] = []
        for stride, level_anchors in zip(STRIDES, anchors, strict=True):
            cell = stride / size
            self._priors += [
                ((x + 0.5) * cell, (y + 0.5) * cell, cell, width / size / 2, height / size / 2)
                for y in range(size // stride)
                for x in range(size // stride)
                for width, height in level_anchors
            ]

    def decode_logits(self, logits: Logits, area: Box, min_score: float) -> list[Detection]:
        """Return the detections of at least `min_score`, best first, in source pixels.

        `logits` has one row per anchor, ordered by level, grid row, grid column and anchor. `area`
        is the part of the source that was stretched to the network's input.
        """
        min_logit = math.log(min_score / (1 - min_score))
        (indices,) = (logits[:, OBJECTNESS_COLUMN] >= min_logit).nonzero()
        # YOLOv5's formulas use twice the sigmoid, which is 1 + tanh of half the logit.
        values = np.tanh(0.5 * logits.take(indices, 0)).tolist()
        left, top, width, height = area.x1, area.y1, area.width, area.height
        rows = []
        for index, (dx, dy, dw, dh, objectness) in zip(indices.tolist(), values, strict=True):
            x, y, cell, half_width, half_height = self._priors[index]
            x, y = x + dx * cell, y + dy * cell
            half_width, half_height = half_width * (1 + dw) ** 2, half_height * (1 + dh) ** 2
            x1, y1, x2, y2 = x - half_width, y - half_height, x + half_width, y + half_height
            x1, x2 = left + width * (x1 if x1 > 0 else 0), left + width * (x2 if x2 < 1 else 1)
            y1, y2 = top + height * (y1 if y1 > 0 else 0), top + height * (y2 if y2 < 1 else 1)
            rows.append((x1, y1, x2, y2, 0.5 + 0.5 * objectness))
        return merge_overlapping_boxes(rows, min_score)


class RawYoloNetwork:
    """The `DetectionNetwork` for a format 1 `card`, whose model is loaded in `runtime`."""

    load_error_hint: ClassVar[str] = ""

    def __init__(self, runtime: Runtime, card: ModelCard) -> None:
        assert card.anchors, "ModelCard requires anchors in format 1"
        self._runtime = runtime
        self._size_wh = (card.size, card.size)
        self._decoder = YoloDecoder(card.size, card.anchors)

    def find_lesions(self, frame: Frame, area: Box, min_score: float) -> list[Detection]:
        """Return the detections of at least `min_score` in the `area` of `frame`, best first."""
        logits = self._runtime.run_inference(crop_and_resize(frame, area, self._size_wh))[0]
        return self._decoder.decode_logits(logits, area, min_score)
