"""Profiles that `cleansing-fit` wrote in each release. Never regenerate them: add a directory."""

import json
from pathlib import Path

import pytest

from appliance.cleansing.profile import load_profile
from tests.support.bowel_images import BROWN_STOOL_RGB, create_bowel_image, write_image

RELEASES = ("0.2.0", "0.3.0")


@pytest.fixture(params=RELEASES)
def profile_path(request):
    return Path(__file__).parent / "cleansing" / request.param / "profile.json"


def test_stored_profile_loads_with_its_values(profile_path):
    profile = load_profile(profile_path)
    assert (profile.format, profile.name, profile.camera) == (1, "profile", "colonoscope")
    assert (profile.index.t0, profile.index.thresholds) == (3.5, (0.305, 0.505, 0.705))
    assert (profile.svm.alpha, profile.svm.thresholds) == (1, (0.305, 0.5, 0.7))
    kernel = profile.svm.kernel
    assert (kernel.sigma, kernel.intercept, len(kernel.support)) == (48, 0.023136, 6)
    assert kernel.support[0] == (146, 68, 39, -0.054848)


def test_stored_profile_serializes_to_the_same_json(profile_path):
    assert load_profile(profile_path).model_dump_json() == profile_path.read_text().strip()


@pytest.mark.parametrize(("dirty_fraction", "grade"), [(0.8, 0), (0.6, 1), (0.4, 2), (0.2, 3)])
def test_stored_profile_gives_the_original_grades(
    profile_path, endowatch, tmp_path, dirty_fraction, grade
):
    image_path = write_image(
        tmp_path / "a.png", create_bowel_image(dirty_fraction, stool_rgb=BROWN_STOOL_RGB)
    )
    result = endowatch("cleansing", image_path, "--profile", profile_path, "--json")
    (item,) = json.loads(result.stdout)["items"]
    assert item["clean"] == pytest.approx(1 - dirty_fraction, abs=0.001)
    assert item["grade"] == grade


def test_stored_profile_rejects_the_texture_method(profile_path, endowatch, tmp_path):
    image_path = write_image(tmp_path / "a.png", create_bowel_image())
    result = endowatch("cleansing", image_path, "--profile", profile_path, "--method", "texture")
    assert result.is_refusal("no method texture", "svm or index")
