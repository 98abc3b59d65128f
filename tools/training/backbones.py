"""Backbones. Each returns three feature maps, at strides 8, 16 and 32."""

import timm
from timm.models._efficientnet_blocks import ConvBnAct
from torch import Tensor, nn

from tools.training.blocks import C3, create_conv
from tools.training.recipe import TRANSFORMER_PREFIX
from tools.training.transformer import TransformerBackbone

CSP_BACKBONE_NAME = "yolov5n"


class CspBackbone(nn.Module):
    """YOLOv5n's CSP backbone."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(
            create_conv(3, 16, 6, 2), create_conv(16, 32, 3, 2), C3(32, 32, 1, True)
        )
        self.stages = nn.ModuleList(
            nn.Sequential(create_conv(width // 2, width, 3, 2), C3(width, width, depth, True))
            for width, depth in zip((64, 128, 256), (2, 3, 1), strict=True)
        )

    def forward(self, x: Tensor) -> list[Tensor]:
        """Return the feature maps of the images `x`."""
        maps = [self.stem(x)]
        for stage in self.stages:
            maps.append(stage(maps[-1]))
        return maps[1:]


def create_backbone(name: str, pretrained: bool, light: bool, drop_path: float) -> nn.Module:
    """Return the backbone `name`, with published weights if `pretrained`, truncated if `light`.

    `drop_path` is the stochastic depth of a transformer.
    """
    if name == CSP_BACKBONE_NAME:
        return CspBackbone()
    if name.startswith(TRANSFORMER_PREFIX):
        return TransformerBackbone(name, pretrained, light, drop_path)
    backbone: nn.Module = timm.create_model(
        name, pretrained=pretrained, features_only=True, out_indices=(-3, -2, -1), act_layer=nn.ReLU
    )
    stages = getattr(backbone, "blocks", None)
    if light and stages and isinstance(stages[-1][0], ConvBnAct):
        stages[-1] = nn.Identity()  # a MobileNet's last stage only widens, for its classifier
    return backbone
