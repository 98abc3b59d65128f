from itertools import combinations_with_replacement
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from appliance.cleansing.fitting import fit_thresholds
from appliance.cleansing.graded_frames import GradedFrame


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 3)), min_size=1, max_size=12))
def test_fitted_thresholds_have_the_minimum_error(steps_and_grades):
    steps, grades = np.array(steps_and_grades).T
    clean_fractions = steps / 6 + 0.01

    def compute_error(thresholds):
        errors = abs(np.searchsorted(thresholds, clean_fractions, "right") - grades)
        return np.mean([errors[grades == grade].mean() for grade in set(grades)])

    frames = [GradedFrame(Path(), "", grade, grade) for grade in grades]
    thresholds = fit_thresholds(clean_fractions, frames).thresholds
    min_error = min(map(compute_error, combinations_with_replacement(np.arange(7) / 6, 3)))
    assert sorted(thresholds) == list(thresholds)
    assert compute_error(thresholds) == pytest.approx(min_error)


def test_nearly_clean_frames_with_low_grades_do_not_raise_thresholds_above_their_limits():
    frames = [GradedFrame(Path(), "", grade, grade) for grade in range(4)]
    _, fair, good = fit_thresholds(np.array([0.2, 0.94, 0.99, 1.0]), frames).thresholds
    assert fair <= 0.92
    assert good <= 0.97
