import json
import shutil

import cv2
import numpy as np
import pytest

from appliance.common.boxes import Box
from appliance.common.errors import InputError
from appliance.detection.runtimes import get_installed_runtimes
from appliance.detection.scene_classifier import (
    SHIPPED_SCENE_MODEL,
    SceneClassifier,
    classify_scene,
)
from appliance.video.convert import convert_rgb_to_frame
from appliance.video.image_files import find_images, read_image
from appliance.video.phantom import Phantom
from appliance.video.picture_area import get_still_image_area
from appliance.video.scene import OUTSIDE_SCENE, Scene
from tests.support.bowel_images import (
    BILE_RGB,
    BROWN_STOOL_RGB,
    STOOL_RGB,
    create_bowel_image,
    create_rgb_frame,
)
from tools.room_frames import render_room_frames

PHANTOM = Phantom(size_wh=(480, 360), fps=1, format="RGB")
IMAGE = PHANTOM.render_frame(1).planes[0]
ROOM = render_room_frames(1, (480, 360), "RGB")[0].planes[0]
WHITE_LIGHT, OTHER_LIGHT = Scene(True, "white"), Scene(True, "other")
GRADIENT = np.linspace(0.7, 1, 360)[:, None, None] * np.ones((1, 480, 1))
BARS = [(191, 191, 191), (191, 191, 0), (0, 191, 191), (0, 191, 0), (191, 0, 0), (0, 0, 191)]


def classify_pixels(rgb):
    return classify_scene(convert_rgb_to_frame(rgb.astype(np.uint8), "I420"), PHANTOM.area)


def classify_files(paths):
    return [classify_scene(frame, get_still_image_area(frame)) for frame in map(read_image, paths)]


def test_every_phantom_frame_is_in_the_body_under_white_light():
    assert {classify_scene(frame, PHANTOM.area) for frame in PHANTOM} == {WHITE_LIGHT}


SCENE_CASES = {
    "blur": (cv2.GaussianBlur(IMAGE, (0, 0), 6), WHITE_LIGHT),
    "dim lumen": (IMAGE // 5, WHITE_LIGHT),
    "red-out": (GRADIENT * (200, 40, 30), WHITE_LIGHT),
    "monochrome": (IMAGE[..., [1, 1, 1]], OTHER_LIGHT),
    "narrow band": (IMAGE[..., :1] * (0.55, 0.6, 0.45), OTHER_LIGHT),
    "indigo carmine": (IMAGE[..., :1] * (0.3, 0.55, 0.8), OTHER_LIGHT),
    "linked colour": (IMAGE[..., :1] * (1.0, 0.6, 0.75), OTHER_LIGHT),
    "colourful room": (ROOM, OUTSIDE_SCENE),
    "monochrome room": (ROOM[..., [1, 1, 1]], OUTSIDE_SCENE),
    "dark room": (ROOM // 8, OUTSIDE_SCENE),
    "noise": (np.random.default_rng(0).integers(0, 256, (360, 480, 1)).repeat(3, 2), OUTSIDE_SCENE),
    "black": (IMAGE * 0, None),
    "uniform blue": (np.full_like(IMAGE, (0, 0, 200)), None),
    "colour bars": (np.tile(np.repeat(BARS, 80, axis=0), (360, 1, 1)), None),
}


@pytest.mark.parametrize("name", SCENE_CASES)
def test_drawn_image_has_the_expected_scene(name):
    rgb, expected = SCENE_CASES[name]
    assert classify_pixels(rgb) == expected


def test_black_picture_area_beside_a_text_panel_is_no_evidence():
    screen, (x1, y1, x2, y2) = IMAGE.copy(), map(int, PHANTOM.area)
    screen[y1:y2, x1:x2] = 0
    assert classify_pixels(screen) is None


def test_picture_area_of_one_pixel_is_no_evidence():
    assert classify_scene(PHANTOM.render_frame(0), Box(300, 200, 301, 201)) is None


@pytest.mark.parametrize("runtime", get_installed_runtimes())
def test_shipped_model_gives_its_known_answer_on_each_runtime(runtime):
    classifier = SceneClassifier(runtime=runtime)
    assert classifier.classify_frame(PHANTOM.render_frame(1), PHANTOM.area) == WHITE_LIGHT


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"sha256": "0" * 64}, "is corrupt"),
        ({"known_answer": {"rows": [0], "logits": [[40, 40]]}}, "fails its known-answer test"),
        ({"format": 1}, "is not a scene model card"),
    ],
)
def test_model_that_differs_from_its_card_is_rejected(tmp_path, changes, message):
    shutil.copy(SHIPPED_SCENE_MODEL, tmp_path)
    card = json.loads(SHIPPED_SCENE_MODEL.with_suffix(".json").read_text())
    (tmp_path / "scene.json").write_text(json.dumps(card | changes))
    with pytest.raises(InputError, match=message):
        SceneClassifier(tmp_path / "scene.onnx")


def test_frames_of_held_out_sources_are_in_the_body(data):
    scenes = classify_files(find_images([data / "polyps/images/cvc-colondb"]))
    assert np.mean([scene is not None and scene.in_body for scene in scenes]) >= 0.99


def test_photographs_of_held_out_sources_are_outside(data):
    sources = {"houses", "gloves-eheng"}
    assert sources <= set(SceneClassifier().card.held_out_sources)
    scenes = classify_files(find_images(data / "outside" / source for source in sources))
    assert scenes.count(OUTSIDE_SCENE) / len(scenes) >= 0.97


@pytest.mark.parametrize("stool_rgb", [STOOL_RGB, BILE_RGB, BROWN_STOOL_RGB])
def test_picture_full_of_stool_is_in_the_body_under_white_light(stool_rgb):
    frame = create_rgb_frame(create_bowel_image(0.9, stool_rgb=stool_rgb))
    assert classify_scene(frame, frame.bounds) == WHITE_LIGHT


def test_frames_with_a_fice_badge_have_other_light(data):
    prefixes = ("02b296cc", "0496b83e", "0a22abd0", "0b1300cb", "0f1536ad", "1573af7f")
    paths = [next((data / "polyps/images/bkai-igh").glob(f"{prefix}*")) for prefix in prefixes]
    assert set(classify_files(paths)) == {OTHER_LIGHT}
