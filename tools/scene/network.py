"""The scene network: the first three stages of MobileNetV4-small, and a small head."""

from typing import Any

import timm
import torch
from torch import Tensor, nn

BACKBONE_NAME = "mobilenetv4_conv_small.e2400_r224_in1k"
INPUT_SIZE = 96
STAGE_CHANNEL_COUNT, HEAD_CHANNEL_COUNT = 96, 192
IMAGENET_MEAN, IMAGENET_DEVIATION = (123.7, 116.3, 103.5), (58.4, 57.1, 57.4)


class SceneNetwork(nn.Module):
    """Maps 8-bit RGB images to two logits: inside the body, and other light.

    The backbone has its published weights if `pretrained`. Its stem and first stage stay frozen,
    because they would take half of the training time.
    """

    def __init__(self, pretrained: bool) -> None:
        super().__init__()
        backbone: Any = timm.create_model(BACKBONE_NAME, pretrained=pretrained)
        self.frozen_layers = nn.Sequential(backbone.conv_stem, backbone.bn1, backbone.blocks[0])
        self.frozen_layers.requires_grad_(False)
        self.stages = nn.Sequential(*backbone.blocks[1:3])
        self.head = nn.Sequential(
            nn.Conv2d(STAGE_CHANNEL_COUNT, HEAD_CHANNEL_COUNT, 1, bias=False),
            nn.BatchNorm2d(HEAD_CHANNEL_COUNT),
            nn.ReLU(),
            nn.Conv2d(HEAD_CHANNEL_COUNT, 2, 1),
        )
        self._mean = torch.tensor(IMAGENET_MEAN).view(1, 3, 1, 1)
        self._deviation = torch.tensor(IMAGENET_DEVIATION).view(1, 3, 1, 1)

    def forward(self, images: Tensor) -> Tensor:
        """Return the logits, N × 2, of `images`, which are N × height × width × 3."""
        normalized = (images.float().permute(0, 3, 1, 2) - self._mean) / self._deviation
        logit_maps: Tensor = self.head(self.stages(self.frozen_layers(normalized)))
        return logit_maps.mean((2, 3))
