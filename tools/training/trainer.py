"""A network with its optimizer, its averaged weights and the heads that only training uses."""

import copy
import re
from collections import defaultdict

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from tools.training.backbones import CSP_BACKBONE_NAME
from tools.training.batches import TrainingBatch
from tools.training.blocks import create_conv, upsample_2x
from tools.training.device import enable_autocast
from tools.training.loss import compute_mask_loss, compute_yolo_loss
from tools.training.network import FeatureMaps, YoloV5
from tools.training.recipe import Recipe
from tools.training.teacher import DistillationTargets, compute_distillation_loss
from tools.training.transformer import TransformerBackbone

MASK_WEIGHT = 0.7
AVERAGE_DECAY = 0.998
WEIGHT_DECAY, MAX_GRADIENT_NORM = 0.05, 10.0
PROJECTION_CHANNELS = 768
# A pre-trained backbone's first layers already detect edges, and are the most expensive to train.
STEM_MODULES = ("conv_stem", "bn1", "blocks.0", "vit.patch_embed", "vit.blocks.0", "vit.blocks.1")
STEM_PARAMETERS = ("vit.cls_token", "vit.pos_embed")


def _concatenate_context(features: FeatureMaps) -> Tensor:
    """Return the maps from which the teacher's features are predicted."""
    return torch.cat([features.middle, *map(upsample_2x, features.coarse)], 1)


def _get_float_tensors(network: nn.Module) -> list[Tensor]:
    return [tensor for tensor in network.state_dict().values() if tensor.is_floating_point()]


def _freeze_stem(backbone: nn.Module) -> None:
    for name, module in backbone.named_modules():
        if name in STEM_MODULES:
            module.eval().requires_grad_(False)
    for name, parameter in backbone.named_parameters():
        if name in STEM_PARAMETERS:
            parameter.requires_grad_(False)


class Trainer(nn.Module):
    """Trains the network of `recipe` on `device`, for a teacher with `teacher_channel_count`."""

    def __init__(self, recipe: Recipe, teacher_channel_count: int, device: torch.device) -> None:
        super().__init__()
        self.recipe = recipe
        download = recipe.backbone != CSP_BACKBONE_NAME and not recipe.start
        self.network = YoloV5(
            recipe.backbone, recipe.light, download, recipe.dropout, recipe.drop_path
        )
        if recipe.start:
            self.network.load_state_dict(load_file(recipe.start))
        with torch.no_grad():
            features = self.network.eval().extract_features(torch.zeros(1, 3, 64, 64))
        self.mask_head = nn.Conv2d(features.levels[0].shape[1], 1, 1)
        self.feature_head = nn.Sequential(
            create_conv(_concatenate_context(features).shape[1], PROJECTION_CHANNELS),
            nn.Conv2d(PROJECTION_CHANNELS, teacher_channel_count, 1),
        )
        self.network.train()
        if recipe.frozen_stem:
            _freeze_stem(self.network.backbone)
        self.average = copy.deepcopy(self.network).eval().requires_grad_(False)
        self.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._averaged_pairs = _get_float_tensors(self.average), _get_float_tensors(self.network)
        self._trainable = [parameter for parameter in self.parameters() if parameter.requires_grad]
        self.optimizer = self._create_optimizer()

    def _compute_peak_rate(self, parameter_name: str) -> float:
        recipe, backbone = self.recipe, self.network.backbone
        in_backbone = "backbone" in parameter_name and "quarters" not in parameter_name
        if not in_backbone or recipe.backbone == CSP_BACKBONE_NAME:
            return recipe.learning_rate
        rate = recipe.learning_rate * recipe.backbone_rate_ratio
        if isinstance(backbone, TransformerBackbone):
            block = re.search(r"vit\.blocks\.(\d+)", parameter_name)
            depth = int(block[1]) + 1 if block else 0
            rate *= recipe.layer_decay ** (len(backbone.vit.blocks) - depth)
        return rate

    def _create_optimizer(self) -> torch.optim.Optimizer:
        groups = defaultdict(list)
        for name, parameter in self.named_parameters():
            if parameter.requires_grad:
                decay = WEIGHT_DECAY if parameter.ndim in (2, 4) else 0.0
                groups[self._compute_peak_rate(name), decay].append(parameter)
        options = [
            {"params": parameters, "peak_rate": rate, "weight_decay": decay}
            for (rate, decay), parameters in groups.items()
        ]
        return torch.optim.AdamW(options, fused=True)

    def _compute_loss(
        self, pixels: Tensor, batch: TrainingBatch, teacher_targets: DistillationTargets | None
    ) -> Tensor:
        labelled_count = len(batch.masks)
        with enable_autocast(pixels.device):
            features = self.network.extract_features(pixels)
            outputs = self.network.apply_heads(features.levels)
            mask_logits = self.mask_head(features.levels[0][:labelled_count])
            projected = (
                self.feature_head(_concatenate_context(features)) if teacher_targets else None
            )
        masks = batch.masks.to(pixels.device, non_blocking=True) / 255
        loss = compute_yolo_loss([output[:labelled_count] for output in outputs], batch.targets)
        loss += MASK_WEIGHT * compute_mask_loss(mask_logits.float(), masks)
        if teacher_targets and projected is not None:
            loss += compute_distillation_loss(projected, outputs, teacher_targets)
        return loss

    def run_step(
        self,
        pixels: Tensor,
        batch: TrainingBatch,
        teacher_targets: DistillationTargets | None,
        rate_ratio: float,
        step: int,
    ) -> Tensor:
        """Run optimizer `step` at `rate_ratio` of the peak rate, and return the loss.

        `pixels` is `batch.images` as a network input, and `teacher_targets` are computed from it.
        """
        for group in self.optimizer.param_groups:
            group["lr"] = group["peak_rate"] * rate_ratio
        loss = self._compute_loss(pixels, batch, teacher_targets)
        self.optimizer.zero_grad()
        torch.autograd.backward(loss)
        nn.utils.clip_grad_norm_(self._trainable, MAX_GRADIENT_NORM)
        self.optimizer.step()
        with torch.no_grad():
            torch._foreach_lerp_(*self._averaged_pairs, 1 - min(AVERAGE_DECAY, step / (step + 10)))
        return loss.detach()
