import numpy as np
import pytest

from appliance.cleansing.annotations import PixelAnnotation
from appliance.cleansing.lookup_table import (
    apply_soft_threshold,
    build_lookup_table,
    classify_pixels,
)
from appliance.cleansing.profile import load_profile
from tests.support.bowel_images import MUCOSA_RGB, STOOL_RGB


@pytest.mark.parametrize(
    ("rgb", "expected"),
    [
        ((171, 100, 0), 255),  # J = 0.71
        ((169, 100, 0), 0),
        ((200, 100, 120), 255),  # Pink, for which the ratio is negative.
        ((200, 100, 100), 255),
        ((100, 200, 50), 0),  # R - G would overflow in unsigned arithmetic.
    ],
)
def test_index_classifies_with_the_papers_threshold(rgb, expected):
    assert build_lookup_table(load_profile("capsule"), "index")[rgb] == expected


def test_soft_threshold_is_linear_within_alpha_and_saturates_beyond():
    distances = np.array([[-9, -2, -1, 0.001, 1, 2, 9]], np.float32)
    assert apply_soft_threshold(distances, 2).tolist() == [[0, 0, 64, 128, 191, 255, 255]]


def test_svm_lookup_table_matches_scikit_learn():
    training = pytest.importorskip("appliance.cleansing.training")
    rng = np.random.default_rng(0)
    annotations = [
        PixelAnnotation("", is_clean, rng.normal(rgb, 15, (500, 3)).clip(0, 255).astype(np.uint8))
        for is_clean, rgb in ((True, MUCOSA_RGB), (False, STOOL_RGB))
    ]
    model = training.train_svm(annotations)
    builtin = load_profile()
    svm = builtin.svm.model_copy(update={"kernel": training.extract_kernel(model), "alpha": 1})
    lookup_table = build_lookup_table(builtin.model_copy(update={"svm": svm}), "svm")
    colours = rng.integers(0, 256, (5000, 3), np.uint8)
    expected = np.clip(model.decision_function(colours) / 2 + 0.5, 0, 1)
    assert np.ptp(expected) == 1
    assert np.abs(classify_pixels(lookup_table, colours[None])[0] / 255 - expected).max() < 0.005
