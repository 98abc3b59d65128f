"""Training of both classifiers on pixel annotations. Only this module needs scikit-learn."""

import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from sklearn.svm import SVC

from appliance.cleansing.annotations import PixelAnnotation
from appliance.cleansing.fitting import find_central_minimum
from appliance.cleansing.lookup_table import classify_by_index
from appliance.cleansing.profile import SvmKernel
from appliance.common.arrays import BoolArray
from appliance.common.errors import InputError
from appliance.video.frame import Pixels

KERNEL_SIGMA = 48.0  # Wide, because stool and mucosa differ by hue, across a nearly flat boundary.
SVM_PENALTY = 10.0
CLEAN_CLASS_WEIGHT = 2.0  # Most of a bowel is mucosa, so an ambiguous colour is classified clean.
PIXELS_PER_CLASS = 3_000
MIN_PIXELS_PER_CLASS = 100
T0_CANDIDATES = [tenths / 10 for tenths in range(1, 41)]


def _sample_class(
    annotations: Sequence[PixelAnnotation], is_clean: bool, rng: np.random.Generator
) -> Pixels:
    """Return the same number of pixels from each scene, regardless of its annotated area."""
    pixels_by_scene = defaultdict(list)
    pixel_count = 0
    for annotation in annotations:
        if annotation.is_clean == is_clean:
            pixels_by_scene[annotation.scene].append(annotation.rgb)
            pixel_count += len(annotation.rgb)
    if pixel_count < MIN_PIXELS_PER_CLASS:
        label = "clean" if is_clean else "dirty"
        raise InputError(
            f"the annotations contain {pixel_count} well-exposed {label} pixels;"
            f" the minimum is {MIN_PIXELS_PER_CLASS}"
        )
    sample_size = math.ceil(PIXELS_PER_CLASS / len(pixels_by_scene))
    samples = [
        rng.choice(np.concatenate(pixels_by_scene[scene]), sample_size)
        for scene in sorted(pixels_by_scene)
    ]
    return np.concatenate(samples)


def _sample_training_set(annotations: Sequence[PixelAnnotation]) -> tuple[Pixels, BoolArray]:
    """Return RGB rows, and whether each row is clean."""
    rng = np.random.default_rng(0)
    dirty_rgb = _sample_class(annotations, is_clean=False, rng=rng)
    clean_rgb = _sample_class(annotations, is_clean=True, rng=rng)
    is_clean = np.repeat([False, True], [len(dirty_rgb), len(clean_rgb)])
    return np.concatenate([dirty_rgb, clean_rgb]), is_clean


def select_t0(annotations: Sequence[PixelAnnotation]) -> float:
    """Return the index threshold T0 that agrees best with `annotations`, as in the paper."""
    rgb, is_clean = _sample_training_set(annotations)
    red, green, blue = rgb.T.astype(np.int16)
    weights = np.where(is_clean, CLEAN_CLASS_WEIGHT, 1)
    errors = [
        (classify_by_index(red, green, blue, t0) != is_clean) @ weights for t0 in T0_CANDIDATES
    ]
    return T0_CANDIDATES[find_central_minimum(np.array(errors))]


def train_svm(annotations: Sequence[PixelAnnotation]) -> SVC:
    """Return an RBF SVM trained on `annotations`. A positive distance means clean."""
    class_weights = {True: CLEAN_CLASS_WEIGHT, False: 1}
    model = SVC(C=SVM_PENALTY, gamma=0.5 / KERNEL_SIGMA**2, class_weight=class_weights)
    return model.fit(*_sample_training_set(annotations))


def extract_kernel(model: SVC) -> SvmKernel:
    """Return the support vectors and intercept of `model` in the form that a profile stores."""
    rows = zip(model.support_vectors_.astype(int).tolist(), model.dual_coef_[0], strict=True)
    support = tuple((red, green, blue, round(weight, 6)) for (red, green, blue), weight in rows)
    return SvmKernel(sigma=KERNEL_SIGMA, intercept=round(model.intercept_[0], 6), support=support)
