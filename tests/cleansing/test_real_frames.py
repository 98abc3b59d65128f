"""Regression tests of the built-in profiles. `tools.cleansing.evaluate` has held-out figures."""

import json

import numpy as np
import pytest

from appliance.cleansing.graded_frames import load_examples
from appliance.cleansing.grader import PixelClassifier
from appliance.cleansing.profile import BUILTIN_PROFILES, load_profile
from appliance.detection.scene_classifier import classify_scene
from tools.cleansing import datasets


def compute_clean_fractions(profile, examples, method="svm"):
    classifier = PixelClassifier(profile, method)
    return np.array([classifier.compute_clean_fraction(example.image) for example in examples])


def compute_adequate_fraction(frames, method="texture"):
    profile = load_profile()
    examples = list(load_examples(frames, "colonoscope", classify_scene))
    assert len(examples) > 0.8 * len(frames)
    clean_fractions = compute_clean_fractions(profile, examples, method)
    return np.mean([profile.get_grade(value, method) >= 2 for value in clean_fractions])


def test_grades_separate_low_from_high_boston_scores(data):
    frames = datasets.load_hyperkvasir_frames(data)[::4]
    assert compute_adequate_fraction([frame for frame in frames if frame.min_grade == 0]) < 0.2
    assert compute_adequate_fraction([frame for frame in frames if frame.min_grade == 2]) > 0.9


@pytest.mark.parametrize("source", ["bkai-igh", "cvc-clinicdb"])
def test_yellowish_mucosa_of_other_processors_is_graded_adequate(data, source):
    frames = [frame for frame in datasets.list_ungraded_frames(data) if frame.scene == source]
    assert compute_adequate_fraction(frames[::10]) > 0.85


def test_transparent_residue_is_graded_adequate_and_opaque_residue_is_not(data):
    labels, frames = datasets.read_residue_labels(), datasets.list_ungraded_frames(data)
    transparent = [frame for frame in frames if labels.get(frame.path.name) is True]
    opaque = [frame for frame in frames if labels.get(frame.path.name) is False]
    assert compute_adequate_fraction(transparent) > 0.75
    assert compute_adequate_fraction(transparent, "svm") < 0.3
    assert compute_adequate_fraction(opaque) <= 0.3


def test_clean_video_is_graded_good(data, endowatch):
    result = endowatch("cleansing", data / "video/ldpolypvideo-1.mp4", "--json")
    assert json.loads(result.stdout)["items"][0]["grade"] == 3


@pytest.mark.parametrize("camera", BUILTIN_PROFILES)
def test_refitting_reproduces_the_builtin_profile(data, camera):
    build = pytest.importorskip("tools.cleansing.build")
    examples = datasets.load_graded_examples(data, camera)
    refitted = build.fit_profile(camera, datasets.load_annotations(data, camera), examples)
    builtin = load_profile(camera)
    actual = compute_clean_fractions(refitted, examples[::5])
    expected = compute_clean_fractions(builtin, examples[::5])
    assert np.abs(actual - expected).mean() < 0.01  # JPEG decoders differ slightly.
    assert refitted.get_thresholds() == pytest.approx(builtin.get_thresholds("svm"), abs=0.05)
