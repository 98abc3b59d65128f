import json
import shutil

import numpy as np
import pytest

from appliance.common.boxes import Box
from appliance.common.errors import InputError
from appliance.detection.decoders.yolo import YoloDecoder
from appliance.detection.detector import Detector
from appliance.detection.known_answer import create_test_image
from appliance.detection.model_card import SHIPPED_MODELS, SMALL_MODEL, read_model_card
from appliance.detection.runtimes import get_installed_runtimes
from appliance.detection.suppression import merge_overlapping_boxes
from appliance.records.frame_events import MIN_RECORDED_SCORE
from appliance.video.convert import convert_rgb_to_frame
from appliance.video.frame import PLANE_LAYOUTS
from appliance.video.phantom import Phantom

PHANTOM = Phantom(format="RGB")
LESION_FRAME_NUMBER = next(n for n in range(len(PHANTOM)) if PHANTOM.get_lesion_boxes(n)) + 30


@pytest.mark.parametrize("model", SHIPPED_MODELS, ids=str)
@pytest.mark.parametrize("runtime", get_installed_runtimes())
def test_every_runtime_finds_the_lesion_in_every_pixel_format(model, runtime):
    detector, image = Detector(model, runtime), PHANTOM.render_frame(LESION_FRAME_NUMBER).planes[0]
    (lesion,) = PHANTOM.get_lesion_boxes(LESION_FRAME_NUMBER).values()
    best = [
        detector.detect(convert_rgb_to_frame(image, format), PHANTOM.area, 0.1)[0]
        for format in PLANE_LAYOUTS
    ]
    assert detector.runtime.name == runtime
    assert all(detection.box.compute_iou(lesion) > 0.5 for detection in best)
    assert np.ptp([detection.score for detection in best]) < 0.1


@pytest.mark.parametrize("model", SHIPPED_MODELS, ids=str)
def test_scores_are_not_quantized_to_8_bits(model):
    detector = Detector(model)
    logits = detector.runtime.run_inference(create_test_image(detector.card.size))[0]
    assert len(np.unique(logits[:, 4])) > 1000


def test_default_runtime_is_the_first_installed():
    assert Detector().runtime.name == get_installed_runtimes()[0]


@pytest.mark.parametrize("model", SHIPPED_MODELS, ids=str)
def test_minimum_recorded_score_is_below_every_preset(model):
    thresholds = read_model_card(SHIPPED_MODELS[model]).thresholds
    assert 2 * MIN_RECORDED_SCORE <= thresholds.sensitive < thresholds.balanced < thresholds.quiet


@pytest.mark.parametrize("runtime", get_installed_runtimes())
def test_wrong_known_answer_is_rejected(wrong_model, runtime):
    with pytest.raises(InputError, match="known-answer"):
        Detector(wrong_model, runtime)


def test_model_with_one_flipped_bit_is_rejected(wrong_model):
    shutil.copy(SHIPPED_MODELS[SMALL_MODEL].with_suffix(".json"), wrong_model.with_suffix(".json"))
    model_bytes = bytearray(wrong_model.read_bytes())
    model_bytes[len(model_bytes) // 2] ^= 1
    wrong_model.write_bytes(model_bytes)
    with pytest.raises(InputError, match="corrupt"):
        Detector(wrong_model)


@pytest.mark.parametrize("runtime", get_installed_runtimes())
def test_invalid_model_file_is_rejected_despite_a_matching_hash(wrong_model, runtime):
    wrong_model.write_bytes(b"abc")
    card = json.loads(wrong_model.with_suffix(".json").read_text())
    card["sha256"] = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"
    wrong_model.with_suffix(".json").write_text(json.dumps(card))
    with pytest.raises(InputError, match="cannot be run"):
        Detector(wrong_model, runtime)


def test_decoder_maps_a_cell_to_the_picture_area_and_merges_its_anchors():
    decoder = YoloDecoder(64, [[(16, 32)] * 3] * 3)
    logits = np.zeros((3 * (64 + 16 + 4), 5), np.float32)
    logits[:, 4] = -9
    cell = 3 * (3 * 8 + 2)  # row 3, column 2 of the finest level: centred on (20, 28)
    logits[cell : cell + 2, 4] = 2, 1
    ((box, score),) = decoder.decode_logits(logits, Box(100, 50, 740, 370), 0.5)
    assert box == pytest.approx((100 + 120, 50 + 60, 100 + 280, 50 + 220))
    assert score == pytest.approx(0.881, abs=0.001)


def test_suppression_averages_similar_boxes_attenuates_overlaps_and_drops_empty_boxes():
    best, similar, overlapping = (0, 0, 100, 100, 0.8), (10, 0, 110, 100, 0.4), (0, 0, 50, 50, 0.6)
    separate, empty, invalid = (200, 0, 300, 100, 0.3), (5, 5, 5, 90, 0.9), (np.nan, 0, 9, 9, 0.9)
    candidates = [invalid, empty, separate, overlapping, similar, best]
    rows = [(*box, score) for box, score in merge_overlapping_boxes(candidates, 0.1)]
    np.testing.assert_allclose(rows, [(2, 0, 102, 100, 0.8), separate, (0, 0, 50, 50, 0.15)])
    assert len(merge_overlapping_boxes(candidates, 0.2)) == 2
