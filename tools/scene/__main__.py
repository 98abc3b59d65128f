"""Train the scene network, quantize it to INT8, and evaluate it on held-out sources."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
import torch

from appliance.common.errors import InputError
from appliance.detection.scene_classifier import SceneClassifier
from tools.command import run_with_exit_status
from tools.scene.dataset import SceneImage, read_test_images, read_training_images
from tools.scene.drawing import draw_training_images
from tools.scene.evaluation import evaluate_classifier
from tools.scene.export import export_network
from tools.scene.network import SceneNetwork
from tools.scene.training import (
    compute_sampling_probabilities,
    draw_samples,
    refine_network,
    train_network,
)

DEFAULT_HELD_OUT_SOURCES = ("bkai-test", "endotect", "gloves-eheng", "houses")
DEFAULT_STEP_COUNT, MIN_STEP_COUNT = 900, 50
REFINEMENT_STEP_FRACTION = 1 / 3
CALIBRATION_IMAGE_COUNT = 192


def split_by_source(
    images: Sequence[SceneImage], held_out_sources: Sequence[str]
) -> tuple[list[SceneImage], list[SceneImage]]:
    """Return the `images` to train on, and those of `held_out_sources`, which must all exist."""
    sources = {image.source for image in images}
    if unknown := sorted(set(held_out_sources) - sources):
        raise InputError(f"unknown source {unknown[0]}: choose from {', '.join(sorted(sources))}")
    return (
        [image for image in images if image.source not in held_out_sources],
        [image for image in images if image.source in held_out_sources],
    )


def _train_and_export(
    images: Sequence[SceneImage], held_out_sources: Sequence[str], step_count: int, model_path: Path
) -> None:
    torch.manual_seed(0)
    rng = np.random.default_rng(0)
    images = [*images, *draw_training_images(rng)]
    network = SceneNetwork(pretrained=True)
    train_network(network, images, step_count, rng)
    refine_network(network, images, round(step_count * REFINEMENT_STEP_FRACTION), rng)
    probabilities = compute_sampling_probabilities(images)
    samples = draw_samples(images, probabilities, CALIBRATION_IMAGE_COUNT, rng)
    export_network(network, [sample.rgb for sample in samples], held_out_sources, model_path)
    print(f"Wrote {model_path} and its card.")


def _run_tool(arguments: argparse.Namespace) -> None:
    model_path = arguments.model
    if arguments.evaluate_only:
        held_out_sources = SceneClassifier(model_path).card.held_out_sources
    elif model_path.suffix != ".onnx" or model_path.exists():
        raise InputError(f"{model_path} must be a new .onnx file, unless --evaluate-only is given")
    elif arguments.steps < MIN_STEP_COUNT:
        raise InputError(f"--steps is {arguments.steps}, and must be at least {MIN_STEP_COUNT}")
    else:
        held_out_sources = arguments.hold_out
    training, held_out = split_by_source(read_training_images(arguments.data), held_out_sources)
    held_out += read_test_images(arguments.data)
    if not arguments.evaluate_only:
        model_path.parent.mkdir(parents=True, exist_ok=True)
        _train_and_export(training, held_out_sources, arguments.steps, model_path)
    for row in evaluate_classifier(SceneClassifier(model_path), held_out):
        print(row.format_line())


def main(argv: Sequence[str] | None = None) -> int:
    """Run the tool with the arguments `argv`, and return the exit code."""
    parser = argparse.ArgumentParser(prog="python -m tools.scene", description=__doc__)
    parser.add_argument("data", type=Path, help="has polyps/, unlabelled/, cleansing/ and outside/")
    parser.add_argument("model", type=Path, help="the .onnx file to write")
    parser.add_argument("--steps", type=int, default=DEFAULT_STEP_COUNT, help="training batches")
    parser.add_argument(
        "--hold-out",
        nargs="*",
        default=DEFAULT_HELD_OUT_SOURCES,
        metavar="SOURCE",
        help="sources to evaluate on instead of training on; the test split always is",
    )
    parser.add_argument("--evaluate-only", action="store_true", help="the model exists already")
    arguments = parser.parse_args(argv)
    cv2.setNumThreads(1)  # the images are too small to gain from threads
    return run_with_exit_status(lambda: _run_tool(arguments))


if __name__ == "__main__":
    sys.exit(main())
