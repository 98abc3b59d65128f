"""Batched inference of a network in training, with the appliance's own decoder."""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np
import torch

from appliance.common.boxes import Box, Detection
from appliance.detection.decoders.yolo import BOX_FIELD_COUNT, YoloDecoder
from tools.datasets.stills import LabelledStill
from tools.evaluation.metrics import EvaluatedImage
from tools.training.device import to_network_input
from tools.training.network import ANCHORS, YoloV5
from tools.training.samples import load_still

BATCH_SIZE = 32
MIN_SCORE = 0.01


@torch.no_grad()
def detect_stills(
    network: YoloV5, stills: Sequence[LabelledStill], size: int, flip_axes: tuple[int, ...] = ()
) -> Iterator[list[Detection]]:
    """Yield the detections of `network` at input `size` on each of `stills`, in its pixels.

    The network sees the images flipped along `flip_axes` (0 for rows, 1 for columns).
    """
    decoder, device = YoloDecoder(size, ANCHORS), next(network.parameters()).device
    for start in range(0, len(stills), BATCH_SIZE):
        batch = [load_still(still) for still in stills[start : start + BATCH_SIZE]]
        images = [
            cv2.resize(np.flip(still.sample.image, flip_axes), (size, size)) for still in batch
        ]
        levels = network(to_network_input(torch.from_numpy(np.stack(images)), device))
        logits = torch.cat([level.reshape(len(batch), -1, BOX_FIELD_COUNT) for level in levels], 1)
        for still, rows in zip(batch, logits.cpu().numpy(), strict=True):
            area = Box(*still.area_xyxy.tolist())
            yield [
                Detection(_flip_box(box, area, flip_axes), score)
                for box, score in decoder.decode_logits(rows, area, MIN_SCORE)
            ]


def _flip_box(box: Box, area: Box, flip_axes: tuple[int, ...]) -> Box:
    x1, y1, x2, y2 = box
    if 0 in flip_axes:
        y1, y2 = area.y1 + area.y2 - y2, area.y1 + area.y2 - y1
    if 1 in flip_axes:
        x1, x2 = area.x1 + area.x2 - x2, area.x1 + area.x2 - x1
    return Box(x1, y1, x2, y2)


def evaluate_network(
    network: YoloV5, stills: Sequence[LabelledStill], size: int
) -> list[EvaluatedImage]:
    """Return each of `stills` with the detections of `network` at input `size`."""
    return list(map(EvaluatedImage, stills, detect_stills(network, stills, size)))
