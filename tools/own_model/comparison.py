"""Comparison of the new model with the current one, on the held-out procedures."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from appliance.endotest.statistics import run_signed_rank_test
from tools.evaluation.metrics import EvaluatedImage, compute_average_precision, count_flagged_frames

SIGNIFICANCE_LEVEL = 0.05


@dataclass(frozen=True)
class EvaluatedModel:
    """A model's results on the held-out `images`, and its balanced `threshold`."""

    images: Sequence[EvaluatedImage]
    threshold: float

    def count_flagged(self, with_polyp: bool) -> tuple[int, int]:
        """Return the flagged and total counts of positives if `with_polyp`, else of negatives."""
        return count_flagged_frames(self.images, self.threshold, with_polyp)

    def count_errors_by_procedure(self) -> Counter[str]:
        """Return the number of wrongly classified frames of each procedure."""
        error_counts = Counter[str]()
        for image in self.images:
            error_counts[image.still.group] += (image.frame_score >= self.threshold) != bool(
                image.truth_boxes
            )
        return error_counts

    def format_row(self, name: str) -> str:
        """Return the model's row of the comparison table, labelled `name`."""
        counts = (self.count_flagged(with_polyp) for with_polyp in (True, False))
        cells = [
            name,
            f"{self.threshold:g}",
            *(f"{count} of {total} ({count / total:.1%})" for count, total in counts),
        ]
        return f"| {' | '.join(cells)} | {compute_average_precision(self.images):.3f} |"


def compare_models(new: EvaluatedModel, current: EvaluatedModel) -> int:
    """Return 1 if `new` is better than `current`, -1 if it is worse, and 0 otherwise.

    AP50 decides if the counts of flagged polyp frames and polyp-free frames do not.
    """
    polyp_gain, false_positive_gain = (
        new.count_flagged(with_polyp)[0] - current.count_flagged(with_polyp)[0]
        for with_polyp in (True, False)
    )
    ap_gain = round(
        compute_average_precision(new.images) - compute_average_precision(current.images), 2
    )
    return int(np.sign(np.sign(polyp_gain) - np.sign(false_positive_gain) or ap_gain))


def _format_difference(count: int, noun: str) -> str:
    return f"{abs(count)} {'more' if count > 0 else 'fewer'} {noun}" if count else f"as many {noun}"


def format_comparison(new: EvaluatedModel, current: EvaluatedModel) -> list[str]:
    """Return the Markdown lines that compare `new` with `current`, with a verdict."""
    polyp_gain, false_positive_gain = (
        new.count_flagged(with_polyp)[0] - current.count_flagged(with_polyp)[0]
        for with_polyp in (True, False)
    )
    before, after = current.count_errors_by_procedure(), new.count_errors_by_procedure()
    gains = np.array([before[name] - after[name] for name in before], float)
    test_result = run_signed_rank_test(gains)
    p_value = test_result.p_exact or test_result.p or 1.0
    verdict = {
        1: "The new model is better than the current one on the held-out procedures.",
        0: "The new model is no better than the current one. Keep the current one.",
        -1: "The new model is WORSE than the current one. Keep the current one.",
    }[compare_models(new, current)]
    lines = [
        "| Model | Balanced threshold | Polyp frames marked | Polyp-free frames marked | AP50 |",
        "|---|---|---|---|---|",
        current.format_row("Current"),
        new.format_row("New"),
        "",
        verdict,
        f"It marks {_format_difference(polyp_gain, 'polyp frames')} and"
        f" {_format_difference(false_positive_gain, 'polyp-free frames')}.",
        f"It is wrong less often in {(gains > 0).sum()} of {len(gains)} procedures, and more often"
        f" in {(gains < 0).sum()} (Wilcoxon's signed-rank test, p = {p_value:.2g}).",
    ]
    if p_value >= SIGNIFICANCE_LEVEL:
        lines.append("The difference is not statistically significant: label more procedures.")
    return lines
