"""Measure a model on labelled stills, through `endowatch detect`."""

import argparse
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from appliance.detection.model_card import read_model_card, resolve_model_path
from appliance.video.image_files import read_image
from tools.evaluation.detections import evaluate_model
from tools.evaluation.metrics import (
    EvaluatedImage,
    compute_average_precision,
    compute_f1,
    compute_sensitivity,
    count_flagged_frames,
)

Metric = Callable[[Sequence[EvaluatedImage]], float]

RESAMPLE_COUNT = 1000
SIZE_LIMITS = {"small (under 2%)": 0.02, "medium (2 to 10%)": 0.10, "large (over 10%)": np.inf}


def format_with_interval(metric: Metric, images: Sequence[EvaluatedImage]) -> str:
    """Format `metric` of `images` with its 95% bootstrap percentile interval.

    Whole sequences are resampled, because the frames of a sequence are correlated.
    """
    groups = defaultdict(list)
    for image in images:
        groups[image.still.group].append(image)
    sequences = list(groups.values())
    resamples = np.random.default_rng(0).integers(
        len(sequences), size=(RESAMPLE_COUNT, len(sequences))
    )
    metrics = [
        metric([image for index in resample for image in sequences[index]])
        for resample in resamples
    ]
    low, high = np.percentile(metrics, (2.5, 97.5))
    return f"{metric(images):.3f}" + (f" ({low:.2f} to {high:.2f})" if len(sequences) > 1 else "")


def _format_flagged_frames(
    images: Sequence[EvaluatedImage], threshold: float, with_polyp: bool
) -> str:
    def compute_fraction(subset: Sequence[EvaluatedImage]) -> float:
        return count_flagged_frames(subset, threshold, with_polyp)[0] / len(subset)

    if not (subset := [image for image in images if bool(image.truth_boxes) == with_polyp]):
        return ""
    flagged_count, total_count = count_flagged_frames(subset, threshold, with_polyp)
    return f"{flagged_count} of {total_count}: {format_with_interval(compute_fraction, subset)}"


def classify_polyp_size(image: EvaluatedImage) -> str | None:
    """Return the `SIZE_LIMITS` key of the largest polyp in `image`, or None for a negative."""
    if not image.truth_boxes:
        return None
    height, width = read_image(image.still.path).planes[0].shape[:2]
    area_fraction = max(polyp.area for polyp in image.truth_boxes) / (width * height)
    return next(name for name, limit in SIZE_LIMITS.items() if area_fraction < limit)


def format_report(images: list[EvaluatedImage], threshold: float) -> str:
    """Return a Markdown table of the accuracy on `images` at `threshold`, by source and size."""
    subsets: dict[str | None, list[EvaluatedImage]] = defaultdict(list)
    for image in images:
        for name in (image.still.source, "all", classify_polyp_size(image)):
            subsets[name].append(image)
    lines = [
        "| Part | AP50 | F1 at IoU 0.5 | Polyp frames marked | Polyp-free frames marked |",
        "|---|---|---|---|---|",
    ]
    for name in [*sorted({image.still.source for image in images}), "all", *SIZE_LIMITS]:
        subset, box_cells = subsets[name], ["", ""]
        if any(image.truth_boxes for image in subset):
            metrics: list[Metric] = [
                compute_average_precision,
                partial(compute_f1, threshold=threshold),
            ]
            box_cells = [format_with_interval(metric, subset) for metric in metrics]
        frame_cells = [
            _format_flagged_frames(subset, threshold, with_polyp) for with_polyp in (True, False)
        ]
        lines.append("| " + " | ".join([name, *box_cells, *frame_cells]) + " |")
    for specificity in (0.95, 0.98):
        sensitivity = compute_sensitivity(images, specificity)
        lines.append(f"Frame sensitivity at specificity {specificity}: {sensitivity:.3f}")
    return "\n".join(lines)


def main() -> None:
    """Print the report for the command line's arguments."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("coco", type=Path, help="labelled stills")
    parser.add_argument("--model", type=Path, help="large, small or a file (default: the cascade)")
    parser.add_argument("--runtime", default="auto")
    arguments = parser.parse_args()
    model = arguments.model
    threshold = read_model_card(resolve_model_path(model, arguments.runtime)).thresholds.balanced
    print(f"Threshold: {threshold}")
    print(format_report(evaluate_model(arguments.coco, model, arguments.runtime), threshold))


if __name__ == "__main__":
    main()
