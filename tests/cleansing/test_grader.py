import cv2
import numpy as np
import pytest

from appliance.cleansing.grader import CleansingGrader
from appliance.cleansing.profile import BUILTIN_PROFILES, METHODS, load_profile
from appliance.detection.scene_classifier import classify_scene
from appliance.video.convert import convert_rgb_to_frame
from appliance.video.frame import PLANE_LAYOUTS
from appliance.video.picture_area import get_still_image_area
from appliance.video.scene import Scene
from tests.support.bowel_images import (
    BILE_RGB,
    HEIGHT,
    MUCOSA_RGB,
    WIDTH,
    create_bowel_image,
    create_rgb_frame,
)

WHITE_LIGHT = Scene(in_body=True, light_mode="white")


def measure_image(rgb, method=None, profile_name="colonoscope", scene=WHITE_LIGHT):
    frame = create_rgb_frame(rgb)
    grader = CleansingGrader(load_profile(profile_name), lambda *_: scene, method)
    return grader.measure_frame(frame, get_still_image_area(frame))


def create_dyed_image():
    rgb = create_bowel_image()
    rgb[:, :100] = create_bowel_image(mucosa_rgb=(70, 130, 160))[:, :100]
    return rgb


@pytest.mark.parametrize("dirty_fraction", [0, 0.3, 0.7, 1])
@pytest.mark.parametrize("method", METHODS)
def test_clean_fraction_equals_the_mucosa_fraction(method, dirty_fraction):
    measurement = measure_image(create_bowel_image(dirty_fraction), method)
    assert measurement.clean_fraction == pytest.approx(1 - dirty_fraction, abs=0.02)


@pytest.mark.parametrize("profile_name", BUILTIN_PROFILES)
def test_builtin_profiles_classify_green_bile_as_dirty(profile_name):
    measurement = measure_image(create_bowel_image(0.4, stool_rgb=BILE_RGB), "svm", profile_name)
    assert measurement.clean_fraction == pytest.approx(0.6, abs=0.05)


@pytest.mark.parametrize("pixel_format", PLANE_LAYOUTS)
def test_clean_fraction_is_independent_of_the_pixel_format(pixel_format):
    frame = convert_rgb_to_frame(create_bowel_image(0.3), pixel_format)
    measurement = CleansingGrader(load_profile(), lambda *_: WHITE_LIGHT).measure_frame(
        frame, frame.bounds
    )
    assert measurement.clean_fraction == pytest.approx(0.7, abs=0.02)


def test_border_text_and_inset_are_excluded():
    screen = np.full((360, 640, 3), 24, np.uint8)
    screen[50 : 50 + HEIGHT, 280 : 280 + WIDTH] = create_bowel_image(0.5)
    screen[230 : 50 + HEIGHT, 390:490] = (20, 165, 135)
    cv2.putText(screen, "DOE, JANE", (20, 80), 0, 0.7, (255, 220, 40))
    cv2.putText(screen, "12:00", (400, 80), 0, 0.7, (255, 255, 255))
    assert measure_image(screen).clean_fraction == pytest.approx(0.5, abs=0.02)


@pytest.mark.parametrize("colour", [(255, 235, 150), (40, 30, 10)], ids=["glare", "shadow"])
def test_badly_exposed_pixels_are_excluded(colour):
    rgb = create_bowel_image(0.5)
    rgb[80:180, 60:260] = colour
    measurement = measure_image(rgb)
    assert measurement.clean_fraction == pytest.approx(0.5, abs=0.02)
    assert measurement.pixel_count < 0.8 * measure_image(create_bowel_image(0.5)).pixel_count


def test_yellow_cast_is_removed_and_stool_stays_dirty():
    yellowish_rgb = (205, 128, 85)
    assert measure_image(create_bowel_image(0, yellowish_rgb)).clean_fraction > 0.99
    measurement = measure_image(create_bowel_image(0.3, yellowish_rgb, (185, 150, 40)))
    assert measurement.clean_fraction == pytest.approx(0.7, abs=0.02)


@pytest.mark.parametrize(
    ("rgb", "reason"),
    [
        (create_bowel_image(mucosa_rgb=(110, 140, 125)), "other light or dye"),
        (create_bowel_image(mucosa_rgb=(150, 125, 110)), "other light or dye"),
        (create_dyed_image(), "other light or dye"),
        (create_bowel_image(mucosa_rgb=(190, 35, 30)), "red-out"),
        (cv2.GaussianBlur(create_bowel_image(), (0, 0), 9), "red-out"),
        (np.random.default_rng(0).normal(MUCOSA_RGB, 20, (HEIGHT, WIDTH, 3)), "red-out"),
        (create_bowel_image() * 0.33, "too dark or bright"),
        (create_bowel_image() * 2.6, "too dark or bright"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
@pytest.mark.parametrize("method", METHODS)
def test_unusable_frame_is_rejected_with_its_reason(method, rgb, reason):
    assert measure_image(rgb, method) == (None, 0, reason)


@pytest.mark.parametrize(
    ("scene", "reason"),
    [
        (None, "no bowel in view"),
        (Scene(in_body=False, light_mode="white"), "no bowel in view"),
        (Scene(in_body=True, light_mode="other"), "other light or dye"),
    ],
)
@pytest.mark.parametrize("method", METHODS)
def test_scene_rejects_a_frame_with_the_colour_of_mucosa(method, scene, reason):
    assert measure_image(create_bowel_image(), method, scene=scene) == (None, 0, reason)


@pytest.mark.parametrize(
    "rgb",
    [
        create_bowel_image(mucosa_rgb=(200, 110, 150)),
        create_bowel_image(mucosa_rgb=(150, 150, 150)),
        create_bowel_image() * 0,
    ],
    ids=["violet", "grey", "black"],
)
def test_frame_without_white_light_is_rejected_with_the_real_scene_classifier(rgb):
    frame = create_rgb_frame(rgb)
    grader = CleansingGrader(load_profile(), classify_scene)
    assert grader.measure_frame(frame, frame.bounds).clean_fraction is None


def create_stained_image(has_vessels):
    """Return mucosa whose left half is under yellow fluid, which is clear if `has_vessels`."""
    rng = np.random.default_rng(0)
    field = cv2.GaussianBlur(rng.normal(size=(HEIGHT, WIDTH)), (0, 0), 8)
    vessels = np.exp(-((field / field.std() / 0.15) ** 2))
    vessels[:, : WIDTH // 2] *= has_vessels
    rgb = create_bowel_image() * np.exp(-vessels[..., None] * (0.05, 0.25, 0.2))
    rgb[:, : WIDTH // 2] *= (0.95, 1.15, 0.55)
    return rgb


def test_mucosa_with_vessels_under_yellow_fluid_is_clean_by_default():
    rgb = create_stained_image(has_vessels=True)
    assert measure_image(rgb, "svm").clean_fraction < 0.6
    assert measure_image(rgb).clean_fraction > 0.9


def test_fluid_of_the_same_colour_that_hides_the_vessels_is_dirty():
    measurement = measure_image(create_stained_image(has_vessels=False))
    assert measurement.clean_fraction == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize("profile_name", BUILTIN_PROFILES)
def test_builtin_profiles_grade_98_percent_as_good_and_92_percent_as_adequate(profile_name):
    profile = load_profile(profile_name)
    for method in profile.methods:
        assert (profile.get_grade(0.98, method), profile.get_grade(0.92, method)) == (3, 2)


@pytest.mark.parametrize("shape", [(1, 1), (2, 900), (17, 3)])
def test_tiny_image_is_rejected(shape):
    assert measure_image(np.full((*shape, 3), MUCOSA_RGB)).clean_fraction is None
