"""YOLOv5: a backbone, the SPPF and PAN neck, and the anchor head."""

from pathlib import Path
from typing import NamedTuple

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from appliance.detection.decoders.yolo import BOX_FIELD_COUNT
from tools.training.backbones import create_backbone
from tools.training.blocks import C3, SPPF, create_conv, upsample_2x
from tools.training.recipe import read_recipe

WIDTHS, LIGHT_WIDTHS = (64, 128, 256), (48, 64, 128)
ANCHORS = (
    ((16.0, 16.0), (26.0, 32.0), (42.0, 38.0)),
    ((52.0, 62.0), (78.0, 70.0), (80.0, 104.0)),
    ((124.0, 118.0), (150.0, 180.0), (230.0, 230.0)),
)
IMAGENET_MEAN, IMAGENET_STD = 114.0, 58.0  # equal for all channels, so INT8 needs one scale


class FeatureMaps(NamedTuple):
    """The intermediate feature maps of one forward pass."""

    levels: list[Tensor]  # the inputs of the heads
    middle: Tensor  # the backbone's map at stride 16
    coarse: list[Tensor]  # its map at stride 32, before and after pooling


class YoloV5(nn.Module):
    """Maps RGB images in 0..255 to three raw head outputs.

    `backbone`, `light`, `dropout` and `drop_path` are as in `Recipe`. `pretrained` downloads the
    backbone's published weights.
    """

    def __init__(
        self,
        backbone: str,
        light: bool = False,
        pretrained: bool = False,
        dropout: float = 0.0,
        drop_path: float = 0.0,
    ) -> None:
        super().__init__()
        self.backbone = create_backbone(backbone, pretrained, light, drop_path).eval()
        with torch.no_grad():
            channels = [x.shape[1] for x in self.backbone(torch.zeros(1, 3, 64, 64))]
        self.backbone.train()
        fine, middle, coarse = widths = LIGHT_WIDTHS if light else WIDTHS
        self.pool = SPPF(channels[2], coarse)
        self.lateral5, self.down4 = create_conv(coarse, middle), C3(middle + channels[1], middle)
        self.lateral4, self.down3 = create_conv(middle, fine), C3(fine + channels[0], fine)
        self.stride3, self.up4 = create_conv(fine, fine, 3, 2), C3(2 * fine, middle)
        self.stride4, self.up5 = create_conv(middle, middle, 3, 2), C3(2 * middle, coarse)
        self.dropout = nn.Dropout(dropout)
        heads = [
            nn.Conv2d(width, len(anchors) * BOX_FIELD_COUNT, 1)
            for width, anchors in zip(widths, ANCHORS, strict=True)
        ]
        for head in heads:
            assert head.bias is not None
            head.bias.data[
                BOX_FIELD_COUNT - 1 :: BOX_FIELD_COUNT
            ] = -5.0  # nearly every cell is background
        self.heads = nn.ModuleList(heads)

    def extract_features(self, pixels: Tensor) -> FeatureMaps:
        """Run the backbone and the neck on the NCHW images `pixels`."""
        c3, c4, c5 = self.backbone((pixels - IMAGENET_MEAN) / IMAGENET_STD)
        pooled = self.pool(c5)
        lateral5 = self.lateral5(self.dropout(pooled))
        lateral4 = self.lateral4(self.down4(torch.cat([upsample_2x(lateral5), c4], 1)))
        p3 = self.down3(torch.cat([upsample_2x(lateral4), c3], 1))
        p4 = self.up4(torch.cat([self.stride3(p3), lateral4], 1))
        p5 = self.up5(torch.cat([self.stride4(p4), lateral5], 1))
        return FeatureMaps([p3, p4, p5], c4, [c5, pooled])

    def apply_heads(self, levels: list[Tensor]) -> list[Tensor]:
        """Return the logits for each of `levels`: image × row × column × (anchor, field)."""
        return [head(x).permute(0, 2, 3, 1) for head, x in zip(self.heads, levels, strict=True)]

    def forward(self, pixels: Tensor) -> list[Tensor]:
        """Return the logits of each level for the NCHW images `pixels`."""
        return self.apply_heads(self.extract_features(pixels).levels)


def save_network(network: YoloV5, weights: Path, metadata: dict[str, str]) -> None:
    """Write `network` and `metadata` to the file `weights`.

    Kernels are stored in FP16, which halves the file. Variances would underflow in it.
    """
    tensors = {
        name: tensor.half() if tensor.ndim > 1 else tensor
        for name, tensor in network.state_dict().items()
    }
    save_file({name: tensor.contiguous() for name, tensor in tensors.items()}, weights, metadata)


def load_network(weights: Path) -> YoloV5:
    """Return the network in the file `weights`, in evaluation mode."""
    recipe = read_recipe(weights)
    network = YoloV5(recipe.backbone, recipe.light)
    network.load_state_dict(load_file(weights))
    return network.eval()
