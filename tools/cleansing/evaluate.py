"""Evaluate the colonoscope profile on held-out frames: python -m tools.cleansing.evaluate"""

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.metrics import roc_auc_score

from appliance.cleansing.graded_frames import GradedExample, GradedFrame
from appliance.cleansing.grader import PixelClassifier
from appliance.cleansing.profile import METHODS, CleansingProfile, Method
from appliance.cleansing.training import T0_CANDIDATES
from appliance.common.arrays import FloatArray
from tools.cleansing import datasets
from tools.cleansing.build import PAPER_T0, fit_profile, fit_texture_method
from tools.cleansing.texture_training import generate_samples

MIN_ADEQUATE_GRADE = 2
# Each fold has inadequate scenes, an adequate scene and one source of ungraded frames.
FOLDS = (
    ("A", "E", "G", "bkai-igh"),
    ("B", "D", "H", "N", "cvc-clinicdb"),
    ("C", "J", "K", "polypgen"),
    ("F", "X", "I", "kvasir-cecum", "kvasir-seg"),
)


class GradePrediction(NamedTuple):
    """A method's result for one frame."""

    clean_fraction: float
    grade: int


def predict_grades(
    profile: CleansingProfile, method: Method, examples: Iterable[GradedExample]
) -> dict[Path, GradePrediction]:
    """Return the prediction of `method` in `profile` for the path of each of `examples`."""
    classifier = PixelClassifier(profile, method)
    predictions = {}
    for example in examples:
        clean_fraction = classifier.compute_clean_fraction(example.image)
        grade = profile.get_grade(clean_fraction, method)
        predictions[example.frame.path] = GradePrediction(clean_fraction, grade)
    return predictions


def cross_validate(
    data_directory: Path, graded: Sequence[GradedExample], ungraded: datasets.UngradedExamples
) -> dict[Method, dict[Path, GradePrediction]]:
    """Return each method's predictions for `graded` and `ungraded`, holding out each of `FOLDS`.

    The SVM, alpha, T0, the texture network and the thresholds are refitted without the held-out
    scenes. The annotated images are read from `data_directory`.
    """
    annotations = datasets.load_annotations(data_directory, "colonoscope")
    samples = list(generate_samples(graded, ungraded))
    predictions: dict[Method, dict[Path, GradePrediction]] = {method: {} for method in METHODS}
    for fold in FOLDS:
        training = [example for example in graded if example.frame.scene not in fold]
        profile = fit_profile(
            "colonoscope",
            [item for item in annotations if item.scene.partition("/")[0] not in fold],
            training,
        )
        profile = fit_texture_method(
            profile,
            [item for item in samples if item.scene not in fold],
            training + [item for item in ungraded.transparent if item.frame.scene not in fold],
        )
        held_out = [example for example in chain(graded, *ungraded) if example.frame.scene in fold]
        for method in METHODS:
            predictions[method].update(predict_grades(profile, method, held_out))
    return predictions


def _compute_ranks(values: FloatArray) -> FloatArray:
    """Return the ranks of `values`. Ties get their mean rank."""
    ordered = np.sort(values)
    return (ordered.searchsorted(values, "left") + ordered.searchsorted(values, "right")) / 2.0


def _format_hyperkvasir_metrics(
    frames: Sequence[GradedFrame], predictions: Mapping[Path, GradePrediction]
) -> str:
    is_adequate = np.array([frame.min_grade >= MIN_ADEQUATE_GRADE for frame in frames])
    clean_fractions, grades = np.array([predictions[frame.path] for frame in frames]).T
    is_predicted_adequate = grades >= MIN_ADEQUATE_GRADE
    return (
        f"AUC {roc_auc_score(is_adequate, clean_fractions):.3f};"
        f" BBPS 0-1 graded 0 or 1 {np.mean(~is_predicted_adequate[~is_adequate]):.1%},"
        f" BBPS 2-3 graded 2 or 3 {np.mean(is_predicted_adequate[is_adequate]):.1%}"
    )


def _format_nerthus_metrics(
    frames: Sequence[GradedFrame], predictions: Mapping[Path, GradePrediction]
) -> str:
    true_grades = np.array([frame.min_grade for frame in frames], float)
    clean_fractions, grades = np.array([predictions[frame.path] for frame in frames]).T
    spearman = np.corrcoef(_compute_ranks(clean_fractions), _compute_ranks(true_grades))[0, 1]
    errors = np.abs(grades - true_grades)
    return (
        f"Nerthus Spearman {spearman:.2f}, exact {np.sum(errors == 0)},"
        f" more than one apart {np.sum(errors > 1)}"
    )


def _print_t0_sweep(examples: Sequence[GradedExample]) -> None:
    is_adequate = [example.frame.min_grade >= MIN_ADEQUATE_GRADE for example in examples]
    auc_by_t0 = {
        t0: roc_auc_score(is_adequate, [example.compute_index_fraction(t0) for example in examples])
        for t0 in T0_CANDIDATES
    }
    best_t0 = max(auc_by_t0, key=auc_by_t0.__getitem__)
    print(f"index with the paper's T0: AUC {auc_by_t0[PAPER_T0]:.3f}")
    print(f"index with the best T0 for these frames, {best_t0}: AUC {auc_by_t0[best_t0]:.3f}")


def _format_ungraded_metrics(
    examples: Sequence[GradedExample],
    inadequate_frames: Sequence[GradedFrame],
    predictions: Mapping[Path, GradePrediction],
) -> str:
    clean_fractions, grades = np.array([predictions[item.frame.path] for item in examples]).T
    inadequate_fractions = [predictions[frame.path].clean_fraction for frame in inadequate_frames]
    is_ungraded = np.repeat([True, False], [len(examples), len(inadequate_frames)])
    auc = roc_auc_score(is_ungraded, [*clean_fractions, *inadequate_fractions])
    return (
        f"{len(examples)} frames, median clean {np.median(clean_fractions):.1%},"
        f" fair or good {np.mean(grades >= MIN_ADEQUATE_GRADE):.1%}, AUC against BBPS 0-1 {auc:.3f}"
    )


def main() -> None:
    """Print the cross-validated accuracy on the graded and on the ungraded data sets."""
    data_directory = datasets.create_parser(__doc__).parse_args().data
    graded = datasets.load_graded_examples(data_directory, "colonoscope")
    ungraded = datasets.load_ungraded_examples(data_directory)
    example_by_path = {example.frame.path: example for example in graded}
    hyperkvasir, nerthus = (
        [frame for frame in load_frames(data_directory) if frame.path in example_by_path]
        for load_frames in (datasets.load_hyperkvasir_frames, datasets.load_nerthus_frames)
    )
    for name, frames in (("HyperKvasir", hyperkvasir), ("Nerthus", nerthus)):
        scene_count = len({frame.scene for frame in frames})
        print(f"{name}: {len(frames)} frames graded, from {scene_count} scenes")
    inadequate_frames = [frame for frame in hyperkvasir if frame.max_grade < MIN_ADEQUATE_GRADE]
    examples_by_name = {
        source: [example for example in ungraded.sample if example.frame.scene == source]
        for source in datasets.UNGRADED_SOURCES
    } | {"transparent residue": ungraded.transparent, "opaque residue": ungraded.opaque}
    for method, predictions in cross_validate(data_directory, graded, ungraded).items():
        print(
            f"{method}: {_format_hyperkvasir_metrics(hyperkvasir, predictions)};"
            f" {_format_nerthus_metrics(nerthus, predictions)}"
        )
        for name, examples in examples_by_name.items():
            print(f"  {name}: {_format_ungraded_metrics(examples, inadequate_frames, predictions)}")
    _print_t0_sweep([example_by_path[frame.path] for frame in hyperkvasir])


if __name__ == "__main__":
    main()
