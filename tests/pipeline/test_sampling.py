"""The rate of cleansing samples, and their agreement with the offline summary."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from appliance.cleansing.accumulator import GradeAccumulator
from appliance.cleansing.profile import load_profile
from appliance.cleansing.summary import summarize_frames
from appliance.pipeline.sampling import CleansingSampler
from appliance.records.events import CleansingSample
from appliance.video.phantom import Phantom
from appliance.video.scene import Scene

PHANTOM, PROFILE = Phantom(size_wh=(640, 360)), load_profile()
FRACTIONS = st.none() | st.integers(0, 10_000).map(lambda step: step / 10_000)


@pytest.mark.parametrize(
    ("stride", "has_backlog", "samples_per_second"),
    [(1, False, 3), (1, True, 1), (2, False, 1), (3, False, 1), (4, False, 0)],
)
def test_grading_rate_falls_when_the_detector_is_behind(stride, has_backlog, samples_per_second):
    sampler, template = CleansingSampler("colonoscope"), PHANTOM.render_frame(0)
    frames = (replace(template, number=n, time_us=n * 10**6 // 60) for n in range(0, 241, stride))
    _, *samples = filter(
        None,
        (
            sampler.sample_frame(frame, PHANTOM.area, Scene(True, "white"), has_backlog)
            for frame in frames
        ),
    )
    assert len(samples) == 4 * samples_per_second


@given(st.lists(st.tuples(FRACTIONS, st.integers(1, 20_000)), max_size=30))
def test_gauge_agrees_with_the_offline_summary(frames):
    samples = [
        CleansingSample(0, clean, None if clean is None else PROFILE.get_grade(clean), pixels)
        for clean, pixels in frames
    ]
    summary = summarize_frames([s.clean for s in samples], PROFILE, [s.pixels for s in samples])
    accumulator = GradeAccumulator(samples)
    assert (*accumulator.compute_median(), accumulator.graded_count) == (
        summary.clean_fraction,
        summary.grade,
        summary.graded_count,
    )


@pytest.mark.parametrize(
    ("scene", "is_graded"),
    [
        (Scene(True, "white"), True),
        (Scene(True, "other"), False),
        (Scene(False, "white"), False),
        (Scene(True, "white", is_fallback=True), False),
        (None, False),
    ],
)
def test_only_a_scene_in_the_body_and_in_white_light_is_graded(scene, is_graded):
    sampler = CleansingSampler("colonoscope")
    analysis = sampler.sample_frame(PHANTOM.render_frame(0), PHANTOM.area, scene, False)
    assert (analysis.sample.grade is not None) == is_graded
