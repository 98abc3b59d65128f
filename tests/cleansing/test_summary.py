import statistics

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from appliance.cleansing.accumulator import GradeAccumulator
from appliance.cleansing.profile import load_profile
from appliance.cleansing.summary import summarize_frames
from appliance.records.events import CleansingSample

PROFILE = load_profile()
CLEAN_FRACTIONS = st.integers(0, 10_000).map(lambda step: step / 10_000)


def test_median_is_weighted_by_pixel_count_and_skips_rejected_frames():
    clean_fractions = [0.1, None, 0.9, 1.0, None]
    assert summarize_frames(clean_fractions, PROFILE).clean_fraction == 0.9
    summary = summarize_frames(clean_fractions, PROFILE, [300, 0, 100, 100, 0])
    assert (summary.clean_fraction, summary.grade) == (0.1, 0)
    assert (summary.graded_count, summary.frame_count) == (3, 5)


@given(st.lists(st.tuples(CLEAN_FRACTIONS, st.integers(1, 9)), min_size=1, max_size=30))
def test_summary_and_accumulator_equal_the_low_median_of_repeated_values(frames):
    expected = statistics.median_low(value for value, weight in frames for _ in range(weight))
    clean_fractions, pixel_counts = zip(*frames, strict=True)
    assert summarize_frames(clean_fractions, PROFILE, pixel_counts).clean_fraction == expected
    accumulator = GradeAccumulator(
        CleansingSample(0, value, PROFILE.get_grade(value), weight) for value, weight in frames
    )
    assert accumulator.compute_median() == (expected, PROFILE.get_grade(expected))


def test_summary_of_only_rejected_frames_has_no_grade():
    assert summarize_frames([None], PROFILE).grade is None


@given(st.lists(st.floats(0, 1), min_size=1, max_size=200))
def test_clean_range_contains_95_percent_of_the_frames(clean_fractions):
    low, high = summarize_frames(clean_fractions, PROFILE).clean_range
    assert np.mean([low <= value <= high for value in clean_fractions]) >= 0.95


def test_clean_range_excludes_the_tails():
    summary = summarize_frames([index / 200 for index in range(200)], PROFILE)
    assert summary.clean_range == (0.025, 0.97)
