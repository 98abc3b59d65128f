"""DINOv2 as a backbone. Its features generalise to other hospitals better than ImageNet's."""

from typing import Any

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional

from tools.training.blocks import create_conv

PATCH_SIZE, GRID_SIZE = (
    16,
    14,
)  # patches are resampled from 14 pixels, to fit the neck's strides
FINE_CHANNELS = 48
EPSILON = 1e-6


def _fold_input_norm(norm: nn.LayerNorm, layer: nn.Linear) -> tuple[Tensor, Tensor]:
    """Return the weights and bias of `layer`, with the affine part of the preceding `norm`."""
    return layer.weight * norm.weight, layer.bias + (layer.weight * norm.bias).sum(1)


def _fold_output_scale(layer: nn.Linear, scale: Tensor) -> tuple[Tensor, Tensor]:
    return layer.weight * scale[:, None], layer.bias * scale


def _normalize_tokens(tokens: Tensor, token_count: int, width: int) -> Tensor:
    """Normalise image by image: OpenVINO quantizes a normalised 2-D tensor slowly."""
    return functional.layer_norm(tokens.reshape(-1, token_count, width), (width,), eps=EPSILON)


def _run_block(block: Any, tokens: Tensor, token_count: int) -> Tensor:
    """Compute timm's `block` in the form that runs fastest in INT8.

    There is one row per token, every scale is folded into the weights, and no tensor is split.
    """
    attention, mlp, width = block.attn, block.mlp, block.attn.proj.in_features
    weights, biases = _fold_input_norm(block.norm1, attention.qkv)
    normed = _normalize_tokens(tokens, token_count, width).reshape(-1, width)

    def project_heads(part_index: int, scale: float = 1.0) -> Tensor:
        rows = slice(part_index * width, (part_index + 1) * width)
        projected = functional.linear(normed, weights[rows] * scale, biases[rows] * scale)
        return projected.reshape(-1, token_count, attention.num_heads, attention.head_dim)

    attention_logits = project_heads(0, attention.scale).transpose(1, 2) @ project_heads(1).permute(
        0, 2, 3, 1
    )
    attended = (
        (attention_logits.softmax(-1) @ project_heads(2).transpose(1, 2))
        .transpose(1, 2)
        .reshape(-1, width)
    )
    tokens = tokens + functional.linear(
        attended, *_fold_output_scale(attention.proj, block.ls1.gamma)
    )
    normed = _normalize_tokens(tokens, token_count, width).reshape(-1, width)
    hidden = mlp.act(functional.linear(normed, *_fold_input_norm(block.norm2, mlp.fc1)))
    return tokens + functional.linear(hidden, *_fold_output_scale(mlp.fc2, block.ls2.gamma))


class TransformerBackbone(nn.Module):
    """The timm DINOv2 model `name`, with the parameters of `create_backbone`."""

    def __init__(self, name: str, pretrained: bool, light: bool, drop_path: float = 0.0) -> None:
        super().__init__()
        vit: Any = timm.create_model(
            name,
            pretrained,
            img_size=GRID_SIZE * PATCH_SIZE,
            patch_size=PATCH_SIZE,
            drop_path_rate=drop_path,
        )
        if light:  # the last third encodes global semantics, and adds little to detection
            vit.blocks = vit.blocks[: len(vit.blocks) * 2 // 3]
        vit.norm = nn.Identity()
        self.vit: Any = vit
        self.quarters = create_conv(vit.embed_dim, 4 * FINE_CHANNELS)

    def _embed_patches(self, x: Tensor, grid_size: int) -> Tensor:
        class_position, patch_positions = self.vit.pos_embed.split((1, GRID_SIZE * GRID_SIZE), 1)
        if grid_size != GRID_SIZE:
            grid = patch_positions.transpose(1, 2).reshape(1, -1, GRID_SIZE, GRID_SIZE)
            patch_positions = (
                functional.interpolate(grid, grid_size, mode="bicubic").flatten(2).transpose(1, 2)
            )
        patches = self.vit.patch_embed.proj(x).flatten(2).transpose(1, 2) + patch_positions
        return torch.cat(
            [(self.vit.cls_token + class_position).expand(x.shape[0], -1, -1), patches], 1
        )

    def forward(self, x: Tensor) -> list[Tensor]:
        """Return the feature maps of the images `x`."""
        vit, width, grid_size = self.vit, self.vit.embed_dim, int(x.shape[-1]) // PATCH_SIZE
        token_count = grid_size * grid_size + 1  # with the class token
        states = [self._embed_patches(x, grid_size).reshape(-1, width)]
        for block in vit.blocks:
            if self.training:  # timm's form has fused attention and stochastic depth
                tokens = block(states[-1].reshape(-1, token_count, width))
                states.append(tokens.reshape(-1, width))
            else:
                states.append(_run_block(block, states[-1], token_count))

        def to_feature_map(quarter: int) -> Tensor:
            patches = _normalize_tokens(states[len(vit.blocks) * quarter // 4], token_count, width)[
                :, 1:
            ]
            return patches.reshape(-1, grid_size, grid_size, width).permute(0, 3, 1, 2)

        early, late, last = map(to_feature_map, (2, 3, 4))
        fine = functional.pixel_shuffle(self.quarters(early), 2)
        return [fine, torch.cat([late, last], 1), functional.avg_pool2d(last, 2)]
