"""Model cards written by each release. Never regenerate them: add files for a new format."""

import hashlib
import json
import shutil
from pathlib import Path

import pytest

from appliance.detection.known_answer import create_test_image
from appliance.detection.model_card import read_model_card

CARD_DIRECTORY = Path(__file__).with_name("model-cards")
STOCK_THRESHOLDS = {"sensitive": 0.15, "balanced": 0.25, "quiet": 0.45, "confident": 0.6}


@pytest.mark.parametrize("path", sorted(CARD_DIRECTORY.iterdir()), ids=lambda path: path.stem)
def test_stored_card_is_written_back_with_the_same_keys_and_values(path):
    card = read_model_card(path.with_suffix(".onnx"))
    assert card.model_dump(mode="json", exclude_none=True) == json.loads(path.read_text())


@pytest.mark.parametrize(
    ("release", "sha256_prefix", "size", "balanced", "last_row", "last_objectness"),
    [
        ("0.1.0", "b8312c69", 288, 0.299, 5102, -12.893),
        ("0.2.0", "cfef6f9e", 288, 0.5, 5102, -27.638),
        ("0.3.0", "c6883ad1", 224, 0.5, 3086, -20.229),
    ],
)
def test_format_1_card_has_its_stored_values(
    release, sha256_prefix, size, balanced, last_row, last_objectness
):
    card = read_model_card(CARD_DIRECTORY / f"own-{release}.onnx")
    assert (card.format, card.size, card.thresholds.balanced) == (1, size, balanced)
    assert card.sha256.startswith(sha256_prefix)
    assert card.anchors[1] == ((52, 62), (78, 70), (80, 104))
    assert card.known_answer.rows[-1] == last_row
    assert card.known_answer.logits[-1][4] == last_objectness
    assert card.classes is None


@pytest.mark.parametrize("release", ["0.2.0", "0.3.0"])
def test_stock_card_has_its_stored_values(release):
    card = read_model_card(CARD_DIRECTORY / f"stock-{release}.onnx")
    assert (card.format, card.sha256, card.size, card.classes) == ("yolov5", "ab" * 32, 320, (0, 2))
    assert card.thresholds.model_dump() == STOCK_THRESHOLDS
    assert card.anchors is card.known_answer is None


def test_stock_model_without_card_gets_the_released_defaults(tmp_path):
    model = Path(shutil.copy(__file__, tmp_path / "best.onnx"))
    card = read_model_card(model)
    assert (card.format, card.backbone, card.size, card.classes) == ("yolov5", "YOLOv5", 640, None)
    assert card.thresholds.model_dump() == STOCK_THRESHOLDS
    assert card.sha256 == hashlib.sha256(model.read_bytes()).hexdigest()


def test_known_answer_image_is_the_one_of_release_0_1_0():
    digest = hashlib.sha256(create_test_image(224).tobytes()).hexdigest()
    assert digest == "506592d5d37c77c8beedd6c2f6befea7634288a90bf825a15cbad6f5ca24ec8b"
