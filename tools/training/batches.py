"""Batches of training samples as tensors. The seed and the step determine each one."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from appliance.detection.decoders.yolo import STRIDES
from tools.training.artefacts import RgbImage
from tools.training.recipe import Recipe
from tools.training.sampler import AugmentingSampler

MAX_STEP = 10**9
BLEND_PROBABILITY = 0.4
# Mosaics, pasting and blending are unlike real frames, so the schedule ends with fewer of them.
FINAL_PHASE_START, FINAL_MIXING_RATIO = 0.87, 0.2


class TrainingBatch(NamedTuple):
    """Labelled images, followed by any that only the teacher labels."""

    images: Tensor  # uint8: image × row × column × RGB
    masks: Tensor  # uint8: labelled image × 1 × row × column, 255 on a polyp, at the finest stride
    targets: Tensor  # a row per polyp: image index, then centre x, y, width and height from 0 to 1


@dataclass
class BatchDataset(Dataset[TrainingBatch]):
    """The batches of `recipe` by step, in the phase at `progress` (0 to 1) of its schedule.

    `teacher_sampler` adds a quarter as many images again, without targets.
    """

    recipe: Recipe
    sampler: AugmentingSampler
    teacher_sampler: AugmentingSampler | None
    progress: float

    def __getitem__(self, step: int) -> TrainingBatch:
        recipe, rng = self.recipe, np.random.default_rng((self.recipe.seed, step))
        size = self._draw_size(rng)
        mixing_ratio = 1 if self.progress < FINAL_PHASE_START else FINAL_MIXING_RATIO
        probabilities = np.multiply((recipe.mosaic, recipe.paste), mixing_ratio)
        samples = [
            self.sampler.draw_sample(size, mosaic, paste, rng)
            for mosaic, paste in rng.random((recipe.batch, 2)) < probabilities
        ]
        images = [sample.image for sample in samples]
        images += self._draw_teacher_images(images, BLEND_PROBABILITY * mixing_ratio, rng)
        mask_wh = (size // STRIDES[0],) * 2
        masks = [
            cv2.resize(
                np.uint8(255) * (sample.instance_map > 0), mask_wh, interpolation=cv2.INTER_AREA
            )
            for sample in samples
        ]
        targets = [
            (index, *box) for index, sample in enumerate(samples) for box in sample.boxes_xywh
        ]
        return TrainingBatch(
            torch.from_numpy(np.stack(images)),
            torch.from_numpy(np.stack(masks)[:, None]),
            torch.tensor(targets).reshape(-1, 5) / torch.tensor([1, *[size] * 4]),
        )

    def _draw_size(self, rng: Generator) -> int:
        if self.recipe.sizes:
            return int(rng.choice(self.recipe.sizes))
        if self.progress < self.recipe.early_fraction:
            return min(self.recipe.early_size, self.recipe.size)
        return self.recipe.size

    def _draw_teacher_images(
        self, labelled_images: list[RgbImage], blend_probability: float, rng: Generator
    ) -> Iterator[RgbImage]:
        if not self.teacher_sampler:
            return
        for other in labelled_images[: len(labelled_images) // 4]:
            image = self.teacher_sampler.draw_sample(len(other), False, False, rng).image
            if rng.random() < blend_probability:
                alpha = rng.uniform(0.15, 0.5)
                image = cv2.addWeighted(image, 1 - alpha, other, alpha, 0)
            yield image


def iterate_batches(
    dataset: BatchDataset, first_step: int, device: torch.device
) -> Iterator[TrainingBatch]:
    """Return the batches of `dataset` from `first_step` on, in memory that suits `device`."""
    loader = DataLoader(
        dataset,
        batch_size=None,
        sampler=range(first_step, MAX_STEP),
        num_workers=dataset.recipe.workers,
        pin_memory=device.type == "cuda",
        multiprocessing_context="fork" if dataset.recipe.workers else None,
    )
    return iter(loader)
