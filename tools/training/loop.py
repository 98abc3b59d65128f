"""The training loop: the schedule, validation, hard example mining and checkpoints."""

import json
import math
import time
from dataclasses import asdict, dataclass, field
from pathlib import Path
from statistics import mean

import cv2
import torch

from appliance.common.errors import InputError
from tools.evaluation.metrics import EvaluatedImage, compute_average_precision, compute_sensitivity
from tools.training.batches import BatchDataset, iterate_batches
from tools.training.dataset import read_training_data
from tools.training.device import select_device, to_network_input
from tools.training.inference import evaluate_network
from tools.training.mining import mine_errors
from tools.training.network import save_network
from tools.training.pseudo_labels import label_stills
from tools.training.recipe import Recipe, read_recipe
from tools.training.sampler import AugmentingSampler
from tools.training.teacher import Teacher
from tools.training.trainer import Trainer

WARM_UP_FRACTION = 0.03
MAX_STEP_S = 5.0  # a longer step was suspended, which must not consume a time budget


@dataclass
class TrainingProgress:
    """The state of a run's schedule, with the best validation score of each network."""

    elapsed_s: float = 0.0
    step_count: int = 0
    check_count: int = 0
    last_improving_check: int = 0
    best_scores: dict[int, float] = field(default_factory=dict)

    def compute_fraction(self, recipe: Recipe) -> float:
        """Return the completed fraction of the schedule of `recipe`."""
        if recipe.steps:
            return self.step_count / recipe.steps
        return self.elapsed_s / 60 / recipe.minutes


def compute_rate_ratio(progress: float) -> float:
    """Return the ratio to the peak learning rate at `progress` (0 to 1): warm-up, then cosine."""
    warm_up = min(1.0, 0.02 + progress / WARM_UP_FRACTION)
    return warm_up * (0.505 + 0.495 * math.cos(math.pi * progress))


def compute_validation_metrics(images: list[EvaluatedImage]) -> dict[str, float]:
    """Return the sensitivity on `images`, and AP50 by source, so that none masks another."""
    sources = sorted({image.still.source for image in images if image.truth_boxes})
    metrics = {
        source: compute_average_precision([i for i in images if i.still.source == source])
        for source in sources
    }
    return metrics | {"sensitivity": compute_sensitivity(images, 0.95)}


class TrainingRun:
    """Trains a network for each of `recipes`, keyed by output directory, on the same batches.

    The first recipe sets the data, the teacher and the schedule. Its network mines the hard
    examples for all, and its directory holds the checkpoint from which the run resumes.
    """

    def __init__(self, recipes: dict[Path, Recipe]) -> None:
        self._directories = list(recipes)
        adapted = [recipe.adapt_to_start_weights() for recipe in recipes.values()]
        self._recipe = recipe = adapted[0]
        torch.manual_seed(recipe.seed)
        self._device = select_device(recipe.device)
        self._data = read_training_data(recipe)
        self._teacher = Teacher(recipe.teacher, self._device) if recipe.teacher else None
        channel_count = self._teacher.channel_count if self._teacher else 1
        self._trainers = [Trainer(each, channel_count, self._device) for each in adapted]
        self._checkpoint_path = self._directories[0] / "checkpoint.pt"
        self._progress = self._load_checkpoint()

    def run(self) -> None:
        """Train until the schedule ends, or until early stopping."""
        recipe, progress = self._recipe, self._progress
        if self._is_finished():
            return
        sampler, teacher_sampler = self._create_samplers()
        while not self._is_finished():
            if recipe.mine and (progress.step_count or recipe.start):
                images = evaluate_network(self._trainers[0].average, sampler.stills, recipe.size)
                sampler.apply_mining(mine_errors(images, self._data.partially_labelled))
            start_fraction = progress.check_count / recipe.checks
            progress.check_count += 1
            self._train_until_check(BatchDataset(recipe, sampler, teacher_sampler, start_fraction))
            for index in range(len(self._trainers)):
                self._validate_and_save(index)
            self._save_checkpoint()

    def _is_finished(self) -> bool:
        stop_check = self._progress.last_improving_check + self._recipe.early_stopping_patience
        return self._progress.check_count >= min(self._recipe.checks, stop_check)

    def _create_samplers(self) -> tuple[AugmentingSampler, AugmentingSampler | None]:
        data = self._data
        if not (self._teacher and self._recipe.teacher and data.unlabelled):
            return AugmentingSampler(data.training), None
        teacher_size = read_recipe(self._recipe.teacher).size
        pseudo_labelled = label_stills(self._teacher.network, data.unlabelled, teacher_size)
        print(f"{len(pseudo_labelled)} of {len(data.unlabelled)} images are pseudo-labelled")
        data.partially_labelled.update(pseudo_labelled)
        return (
            AugmentingSampler(data.training + pseudo_labelled),
            AugmentingSampler(data.training + data.unlabelled),
        )

    def _train_until_check(self, dataset: BatchDataset) -> None:
        recipe, progress = self._recipe, self._progress
        batches = iterate_batches(dataset, progress.step_count, self._device)
        while (
            fraction := progress.compute_fraction(recipe)
        ) < progress.check_count / recipe.checks:
            start_s = time.monotonic()
            batch = next(batches)
            pixels = to_network_input(batch.images, self._device)
            targets = self._teacher.compute_targets(pixels) if self._teacher else None
            rate_ratio = compute_rate_ratio(fraction)
            for trainer in self._trainers:
                trainer.run_step(pixels, batch, targets, rate_ratio, progress.step_count)
            progress.step_count += 1
            progress.elapsed_s += min(time.monotonic() - start_s, MAX_STEP_S)

    def _validate_and_save(self, index: int) -> None:
        trainer, directory = self._trainers[index], self._directories[index]
        progress = self._progress
        images = evaluate_network(trainer.average, self._data.validation, trainer.recipe.size)
        metrics = compute_validation_metrics(images)
        names = ["last"]
        if (score := mean(metrics.values())) > progress.best_scores.get(index, -1):
            progress.best_scores[index], progress.last_improving_check = score, progress.check_count
            names.append("best")
        metadata = {
            "recipe": trainer.recipe.model_dump_json(),
            "progress": json.dumps(asdict(progress)),
        }
        directory.mkdir(parents=True, exist_ok=True)
        for name in names:
            save_network(trainer.average, directory / f"{name}.safetensors", metadata)
        print(
            f"{directory.name}: {progress.elapsed_s / 60:.1f} min,",
            f"{progress.step_count * self._recipe.batch} images,",
            ", ".join(f"{name} {value:.3f}" for name, value in metrics.items()),
            flush=True,
        )

    def _save_checkpoint(self) -> None:
        states = [(each.state_dict(), each.optimizer.state_dict()) for each in self._trainers]
        temporary_path = self._checkpoint_path.with_suffix(".new")
        torch.save({"trainers": states, "progress": asdict(self._progress)}, temporary_path)
        temporary_path.replace(self._checkpoint_path)

    def _load_checkpoint(self) -> TrainingProgress:
        if not self._checkpoint_path.exists():
            return TrainingProgress()
        checkpoint = torch.load(self._checkpoint_path, map_location="cpu")
        if len(checkpoint.get("trainers", ())) != len(self._trainers):
            raise InputError(
                f"{self._checkpoint_path} is from another kind of run; to continue from its"
                " weights, use --start with last.safetensors and a new --out"
            )
        for trainer, (weights, state) in zip(self._trainers, checkpoint["trainers"], strict=True):
            trainer.load_state_dict(weights)
            trainer.optimizer.load_state_dict(state)
        return TrainingProgress(**checkpoint["progress"])


def train_models(recipes: dict[Path, Recipe]) -> None:
    """Configure PyTorch, then start or resume the `TrainingRun` of `recipes`."""
    torch.set_num_threads(next(iter(recipes.values())).threads)
    cv2.setNumThreads(1)
    torch.set_flush_denormal(True)  # denormal numbers are very slow on a CPU
    try:
        TrainingRun(recipes).run()
    finally:
        torch.set_flush_denormal(False)
