from pathlib import Path

import numpy as np
import pytest

torch = pytest.importorskip("torch", reason="needs the train extra")

from appliance.common.boxes import Box, Detection
from tools.datasets.stills import LabelledStill
from tools.evaluation.metrics import EvaluatedImage
from tools.training.calibration import fit_platt_scaling, scale_scores
from tools.training.network import YoloV5

POLYP = Box(0, 0, 10, 10)


def create_images(logits, labels):
    positive, negative = (
        LabelledStill(Path(), np.array([POLYP] * n), "", "", None) for n in (1, 0)
    )
    scores = 1 / (1 + np.exp(-logits))
    pairs = zip(scores, labels, strict=True)
    return [
        EvaluatedImage(positive if label else negative, [Detection(POLYP, score)])
        for score, label in pairs
    ]


def test_fit_recovers_the_scaling_that_generated_the_labels():
    rng = np.random.default_rng(0)
    logits = rng.normal(-1, 1.5, 5000)
    labels = rng.logistic(size=5000) < 2 * logits + 1.5
    assert fit_platt_scaling(create_images(logits, labels)) == pytest.approx((2, 1.5), abs=0.15)


def test_inverted_labels_do_not_give_a_negative_slope():
    logits = np.linspace(-3, 3, 40)
    assert fit_platt_scaling(create_images(logits, logits < 0))[0] > 0


def test_scaling_changes_scores_but_not_boxes():
    network, pixels = YoloV5("yolov5n").eval(), torch.rand(1, 3, 64, 64) * 255
    before = network(pixels)[0].reshape(-1, 5)
    scale_scores(network, 2, 1.5)
    after = network(pixels)[0].reshape(-1, 5)
    assert torch.equal(after[:, :4], before[:, :4])
    assert torch.allclose(after[:, 4], 2 * before[:, 4] + 1.5, atol=1e-4)
