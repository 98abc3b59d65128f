"""Check that each runtime finds the same boxes as the float model on the CPU, and time it."""

import argparse
import statistics
import sys
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from appliance.common.boxes import Detection
from appliance.common.errors import InputError
from appliance.detection.detector import Detector
from appliance.detection.model_card import get_default_model, resolve_model_path
from appliance.detection.runtimes import RUNTIMES
from appliance.records.frame_events import MIN_RECORDED_SCORE
from appliance.video.image_files import find_images, read_image
from appliance.video.picture_area import get_still_image_area
from tools.command import run_with_exit_status
from tools.datasets.stills import read_stills

ImageDetections = Sequence[Sequence[Detection]]  # per image, by descending score

MIN_MATCH_IOU, MAX_MATCH_SCORE_DIFFERENCE = 0.5, 0.2
MIN_MATCHED_FRACTION, MAX_SCORE_DRIFT = 0.95, 0.04
MIN_BOX_COUNT = 10


@dataclass(frozen=True)
class ModelAgreement:
    """How closely a candidate model's detections match a reference model's."""

    box_count: int  # boxes of either model that reach the threshold
    matched_count: int  # boxes that the other model also has, with a similar score
    score_drift: float  # mean difference of the best score, over images that either model flags
    image_count: int
    same_decision_count: int

    @property
    def is_acceptable(self) -> bool:
        """Whether the matched fraction and the score drift are within their limits."""
        return (
            self.matched_count >= MIN_MATCHED_FRACTION * self.box_count
            and self.score_drift <= MAX_SCORE_DRIFT
        )

    def __str__(self) -> str:
        return (
            f"{self.matched_count} of {self.box_count} boxes match"
            f" ({self.matched_count / self.box_count:.1%}, at least"
            f" {MIN_MATCHED_FRACTION:.0%} required),"
            f" scores differ by {self.score_drift:.3f} (at most"
            f" {MAX_SCORE_DRIFT}),"
            f" {self.same_decision_count} of {self.image_count} images get the same decision"
        )


def compare_detections(
    reference: ImageDetections, candidate: ImageDetections, threshold: float
) -> ModelAgreement:
    """Return the agreement of `candidate` with `reference`, for boxes that reach `threshold`.

    Raises `InputError` if `reference` has fewer than `MIN_BOX_COUNT` such boxes.
    """
    if (
        box_count := sum(
            detection.score >= threshold for detections in reference for detection in detections
        )
    ) < MIN_BOX_COUNT:
        raise InputError(
            f"the float model finds only {box_count} lesions in the {len(reference)}"
            f" evaluation images, and {MIN_BOX_COUNT} are required: add frames that show polyps"
        )
    pairs = list(zip(reference, candidate, strict=True))
    matches = [
        any(
            box.compute_iou(other_box) >= MIN_MATCH_IOU
            and abs(score - other_score) <= MAX_MATCH_SCORE_DIFFERENCE
            for other_box, other_score in others
        )
        for detections, others in pairs + [pair[::-1] for pair in pairs]
        for box, score in detections
        if score >= threshold
    ]
    best_scores = [
        [max((detection.score for detection in detections), default=0.0) for detections in pair]
        for pair in pairs
    ]
    score_drift = statistics.mean(abs(a - b) for a, b in best_scores if max(a, b) >= threshold)
    same_decision_count = sum((a >= threshold) == (b >= threshold) for a, b in best_scores)
    return ModelAgreement(len(matches), sum(matches), score_drift, len(pairs), same_decision_count)


def detect_images(detector: Detector, images: Iterable[Path]) -> tuple[ImageDetections, float]:
    """Return `detector`'s detections on the files `images`, and its median time per image in ms."""
    detections, times_s = [], []
    for frame in map(read_image, images):
        area, start_s = get_still_image_area(frame), time.perf_counter()
        detections.append(detector.detect(frame, area, MIN_RECORDED_SCORE))
        times_s.append(time.perf_counter() - start_s)
    return detections, statistics.median(times_s) * 1000


def check_runtimes(
    images: Sequence[Path], model: Path, reference: Path, runtimes: Sequence[str]
) -> bool:
    """Print how `model` on each of `runtimes` agrees with the float model `reference`.

    Returns whether all of them agree on `images`.
    """
    reference_detector = Detector(reference)
    expected, _ = detect_images(reference_detector, images)
    agreements = []
    for runtime in runtimes:
        start_s, detector = time.perf_counter(), Detector(model, runtime)
        load_s = time.perf_counter() - start_s
        detections, frame_ms = detect_images(detector, images)
        agreements.append(
            agreement := compare_detections(
                expected, detections, reference_detector.card.thresholds.balanced
            )
        )
        print(
            f"{detector.runtime.name} {detector.runtime.version},"
            f" {resolve_model_path(model, runtime).name}:"
            f" {'agrees' if agreement.is_acceptable else 'DISAGREES'}. {agreement}."
            f" Loads in {load_s:.1f} s, {frame_ms:.1f} ms per image.",
            flush=True,
        )
    return all(agreement.is_acceptable for agreement in agreements)


def _run_checks(arguments: argparse.Namespace) -> int:
    if not arguments.float and resolve_model_path(arguments.model, "cuda") == arguments.model:
        raise InputError(
            f"{arguments.model} has no float variant in its directory: specify one with --float"
        )
    if arguments.images.suffix == ".json":
        images = [still.path for still in read_stills(arguments.images)]
    else:
        images = find_images([arguments.images])
    runtimes_by_model = defaultdict(list)
    for runtime in arguments.runtime:
        runtimes_by_model[arguments.model or get_default_model(runtime)].append(runtime)
    results = [
        check_runtimes(
            images, model, arguments.float or resolve_model_path(model, "cuda"), runtimes
        )
        for model, runtimes in runtimes_by_model.items()
    ]
    return 0 if all(results) else 1


def main(argv: Sequence[str] | None = None) -> int:
    """Run the check for the arguments `argv`, and return the exit code."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", type=Path, help="a directory of images, or a COCO file")
    parser.add_argument("--runtime", nargs="+", choices=["auto", *RUNTIMES], default=["auto"])
    parser.add_argument("--model", type=Path, help="large, small or a file")
    parser.add_argument("--float", type=Path, help="default: the model's GPU variant")
    arguments = parser.parse_args(argv)
    return run_with_exit_status(lambda: _run_checks(arguments))


if __name__ == "__main__":
    sys.exit(main())
