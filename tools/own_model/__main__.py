"""Train a model on your own labelled recordings or images. Run the same command to resume."""

import argparse
import os
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError
from safetensors import SafetensorError

from appliance.cli.common import print_notes
from appliance.common.errors import InputError, format_validation_error
from appliance.common.files import write_atomically
from appliance.detection.detector import Detector
from appliance.detection.model_card import LARGE_MODEL, SHIPPED_MODELS, read_model_card
from tools.command import run_with_exit_status
from tools.own_model.clips import LabelOptions, assign_procedures, read_clips
from tools.own_model.comparison import EvaluatedModel, compare_models, format_comparison
from tools.own_model.media_index import MediaIndex, get_media_directory
from tools.own_model.run_directory import initialize_run_directory, write_partitions
from tools.own_model.split import PARTITIONS, FrameSelection, select_frames, split_procedures
from tools.training.recipe import Recipe, read_recipe

SHIPPED_WEIGHTS = {
    name: Path(__file__).parents[2] / f"models/{model.stem}.safetensors"
    for name, model in SHIPPED_MODELS.items()
}
FINE_TUNING_RATE_RATIO = 0.25  # of the default learning rate, to limit forgetting
MIN_FRAME_COUNT, MAX_CORE_COUNT = 12, 12
RESERVED_OPTIONS = ("train", "val", "start", "minutes", "seed")


def _build_recipe(arguments: argparse.Namespace) -> Recipe:
    overrides = {
        name.replace("-", "_"): value
        for name, _, value in (assignment.partition("=") for assignment in arguments.set)
    }
    if reserved := [name for name in RESERVED_OPTIONS if name in overrides]:
        raise InputError(f"--set cannot change {reserved[0]}; see --help")
    output_directory = arguments.out.absolute()
    values: dict[str, Any] = {
        "train": output_directory / "train.json",
        "val": output_directory / "choose.json",
    }
    values |= {"minutes": arguments.minutes, "seed": arguments.seed}
    start = SHIPPED_WEIGHTS.get(arguments.start, arguments.start)
    if arguments.anew and "backbone" not in overrides:
        values |= read_recipe(start).model_dump(include={"backbone", "light", "size"})
    if not arguments.anew:
        if fixed_options := sorted(overrides.keys() & {"backbone", "light"}):
            raise InputError(
                f"the weights to start from determine {fixed_options[0]}; specify --anew"
            )
        try:
            read_recipe(start)
        except (OSError, SafetensorError, KeyError, TypeError, ValidationError) as error:
            message = f"{arguments.start} is not a weights file of tools.train; see --start"
            raise InputError(message) from error
        rate = FINE_TUNING_RATE_RATIO * Recipe.model_fields["learning_rate"].default
        values |= {"start": start.absolute(), "learning_rate": rate}
    try:
        return Recipe.model_validate(values | overrides)
    except ValidationError as error:
        raise InputError(f"invalid recipe: {format_validation_error(error)}") from error


def _plan_partitions(arguments: argparse.Namespace) -> dict[str, FrameSelection]:
    if arguments.most_frames < MIN_FRAME_COUNT or arguments.seed < 0:
        raise InputError(f"--most-frames must be at least {MIN_FRAME_COUNT}, and --seed at least 0")
    options = LabelOptions(
        arguments.fps, arguments.label, arguments.count_from, arguments.labelled_only
    )
    clips, notes = [], list[str]()
    for labels in dict.fromkeys(arguments.labels):
        media = MediaIndex(
            arguments.pictures or get_media_directory(labels), excluded=arguments.out
        )
        clips += read_clips(labels, media, options, notes)
    if arguments.procedures:
        clips = assign_procedures(clips, arguments.procedures)
    if unboxed_count := sum(
        len(clip.frames) - len(clip.with_polyp) - len(clip.without_polyp) for clip in clips
    ):
        notes.append(f"{unboxed_count} frames have a polyp with no box, and are excluded.")
    rng = np.random.default_rng(arguments.seed)
    partitions = split_procedures(clips, rng)
    print_notes(notes)
    return {
        partition: select_frames(
            partitions[partition], arguments.most_frames // (1 if partition == "train" else 3), rng
        )
        for partition in PARTITIONS
    }


def train_own_model(arguments: argparse.Namespace) -> None:
    """Prepare the data, then train, export and compare a model, as `arguments` specify."""
    output_directory, recipe = arguments.out, _build_recipe(arguments)
    current_model = arguments.current or (
        arguments.start if arguments.start in SHIPPED_MODELS else LARGE_MODEL
    )
    current_model = Detector(
        current_model
    ).model_path  # an unusable model must fail before the training
    plan = _plan_partitions(arguments)
    initialize_run_directory(output_directory, plan, recipe)
    partitions = write_partitions(plan, output_directory)
    print(*partitions, "", sep="\n", flush=True)
    if arguments.prepare_only:
        return

    import timm

    from tools.evaluation.detections import evaluate_model
    from tools.export import export_models
    from tools.training.backbones import CSP_BACKBONE_NAME
    from tools.training.device import select_device
    from tools.training.loop import train_models

    if recipe.backbone != CSP_BACKBONE_NAME and not timm.is_model(recipe.backbone):
        raise InputError(
            f"the backbone {recipe.backbone} is neither {CSP_BACKBONE_NAME} nor in timm"
        )
    # With a GPU, the cores generate samples. Without one, they run the network.
    parallelism_option = "threads" if select_device(recipe.device).type == "cpu" else "workers"
    if parallelism_option not in recipe.model_fields_set:
        recipe = recipe.model_copy(
            update={parallelism_option: min(MAX_CORE_COUNT, os.cpu_count() or 1)}
        )
    train_models({output_directory / "weights": recipe})
    export_models(output_directory / "weights/best.safetensors", output_directory)
    model = output_directory / "polyps.onnx"
    new, current = (
        EvaluatedModel(
            evaluate_model(output_directory / "held-out.json", model_path),
            read_model_card(model_path).thresholds.balanced,
        )
        for model_path in (model, current_model)
    )
    lines, sha256 = format_comparison(new, current), read_model_card(model).sha256
    if compare_models(new, current) > 0:
        lines += ["", f"    endowatch ctl model {shlex.quote(str(model))} --sha256 {sha256}"]
    origin = (
        f"Fine-tuned from `{recipe.start.name}`"
        if recipe.start
        else "Trained from a generic backbone"
    )
    provenance = [
        f"{origin}, with a budget of {recipe.minutes:g} minutes. {read_model_card(model).terms}",
        f"SHA-256: `{sha256}`. The current model's: `{read_model_card(current_model).sha256}`.",
    ]
    page = ["# `polyps.onnx`", "", *provenance, "", *partitions, "", *lines, ""]
    write_atomically(output_directory / "comparison.md", "\n".join(page).encode())
    print("", *lines, sep="\n")


def main(argv: Sequence[str]) -> int:
    """Run the tool with the arguments `argv`, and return the exit code."""
    parser = argparse.ArgumentParser("python -m tools.own_model", description=__doc__)
    add = parser.add_argument
    add("labels", type=Path, nargs="+", help="label sources, as for score --truth")
    add("--out", type=Path, required=True, help="a new directory, or the run to resume")
    add("--minutes", type=float, default=60, help="time for training (default: 60)")
    origin = parser.add_mutually_exclusive_group().add_argument
    origin("--start", type=Path, default=LARGE_MODEL, help="large (the default), small, or weights")
    origin("--anew", action="store_true", help="start from a backbone not trained on polyps")
    add("--current", type=Path, help="model to compare with (default: the starting model)")
    add("--pictures", type=Path, help="directory of the images or recordings")
    add("--procedures", type=Path, help="a table of video,procedure, to keep clips together")
    add("--most-frames", type=int, default=6000, help="training frames (default: 6000)")
    add("--seed", type=int, default=0, help="for the split and the training")
    add("--set", action="append", default=[], metavar="KEY=VALUE", help="an option of tools.train")
    add("--prepare-only", action="store_true", help="stop after splitting and cropping")
    add("--label", action="append", default=[], help="a class that is a polyp (default: all)")
    add("--count-from", type=int, choices=(0, 1), help="the first frame's number in file names")
    add("--fps", type=float, help="the frame rate, for intervals on images")
    add("--labelled-only", action="store_true", help="exclude recordings with no labels")
    arguments = parser.parse_args(argv)
    return run_with_exit_status(lambda: train_own_model(arguments))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
