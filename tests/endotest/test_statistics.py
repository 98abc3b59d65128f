"""Quartiles, bootstrap intervals and the signed-rank test, checked against SciPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from appliance.endotest import statistics
from appliance.endotest.statistics import (
    RATE_NAMES,
    SignedRankResult,
    compute_bootstrap_intervals,
    compute_quartiles,
    run_signed_rank_test,
)

stats = pytest.importorskip("scipy.stats")


def test_quartiles_follow_the_spss_definition():
    assert compute_quartiles([1, 2, 3, 4, 5, 6, 7, 8]) == [2.25, 4.5, 6.75]
    assert compute_quartiles([]) == [None] * 3


@given(st.lists(st.integers(-6, 6), min_size=2, max_size=11).filter(any))
def test_signed_rank_test_matches_scipy_and_enumeration_of_all_signs(steps):
    differences = np.array(steps) * 40.0
    actual = run_signed_rank_test(differences)
    nonzero = differences[differences != 0]
    expected = stats.wilcoxon(nonzero, correction=False, method="approx")
    ranks = stats.rankdata(abs(nonzero))
    signs = (np.arange(1 << len(nonzero))[:, None] >> np.arange(len(nonzero)) & 1) * 2 - 1
    assert actual.p == pytest.approx(expected.pvalue)
    assert actual.p_exact == pytest.approx(
        np.mean(abs(signs @ ranks) >= abs(np.sign(nonzero) @ ranks))
    )


def test_missed_lesions_tie_at_the_highest_rank():
    missed = run_signed_rank_test(np.array([np.inf, np.inf, -np.inf, 40, -80]))
    assert missed == run_signed_rank_test(np.array([1e6, 1e6, -1e6, 40, -80]))


def test_differences_within_rounding_error_are_tied():
    rounded = run_signed_rank_test(np.array([33.367, -33.366, 0.001, 66.7]))
    assert rounded == run_signed_rank_test(np.array([33.0, -33, 0, 66]))


def test_all_zero_differences_give_no_p_value():
    assert run_signed_rank_test(np.zeros(3)) == SignedRankResult(0, None, None, None)


def test_bootstrap_intervals_match_scipy():
    counts = np.random.default_rng(0).integers(5, 400, (30, 4)).astype(float)
    expected = stats.bootstrap(
        (counts[:, 0], counts[:, 3]),
        lambda tp, fn, axis: tp.sum(axis) / (tp + fn).sum(axis),
        paired=True,
        method="percentile",
        random_state=1,
    )
    actual = compute_bootstrap_intervals(statistics.compute_pooled_rates, counts)[
        RATE_NAMES.index("sensitivity")
    ]
    assert actual == pytest.approx(expected.confidence_interval, abs=0.01)


def test_rate_defined_by_one_video_has_no_interval():
    intervals = compute_bootstrap_intervals(
        statistics.compute_pooled_rates, np.array([[5.0, 1, 9, 2], [0, 3, 9, 0]])
    )
    assert intervals[RATE_NAMES.index("sensitivity")] is None
    assert intervals[RATE_NAMES.index("specificity")] == (0.75, 0.9)
