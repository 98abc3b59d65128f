"""YOLOv5's target assignment and loss, for one class."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from appliance.detection.decoders.yolo import BOX_FIELD_COUNT, STRIDES
from tools.training.network import ANCHORS

MAX_ANCHOR_RATIO = 3.0
LEVEL_WEIGHTS = (4.0, 1.0, 0.4)
BOX_WEIGHT, OBJECT_WEIGHT = 1.5, 10.0


def _compute_area(wh: Tensor) -> Tensor:
    return wh[:, 0] * wh[:, 1]  # the gradient of prod() forces a GPU synchronisation


def compute_complete_iou(a_xywh: Tensor, b_xywh: Tensor) -> tuple[Tensor, Tensor]:
    """Return the IoU of the boxes `a_xywh` and `b_xywh`, and their complete IoU (CIoU)."""
    (a_xy, a_wh), (b_xy, b_wh) = a_xywh.chunk(2, 1), b_xywh.chunk(2, 1)
    lows = torch.stack([a_xy - a_wh / 2, b_xy - b_wh / 2])
    highs = torch.stack([a_xy + a_wh / 2, b_xy + b_wh / 2])
    intersection = _compute_area((highs.amin(0) - lows.amax(0)).clamp(min=0))
    iou = intersection / (_compute_area(a_wh) + _compute_area(b_wh) - intersection + 1e-7)
    distance = (a_xy - b_xy).square().sum(1) / (highs.amax(0) - lows.amin(0)).square().sum(1)
    aspect = (2 / math.pi * (torch.atan2(*a_wh.T) - torch.atan2(*b_wh.T))).square()
    return iou, iou - distance - aspect * (aspect / (1 - iou + aspect + 1e-7)).detach()


def assign_targets(targets: Tensor, size: int, image_count: int) -> tuple[Tensor, Tensor]:
    """Assign `targets` to anchors of similar shape, in their own cell and the two nearest ones.

    Returns the anchors' row indices, ordered by level, image, row, column and anchor for
    `image_count` images of `size`. For each row it also returns the target's box relative to the
    cell's corner, and the anchor's sides, all in cells.
    """
    rows, expected, row_offset = [], [], 0
    for stride, level in zip(STRIDES, ANCHORS, strict=True):
        grid_size, anchors = size // stride, torch.tensor(level) / stride
        boxes = targets[:, 1:] * grid_size
        ratio = boxes[:, None, 2:] / anchors
        target, anchor = torch.where(torch.maximum(ratio, 1 / ratio).amax(2) < MAX_ANCHOR_RATIO)
        own_cell = boxes[target, :2].floor()
        direction = torch.where(boxes[target, :2] - own_cell < 0.5, -1, 1)
        cell = torch.cat([own_cell, *(own_cell + direction * axis for axis in torch.eye(2))])
        inside = ((cell >= 0) & (cell < grid_size)).all(1)
        target, anchor, cell = target.repeat(3)[inside], anchor.repeat(3)[inside], cell[inside]
        cell_index = (targets[target, 0].long() * grid_size + cell[:, 1].long()) * grid_size + cell[
            :, 0
        ].long()
        rows.append(row_offset + cell_index * len(level) + anchor)
        expected.append(
            torch.cat([boxes[target, :2] - cell, boxes[target, 2:], anchors[anchor]], 1)
        )
        row_offset += image_count * grid_size * grid_size * len(level)
    return torch.cat(rows), torch.cat(expected)


def compute_objectness_loss(outputs: list[Tensor], expected: list[Tensor]) -> Tensor:
    """Return the cross entropy of the objectness logits in `outputs` and the `expected` scores."""
    logits = (output[..., BOX_FIELD_COUNT - 1 :: BOX_FIELD_COUNT].float() for output in outputs)
    losses = [
        weight * functional.binary_cross_entropy_with_logits(level, scores.reshape(level.shape))
        for level, scores, weight in zip(logits, expected, LEVEL_WEIGHTS, strict=True)
    ]
    return OBJECT_WEIGHT * torch.stack(losses).sum()


def compute_yolo_loss(outputs: list[Tensor], targets: Tensor) -> Tensor:
    """Return the box and objectness loss of the head `outputs` for a batch's `targets`.

    `targets` stay on the CPU, because assigning them there avoids a GPU synchronisation.
    """
    levels = [output.reshape(-1, BOX_FIELD_COUNT) for output in outputs]
    logits = torch.cat(levels).float()
    assigned = assign_targets(targets, outputs[0].shape[1] * STRIDES[0], len(outputs[0]))
    rows, expected = (tensor.to(logits.device, non_blocking=True) for tensor in assigned)
    xy, wh = (2 * logits.index_select(0, rows)[:, :4].sigmoid()).chunk(2, 1)
    boxes = torch.cat([xy - 0.5, wh.square() * expected[:, 4:]], 1)
    iou, complete_iou = compute_complete_iou(boxes, expected[:, :4])
    scores = torch.zeros_like(logits[:, 4]).scatter_reduce(0, rows, iou.detach(), "amax")
    box_loss = BOX_WEIGHT * (1 - complete_iou).sum() / max(1, len(rows))
    return box_loss + compute_objectness_loss(
        outputs, list(torch.split(scores, [len(x) for x in levels]))
    )


def compute_mask_loss(logits: Tensor, masks: Tensor) -> Tensor:
    """Return the cross entropy and Dice loss of `logits` against the polyp `masks`."""
    predicted, image_axes = logits.sigmoid(), (1, 2, 3)
    overlap_ratio = (2 * (predicted * masks).sum(image_axes) + 1) / (
        (predicted + masks).sum(image_axes) + 1
    )
    return functional.binary_cross_entropy_with_logits(logits, masks) + 0.5 * (
        1 - overlap_ratio.mean()
    )
