import re
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from appliance.common.boxes import Box, Detection
from appliance.detection.model_card import LARGE_MODEL, SHIPPED_MODELS, SMALL_MODEL
from tools.datasets.stills import LabelledStill
from tools.evaluation.detections import evaluate_model
from tools.evaluation.metrics import (
    EvaluatedImage,
    compute_average_precision,
    compute_f1,
    compute_sensitivity,
)

POLYP, TOUCHING, DISJOINT = Box(0, 0, 10, 10), Box(8, 8, 20, 20), Box(50, 50, 60, 60)


def create_image(truth, *detections):
    still = LabelledStill(Path(), np.array(truth, np.float32).reshape(-1, 4), "", "", None)
    return EvaluatedImage(still, [Detection(*detection) for detection in detections])


def test_average_precision_and_f1_match_a_manual_calculation():
    images = [
        create_image([POLYP], (POLYP, 0.9), (POLYP, 0.8)),
        create_image([POLYP], (TOUCHING, 0.7), (POLYP, 0.6)),
        create_image([POLYP]),
    ]
    assert compute_average_precision(images) == pytest.approx((1 + 2 / 4) / 3)
    assert compute_f1(images, 0.75) == pytest.approx(2 / 5)


def test_sensitivity_counts_overlapping_boxes_only():
    negatives = [create_image([], (DISJOINT, n / 100)) for n in range(1, 21)]
    positives = [
        create_image([POLYP], (box, score))
        for box, score in ((TOUCHING, 0.2), (POLYP, 0.19), (DISJOINT, 0.9))
    ]
    assert compute_sensitivity(negatives + positives, 0.95) == pytest.approx(1 / 3)


@pytest.fixture(scope="module")
def evaluate_on_test_set(data):
    return cache(lambda model: evaluate_model(data / "polyps/test.json", model))


def test_default_model_has_sensitivity_0_70_at_specificity_0_95(evaluate_on_test_set):
    assert compute_sensitivity(evaluate_on_test_set(None), 0.95) >= 0.70


def test_default_model_has_ap50_0_80_on_colondb(evaluate_on_test_set):
    assert compute_colondb_ap(evaluate_on_test_set(None)) >= 0.80


def test_model_card_states_the_measured_average_precisions(evaluate_on_test_set):
    card = SHIPPED_MODELS[LARGE_MODEL].with_name("README.md").read_text("utf-8")
    documented = list(map(float, re.findall(r"(?m)^\| Test: CVC-ColonDB \| ([\d.]+)", card)))
    measured = [compute_colondb_ap(evaluate_on_test_set(model)) for model in (None, SMALL_MODEL)]
    # The card's last table is the large network's, which is too slow to run on every image.
    assert measured == pytest.approx(documented[:2], abs=0.01)  # processors round differently


def compute_colondb_ap(images):
    return compute_average_precision(
        [image for image in images if image.still.source == "cvc-colondb"]
    )
