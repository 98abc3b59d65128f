from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from appliance.common.boxes import Box, Detection
from tools.datasets.stills import LabelledStill
from tools.evaluation.metrics import EvaluatedImage
from tools.own_model.comparison import EvaluatedModel, format_comparison


def create_evaluated_model(true_positive_count, false_positive_count):
    """Return results on ten frames of each class, each from its own procedure."""
    box = Box(0, 0, 9, 9)
    blank = LabelledStill(Path(), np.zeros((0, 4)), "own", "", None)
    return EvaluatedModel(
        [
            EvaluatedImage(
                replace(blank, boxes_xyxy=np.array(truth).reshape(-1, 4), group=f"{truth} {index}"),
                [Detection(box, score)] if index < flagged_count else [],
            )
            for truth, flagged_count, score in (
                ([box], true_positive_count, 0.9),
                ([], false_positive_count, 0.6),
            )
            for index in range(10)
        ],
        0.5,
    )


@pytest.mark.parametrize(
    ("true_positive_count", "false_positive_count", "verdict", "is_insignificant"),
    [
        (8, 2, "is better", True),
        (7, 2, "no better", True),
        (7, 3, "WORSE", True),
        (0, 2, "WORSE", False),
        (6, 0, "WORSE", True),
    ],
)
def test_comparison_states_which_model_is_better(
    true_positive_count, false_positive_count, verdict, is_insignificant
):
    text = "\n".join(
        format_comparison(
            create_evaluated_model(true_positive_count, false_positive_count),
            create_evaluated_model(7, 2),
        )
    )
    assert verdict in text
    assert f"| New | 0.5 | {true_positive_count} of 10" in text
    assert ("not statistically significant" in text) == is_insignificant
