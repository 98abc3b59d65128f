"""Rates, quartiles, bootstrap intervals and the signed-rank test, as in the ENDOTEST paper."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from appliance.common.arrays import FloatArray, IntArray

RATE_NAMES = ("accuracy", "sensitivity", "specificity", "precision", "f1", "false_positive_share")
RESAMPLE_COUNT = 2000
BOOTSTRAP_SEED = 2022
TIE_TOLERANCE_MS = 0.005  # times are rounded to microseconds
MAX_EXACT_PAIRS = 500

ConfidenceInterval = tuple[float, float]


@dataclass(frozen=True)
class SignedRankResult:
    """The result of Wilcoxon's test. The statistics are None if no pair differs.

    Attributes:
        pairs: The number of pairs with a non-zero difference.
        z: The standardized rank sum.
        p: The asymptotic p-value.
        p_exact: The exact p-value, or None for more than `MAX_EXACT_PAIRS` pairs.
    """

    pairs: int
    z: float | None
    p: float | None
    p_exact: float | None


def compute_ratio(numerator: float, denominator: float) -> float | None:
    """Return `numerator / denominator`, or None if `denominator` is 0."""
    return numerator / denominator if denominator else None


def get_finite_or_none(value: float) -> float | None:
    """Return `value` if it is finite, and otherwise None. An undefined metric is never 0."""
    return float(value) if math.isfinite(value) else None


def _divide_or_nan(numerators: FloatArray, denominators: FloatArray) -> FloatArray:
    with np.errstate(invalid="ignore"):
        return numerators / denominators


def compute_rates(counts: FloatArray) -> FloatArray:
    """Convert the last axis of `counts` from TP, FP, TN, FN to `RATE_NAMES`; NaN if undefined."""
    tp, fp, tn, fn = np.moveaxis(counts, -1, 0)
    total = tp + fp + tn + fn
    numerators = np.stack([tp + tn, tp, tn, tp, 2 * tp, fp], -1)
    denominators = np.stack([total, tp + fn, tn + fp, tp + fp, 2 * tp + fp + fn, total], -1)
    return _divide_or_nan(numerators, denominators)


def compute_pooled_rates(counts: FloatArray, weights: FloatArray) -> FloatArray:
    """Return the rates of the sum of `counts`, whose rows are videos with `weights`."""
    return compute_rates(weights @ counts)


def compute_mean_rates(counts: FloatArray, weights: FloatArray) -> FloatArray:
    """Return each rate's mean, with `weights`, over the rows of `counts` that define it."""
    rates = compute_rates(counts)
    return _divide_or_nan(weights @ np.nan_to_num(rates), weights @ np.isfinite(rates))


def compute_bootstrap_intervals(
    aggregate: Callable[[FloatArray, FloatArray], FloatArray], counts: FloatArray
) -> list[ConfidenceInterval | None]:
    """Return the 95% percentile interval of each rate that `aggregate` computes from `counts`.

    Whole videos (rows of `counts`) are resampled, because frames are not independent. A rate that
    fewer than two videos define has no interval.
    """
    video_count = len(counts)
    if video_count < 2:
        return [None] * len(RATE_NAMES)
    generator = np.random.default_rng(BOOTSTRAP_SEED)
    weights = generator.multinomial(video_count, [1 / video_count] * video_count, RESAMPLE_COUNT)
    samples_by_rate = aggregate(counts, weights.astype(float)).T
    defining_video_counts = np.isfinite(compute_rates(counts)).sum(axis=0)
    intervals: list[ConfidenceInterval | None] = []
    for samples, defining_video_count in zip(samples_by_rate, defining_video_counts, strict=True):
        if defining_video_count < 2:
            intervals.append(None)
        else:
            low, high = np.percentile(samples[np.isfinite(samples)], (2.5, 97.5)).tolist()
            intervals.append((low, high))
    return intervals


def compute_quartiles(values: Sequence[float]) -> list[float | None]:
    """Return the three quartiles of `values` by the definition of SPSS, which the paper used."""
    if not values:
        return [None] * 3
    quartiles = np.percentile(values, (25, 50, 75), method="weibull")
    return [round(float(quartile), 3) for quartile in quartiles]


def run_signed_rank_test(differences: FloatArray) -> SignedRankResult:
    """Return Wilcoxon's two-sided test of `differences`, which may be infinite.

    Zeros are dropped, and there is no continuity correction. The exact p-value is computed from
    the actual ranks, ties included, which that of SciPy is not.
    """
    differences = differences[np.abs(differences) > TIE_TOLERANCE_MS]
    pair_count = len(differences)
    if not pair_count:
        return SignedRankResult(0, None, None, None)
    differences = differences[np.argsort(np.abs(differences))]
    magnitudes = np.nan_to_num(np.abs(differences))
    tie_groups = np.cumsum(np.diff(magnitudes, prepend=magnitudes[0]) > TIE_TOLERANCE_MS)
    group_sizes = np.bincount(tie_groups)
    # Twice the mean rank of a tie group is an integer.
    doubled_ranks = (2 * np.cumsum(group_sizes) - group_sizes + 1)[tie_groups]
    positive_sum, total_sum = int(doubled_ranks[differences > 0].sum()), int(doubled_ranks.sum())
    z = (positive_sum - total_sum / 2) / math.sqrt((doubled_ranks.astype(float) ** 2).sum() / 4)
    p_exact = None
    if pair_count <= MAX_EXACT_PAIRS:
        p_exact = _compute_exact_p(doubled_ranks, min(positive_sum, total_sum - positive_sum))
    return SignedRankResult(pair_count, z, math.erfc(abs(z) / math.sqrt(2)), p_exact)


def _compute_exact_p(ranks: IntArray, smaller_sum: int) -> float:
    """Return twice the probability that a random subset of `ranks` sums to <= `smaller_sum`."""
    probabilities = np.zeros(smaller_sum + 1)
    probabilities[0] = 1
    for rank in ranks:
        probabilities[rank:] += probabilities[:-rank].copy()
        probabilities /= 2
    return min(1.0, 2 * float(probabilities.sum()))
