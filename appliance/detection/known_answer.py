"""The known-answer test: a network must reproduce its stored outputs before it is used."""

from collections.abc import Sequence

import numpy as np

from appliance.detection.model_card import KnownAnswer, OutputSample
from appliance.detection.runtimes import Tensor
from appliance.video.frame import Pixels

# Runtimes and processors round INT8 differently. A faulty one has errors of several units.
MAX_MEAN_ERROR, MAX_ERROR = 0.2, 1.5
SAMPLED_ROW_COUNT = 16  # of the highest-scoring rows, and again of evenly spaced rows


def create_test_image(size: int) -> Pixels:
    """Return the `size` × `size` RGB test image: a dome with a highlight, on pink folds.

    Every stored known answer depends on it, so it must never change.
    """
    y, x = np.mgrid[:size, :size] / size
    radius = np.hypot(x - 0.56, y - 0.46) / 0.14
    wall = 0.78 - 0.25 * y + 0.06 * np.sin(22 * np.hypot(x - 0.1, y - 1.1))
    shadow = 1 - 0.55 * np.exp(-(((radius - 1) / 0.13) ** 2))
    light = (wall + 0.22 * np.sqrt(np.clip(1 - radius**2, 0, 1))) * shadow
    highlight = np.exp(-((np.hypot(x - 0.53, y - 0.42) / 0.012) ** 4))
    image = light[..., None] * (250, 150, 125) + 255 * highlight[..., None]
    return np.asarray(image.clip(0, 255).round(), np.uint8)


def record_known_answer(*outputs: Tensor) -> KnownAnswer:
    """Return the known answer of a network that gave `outputs` for the test image."""
    first, *others = map(_sample_output, outputs)
    return KnownAnswer(
        rows=first.rows, logits=first.logits, additional_outputs=tuple(others) or None
    )


def matches_known_answer(outputs: Sequence[Tensor], answer: KnownAnswer) -> bool:
    """Return whether a network's `outputs` for the test image reproduce every part of `answer`."""
    if len(outputs) < len(answer.samples):
        return False
    return all(map(_matches_sample, outputs, answer.samples))


def _reshape_to_rows(output: Tensor) -> Tensor:
    output = np.atleast_1d(output)
    return output.reshape(-1, output.shape[-1])


def _sample_output(output: Tensor) -> OutputSample:
    rows = _reshape_to_rows(output)
    highest_scoring = np.argsort(-rows[:, -1])[:SAMPLED_ROW_COUNT]  # a detector's objectness
    evenly_spaced = np.linspace(0, len(rows) - 1, SAMPLED_ROW_COUNT).astype(int)
    indices = np.union1d(highest_scoring, evenly_spaced)
    return OutputSample(rows=indices.tolist(), logits=rows[indices].astype(float).round(3).tolist())


def _matches_sample(output: Tensor, sample: OutputSample) -> bool:
    rows = _reshape_to_rows(output)
    if max(sample.rows) >= len(rows) or rows.shape[1] != len(sample.logits[0]):
        return False
    errors = np.abs(rows[sample.rows] - sample.logits)
    return bool(errors.mean() <= MAX_MEAN_ERROR and errors.max() <= MAX_ERROR)
