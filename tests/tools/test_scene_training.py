import numpy as np
import pytest

from appliance.common.errors import InputError
from appliance.detection.scene_classifier import SceneClassifier
from appliance.video.phantom import Phantom
from tools.datasets.images import write_image
from tools.scene.augmentation import augment_image
from tools.scene.dataset import SceneImage, extract_picture, read_scene_image
from tools.scene.drawing import draw_room

PICTURE = extract_picture(Phantom(size_wh=(320, 240), format="RGB").render_frame(0))
IMAGES = [
    SceneImage(PICTURE, "colon", "1", in_body=True, light_mode="white"),
    SceneImage(draw_room(np.random.default_rng(0)), "rooms", "1", in_body=False),
]


def test_badge_sets_the_light_mode_and_leaves_no_trace_in_the_pixels(tmp_path):
    screen = np.full((400, 500, 3), (220, 150, 140), np.uint8)
    screen[::2] //= 2
    write_image(tmp_path / "plain.png", screen)
    screen[41:57, 460:494] = 255
    write_image(tmp_path / "badge.png", screen)
    plain, badge = (
        read_scene_image(tmp_path / name, "bkai-igh", "1", in_body=True)
        for name in ("plain.png", "badge.png")
    )
    assert (plain.light_mode, badge.light_mode) == ("white", "other")
    assert np.array_equal(plain.rgb, badge.rgb)


def test_both_classes_get_the_same_augmentation():
    outside = SceneImage(PICTURE, "rooms", "1", in_body=False)
    for seed in range(50):
        first, second = (
            augment_image(image, 48, np.random.default_rng(seed)) for image in (IMAGES[0], outside)
        )
        assert np.array_equal(first.rgb, second.rgb)
        assert first.in_body


def test_held_out_source_is_excluded_from_training_and_must_exist():
    pytest.importorskip("timm")
    from tools.scene.__main__ import split_by_source

    assert split_by_source(IMAGES, ["rooms"]) == (IMAGES[:1], IMAGES[1:])
    with pytest.raises(InputError, match="unknown source room: choose from colon, rooms"):
        split_by_source(IMAGES, ["room"])


def test_trained_network_is_exported_in_int8_with_a_valid_card(tmp_path, monkeypatch):
    pytest.importorskip("timm")
    from tools.scene import export, network, training

    monkeypatch.setattr(training, "BATCH_SIZE", 2)
    model, rng = network.SceneNetwork(pretrained=False), np.random.default_rng(0)
    initial_weights = model.head[-1].weight.clone()
    training.train_network(model, IMAGES, 2, rng)
    assert not model.head[-1].weight.equal(initial_weights)
    calibration_images = [augment_image(image, network.INPUT_SIZE, rng).rgb for image in IMAGES]
    export.export_network(model, calibration_images, ["houses"], tmp_path / "scene.onnx")
    assert b"QuantizeLinear" in (tmp_path / "scene.onnx").read_bytes()
    assert SceneClassifier(tmp_path / "scene.onnx").card.held_out_sources == ("houses",)
