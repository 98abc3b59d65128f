"""Knowledge distillation: a stronger network's outputs as targets for the student.

DINOv2-base is too slow for the appliance, but its features generalise to other hospitals. It
receives exactly the student's images, so their outputs correspond cell by cell.
"""

from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from appliance.detection.decoders.yolo import BOX_FIELD_COUNT
from tools.training.device import enable_autocast
from tools.training.loss import compute_objectness_loss
from tools.training.network import load_network

FEATURE_WEIGHT, SCORE_WEIGHT, BOX_WEIGHT = 4.0, 1.0, 2.0


class DistillationTargets(NamedTuple):
    """The teacher's outputs for one batch."""

    features: Tensor  # standardised, at stride 16: image × channel × row × column
    levels: list[Tensor]  # the sigmoid of each head's output


class Teacher:
    """The frozen network in the file `weights`, on `device`."""

    def __init__(self, weights: Path, device: torch.device) -> None:
        self.network = load_network(weights).to(device)
        probe = torch.zeros(2, 3, 64, 64, device=device)
        self.channel_count = self.compute_targets(probe).features.shape[1]

    @torch.no_grad()
    def compute_targets(self, pixels: Tensor) -> DistillationTargets:
        """Return the teacher's features and predictions for the network input `pixels`."""
        with enable_autocast(pixels.device):
            features = self.network.extract_features(pixels)
            outputs = self.network.apply_heads(features.levels)
        # Without standardisation, a few large channels would dominate the loss.
        deviation, mean = torch.std_mean(features.middle.float(), (0, 2, 3), keepdim=True)
        standardised = (features.middle - mean) / (deviation + 1e-3)
        return DistillationTargets(standardised, [output.float().sigmoid() for output in outputs])


def compute_distillation_loss(
    features: Tensor, outputs: list[Tensor], targets: DistillationTargets
) -> Tensor:
    """Return the distance of a student's projected `features` and head `outputs` from `targets`."""
    scores = [level[..., BOX_FIELD_COUNT - 1 :: BOX_FIELD_COUNT] for level in targets.levels]
    expected = torch.cat([level.reshape(-1, BOX_FIELD_COUNT) for level in targets.levels])
    actual = torch.cat([output.reshape(-1, BOX_FIELD_COUNT) for output in outputs]).float()
    box_weights = expected[:, 4:].square()  # a box matters only where the teacher detects a polyp
    box_errors = (actual[:, :4].sigmoid() - expected[:, :4]).abs() * box_weights
    return (
        FEATURE_WEIGHT * functional.mse_loss(features.float(), targets.features)
        + SCORE_WEIGHT * compute_objectness_loss(outputs, scores)
        + BOX_WEIGHT * box_errors.sum() / box_weights.sum().clamp(min=1)
    )
