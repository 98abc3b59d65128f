"""Fitting of alpha and the grade thresholds to graded frames, as in the paper's appendix."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from appliance.cleansing.graded_frames import GradedExample, GradedFrame
from appliance.cleansing.grader import PixelClassifier
from appliance.cleansing.lookup_table import (
    CLEAN_VALUE,
    apply_soft_threshold,
    compute_distance_planes,
)
from appliance.cleansing.profile import (
    CleansingProfile,
    GradeThresholds,
    IndexParameters,
    Method,
    SvmKernel,
    SvmParameters,
    TextureNetwork,
    TextureParameters,
)
from appliance.common.arrays import FloatArray
from appliance.common.errors import InputError

ALPHA_CANDIDATES = (1.0, 0.5, 2.0, 0.25, 0.1)  # Among equal errors, the first is chosen.
# Specks, noise and compression cost a clean bowel up to a few percent, more in video than in the
# still images that thresholds are fitted to. A higher threshold would grade that instead of stool.
MAX_GOOD_THRESHOLD = 0.97
# A reference grade often describes a whole segment, including its frames that show little stool.
# Those frames must not make a bowel inadequate when nearly all of its mucosa is visible.
MAX_FAIR_THRESHOLD = 0.92
THRESHOLD_CANDIDATES = np.arange(round(200 * MAX_GOOD_THRESHOLD) + 1) / 200


class ThresholdFit(NamedTuple):
    """Fitted `thresholds`, and their weighted mean absolute `error` in grades."""

    error: float
    thresholds: GradeThresholds


class FitAccuracy(NamedTuple):
    """The fractions of examples whose grade is correct, and wrong by more than one."""

    exact_fraction: float
    further_apart_fraction: float


def find_central_minimum(errors: FloatArray) -> int:
    """Return the middle one of the indices at which `errors` has its minimum."""
    indices = np.flatnonzero(errors <= errors.min() + 1e-9)
    return int(indices[len(indices) // 2])


def _compute_frame_weights(frames: Sequence[GradedFrame]) -> FloatArray:
    """Return weights that are equal for each grade range, and within it for each scene."""
    groups = [(frame.scene, (frame.min_grade, frame.max_grade)) for frame in frames]
    frame_counts = Counter(groups)
    scene_counts = Counter(grade_range for _, grade_range in frame_counts)
    return np.array(
        [
            1 / frame_counts[scene, grade_range] / scene_counts[grade_range] / len(scene_counts)
            for scene, grade_range in groups
        ]
    )


def fit_thresholds(clean_fractions: FloatArray, frames: Sequence[GradedFrame]) -> ThresholdFit:
    """Return the thresholds that best map `clean_fractions` to the grades of `frames`.

    The absolute error is a sum of one term per threshold, so the minimum is exact, within
    `MAX_FAIR_THRESHOLD` and `MAX_GOOD_THRESHOLD`.
    """
    weights = _compute_frame_weights(frames)
    min_grades = np.array([frame.min_grade for frame in frames])
    max_grades = np.array([frame.max_grade for frame in frames])
    reaches_threshold = clean_fractions >= THRESHOLD_CANDIDATES[:, None]
    poor_errors, fair_errors, good_errors = (
        np.where(reaches_threshold, max_grades < grade, min_grades >= grade) @ weights
        for grade in (1, 2, 3)
    )
    # For each fair threshold: the best poor threshold below it, and the best good one above it.
    min_poor_errors = np.minimum.accumulate(poor_errors)
    min_good_errors = np.minimum.accumulate(good_errors[::-1])[::-1]
    total_errors = min_poor_errors + fair_errors + min_good_errors
    fair_index = find_central_minimum(total_errors[THRESHOLD_CANDIDATES <= MAX_FAIR_THRESHOLD])
    poor_index = find_central_minimum(poor_errors[: fair_index + 1])
    good_index = fair_index + find_central_minimum(good_errors[fair_index:])
    poor, fair, good = THRESHOLD_CANDIDATES[[poor_index, fair_index, good_index]].tolist()
    return ThresholdFit(round(float(total_errors[fair_index]), 9), (poor, fair, good))


def _get_fittable_frames(examples: Sequence[GradedExample]) -> list[GradedFrame]:
    """Return the frames of `examples`, or raise `InputError` if one grade is correct for all."""
    frames = [example.frame for example in examples]
    highest_minimum = max((frame.min_grade for frame in frames), default=0)
    lowest_maximum = min((frame.max_grade for frame in frames), default=0)
    if highest_minimum <= lowest_maximum:
        raise InputError(
            f"fitting needs usable frames of at least two grades; usable frames: {len(frames)}"
        )
    return frames


def fit_svm(kernel: SvmKernel, examples: Sequence[GradedExample]) -> SvmParameters:
    """Return the SVM parameters for `kernel`, with alpha and thresholds fitted to `examples`."""
    frames = _get_fittable_frames(examples)
    distance_table = np.array(list(compute_distance_planes(kernel)))
    clean_fractions = np.empty((len(ALPHA_CANDIDATES), len(examples)))
    for example_index, example in enumerate(examples):
        distances = distance_table.take(example.colour_indices)[None]
        clean_fractions[:, example_index] = [
            cv2.mean(apply_soft_threshold(distances, alpha))[0] / CLEAN_VALUE
            for alpha in ALPHA_CANDIDATES
        ]
    fits = [fit_thresholds(row, frames) for row in clean_fractions]
    best_index = int(np.argmin([fit.error for fit in fits]))
    return SvmParameters(
        alpha=ALPHA_CANDIDATES[best_index], thresholds=fits[best_index].thresholds, kernel=kernel
    )


def fit_index(t0: float, examples: Sequence[GradedExample]) -> IndexParameters:
    """Return the index parameters for `t0`, with thresholds fitted to `examples`."""
    frames = _get_fittable_frames(examples)
    clean_fractions = np.array([example.compute_index_fraction(t0) for example in examples])
    return IndexParameters(t0=t0, thresholds=fit_thresholds(clean_fractions, frames).thresholds)


def add_texture_method(
    profile: CleansingProfile, network: TextureNetwork, examples: Sequence[GradedExample]
) -> CleansingProfile:
    """Return `profile` with the texture `network`, and its thresholds fitted to `examples`."""
    frames = _get_fittable_frames(examples)
    texture = TextureParameters(thresholds=profile.svm.thresholds, network=network)
    classifier = PixelClassifier(profile.model_copy(update={"texture": texture}), "texture")
    clean_fractions = np.array([classifier.compute_clean_fraction(item.image) for item in examples])
    thresholds = fit_thresholds(clean_fractions, frames).thresholds
    texture = TextureParameters(thresholds=thresholds, network=network)
    return profile.model_copy(update={"texture": texture})


def evaluate_fit(
    profile: CleansingProfile, method: Method, examples: Sequence[GradedExample]
) -> FitAccuracy:
    """Return the accuracy of the classifier `method` of `profile` on `examples`."""
    classifier = PixelClassifier(profile, method)
    errors = np.empty(len(examples), int)
    for index, example in enumerate(examples):
        grade = profile.get_grade(classifier.compute_clean_fraction(example.image), method)
        errors[index] = max(example.frame.min_grade - grade, grade - example.frame.max_grade, 0)
    return FitAccuracy(float(np.mean(errors == 0)), float(np.mean(errors > 1)))
