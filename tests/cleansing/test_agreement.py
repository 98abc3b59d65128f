import pytest
from hypothesis import given
from hypothesis import strategies as st

from appliance.cleansing.agreement import compute_agreement, compute_average_grade

GRADES = st.integers(0, 3)


def test_agreement_counts_only_videos_that_both_sides_graded():
    agreement = compute_agreement([0, 1, 3, 3, None, 2], [0, 2, 1, 3, 1, None])
    assert agreement.video_count == 4
    assert (agreement.exact, agreement.one_apart, agreement.further_apart) == (0.5, 0.25, 0.25)
    assert (agreement.higher, agreement.lower) == (0.25, 0.25)


def test_undefined_statistics_are_none():
    assert compute_agreement([None], [1]).exact is None
    assert compute_agreement([2, 2], [2, 2]).kappa_linear is None


@given(st.lists(st.tuples(GRADES, GRADES), max_size=30))
def test_kappa_matches_scikit_learn(pairs):
    metrics = pytest.importorskip("sklearn.metrics")
    first, second = zip((0, 3), *pairs, strict=True)
    agreement = compute_agreement(first, second)
    kappas = {"linear": agreement.kappa_linear, "quadratic": agreement.kappa_quadratic}
    for weights, kappa in kappas.items():
        expected = metrics.cohen_kappa_score(first, second, labels=range(4), weights=weights)
        assert kappa == pytest.approx(expected)


@pytest.mark.parametrize(
    ("grades", "expected"), [([1, 2], 1), ([2, 3], 2), ([2, 3, 3, None], 3), ([None], None)]
)
def test_average_grade_rounds_ties_down(grades, expected):
    assert compute_average_grade(grades) == expected
