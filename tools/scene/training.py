"""Sampling and the training loop of the scene network."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from tools.scene.augmentation import TrainingSample, add_stool, augment_image
from tools.scene.dataset import SceneImage
from tools.scene.drawing import DRAWN_OUTSIDE_SOURCE, PHANTOM_SOURCE
from tools.scene.network import INPUT_SIZE, SceneNetwork

BATCH_SIZE = 48
STAGE_LEARNING_RATE, HEAD_LEARNING_RATE = 8e-4, 4e-3
LABEL_SMOOTHING = 0.01  # bounds the logits, and with them the error of INT8 rounding
LOG_INTERVAL_STEPS = 100
STOOL_SOURCE, STOOL_IMAGE_COUNT = "simulated stool", 1200
REFINEMENT_RATE_FACTOR = 0.5
# The relative number of samples that each category gets.
CATEGORY_FRACTIONS = {
    "in body": 0.45,
    "other light": 0.1,
    PHANTOM_SOURCE: 0.04,
    STOOL_SOURCE: 0.22,
    "outside": 0.35,
    DRAWN_OUTSIDE_SOURCE: 0.06,
}


def _get_category(image: SceneImage) -> str:
    if image.source in CATEGORY_FRACTIONS:
        return image.source
    if not image.in_body:
        return "outside"
    return "other light" if image.light_mode == "other" else "in body"


def compute_sampling_probabilities(images: Sequence[SceneImage]) -> NDArray[np.float64]:
    """Return the probability of each of `images`. Large sources and long sequences are damped."""
    group_sizes = Counter((image.source, image.group) for image in images)
    weights = np.array([group_sizes[image.source, image.group] ** -0.5 for image in images])
    sources = np.array([image.source for image in images])
    for source in np.unique(sources):
        weights[sources == source] /= np.sqrt(weights[sources == source].sum())
    categories = np.array([_get_category(image) for image in images])
    for category in np.unique(categories):
        is_member = categories == category
        weights[is_member] *= CATEGORY_FRACTIONS[category] / weights[is_member].sum()
    return np.asarray(weights / weights.sum())


def draw_samples(
    images: Sequence[SceneImage],
    probabilities: NDArray[np.float64],
    count: int,
    rng: np.random.Generator,
) -> list[TrainingSample]:
    """Return `count` augmented samples of `images`, chosen by `rng` with `probabilities`."""
    indices = rng.choice(len(images), count, p=probabilities)
    return [augment_image(images[index], INPUT_SIZE, rng) for index in indices]


def _compute_loss(logits: Tensor, samples: Sequence[TrainingSample]) -> Tensor:
    labels = torch.tensor([(sample.in_body, sample.light_mode == "other") for sample in samples])
    is_labelled = torch.tensor([(True, sample.light_mode is not None) for sample in samples])
    targets = labels.float() * (1 - 2 * LABEL_SMOOTHING) + LABEL_SMOOTHING
    return binary_cross_entropy_with_logits(logits, targets, is_labelled.float())


def train_network(
    network: SceneNetwork,
    images: Sequence[SceneImage],
    step_count: int,
    rng: np.random.Generator,
    rate_factor: float = 1.0,
) -> None:
    """Train `network` in place on `images` for `step_count` batches, which `rng` draws.

    `rate_factor` scales the learning rates.
    """
    probabilities = compute_sampling_probabilities(images)
    groups = [{"params": network.stages.parameters()}, {"params": network.head.parameters()}]
    optimizer = torch.optim.AdamW(groups, weight_decay=0.02, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer,
        [rate_factor * STAGE_LEARNING_RATE, rate_factor * HEAD_LEARNING_RATE],
        step_count,
        pct_start=0.15,
    )
    network.train()
    network.frozen_layers.eval()
    losses = []
    for step in range(1, step_count + 1):
        samples = draw_samples(images, probabilities, BATCH_SIZE, rng)
        logits = network(torch.from_numpy(np.stack([sample.rgb for sample in samples])))
        loss = _compute_loss(logits, samples)
        optimizer.zero_grad()
        torch.autograd.backward(loss)
        optimizer.step()
        schedule.step()
        losses.append(loss.item())
        if step % LOG_INTERVAL_STEPS == 0:
            mean_loss = np.mean(losses[-LOG_INTERVAL_STEPS:])
            print(f"Step {step} of {step_count}: loss {mean_loss:.3f}", flush=True)
    network.eval()


def refine_network(
    network: SceneNetwork, images: Sequence[SceneImage], step_count: int, rng: np.random.Generator
) -> None:
    """Continue to train `network` for `step_count` batches of `images` and simulated stool.

    Yellow stool has the colour of FICE. Without this phase, the dirtiest frames are other light,
    and are omitted from the cleansing grade. `rng` makes all random choices.
    """
    white = [image for image in images if image.light_mode == "white"]
    with_stool = [
        replace(add_stool(white[index], rng), source=STOOL_SOURCE, group=str(index))
        for index in rng.choice(len(white), STOOL_IMAGE_COUNT)
    ]
    train_network(network, [*images, *with_stool], step_count, rng, REFINEMENT_RATE_FACTOR)
