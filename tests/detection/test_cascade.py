"""The two networks on still images, and the verifier's background thread."""

import time
from queue import SimpleQueue

import numpy as np
import pytest

from appliance.common.boxes import Box, Detection
from appliance.daemon.detector.gpu_fallback import GpuFallbackDetector
from appliance.daemon.detector.live_cascade import LiveCascade
from appliance.daemon.messages import VERIFIER_FAILED_NOTICE
from appliance.detection.cascade import Cascade, fuse_detections, select_models
from appliance.detection.model_card import LARGE_MODEL, SHIPPED_MODELS, SMALL_MODEL, read_model_card
from appliance.detection.verifiers import BackgroundVerifier
from appliance.video.frame import Frame

LESION, OTHER_LESION = Box(10, 10, 50, 50), Box(100, 100, 140, 140)
GREY_FRAME = Frame("RGB", (np.full((64, 64, 3), 90, np.uint8),), number=7)
SMALL_HASH, LARGE_HASH = (
    read_model_card(SHIPPED_MODELS[m]).sha256 for m in (SMALL_MODEL, LARGE_MODEL)
)


class QueueDetector:
    """Returns or raises the next of `outcomes`, and blocks until there is one."""

    def __init__(self):
        self.outcomes = SimpleQueue()

    def detect(self, frame, area, min_score):
        if isinstance(outcome := self.outcomes.get(), Exception):
            raise outcome
        return outcome


def wait_until(condition):
    deadline_s = time.monotonic() + 30
    while not (result := condition()):
        assert time.monotonic() < deadline_s
        time.sleep(0.002)
    return result


def test_only_the_default_model_has_a_verifier():
    assert select_models(None, "auto") == (SMALL_MODEL, LARGE_MODEL)
    assert select_models(None, "litert") == (SMALL_MODEL, None)
    assert select_models(LARGE_MODEL, "auto") == (LARGE_MODEL, None)


def test_fusion_averages_similar_boxes_and_suppresses_an_alternative_box():
    proposals = [Detection(OTHER_LESION, 0.9), Detection(LESION.expand_by(4), 0.8)]
    fused = fuse_detections(
        proposals, [Detection(LESION, 0.8), Detection(LESION.expand_by(20), 0.4)]
    )
    assert fused == [
        Detection(LESION.expand_by(1), 0.8),
        Detection(OTHER_LESION, 0.27),
        Detection(LESION.expand_by(20), 0.07),
    ]


def test_verifier_is_skipped_on_a_still_without_a_candidate():
    cascade = Cascade()
    assert (cascade.model_info.sha256, cascade.model_info.proposer_sha256) == (
        LARGE_HASH,
        SMALL_HASH,
    )
    cascade.verifier = QueueDetector()
    cascade.verifier.outcomes.put(AssertionError("the verifier ran"))
    assert cascade.detect(GREY_FRAME, GREY_FRAME.bounds, 0.1) == []


def test_slow_verifier_is_unavailable_until_a_minute_after_it_answers():
    detector, clock = QueueDetector(), {"now_s": 100.0}
    verifier = BackgroundVerifier(lambda: detector, lambda: clock["now_s"])
    verifier.wait_until_loaded(30)
    verifier.submit_frame(GREY_FRAME, GREY_FRAME.bounds)
    assert (verifier.is_busy, verifier.is_available, verifier.take_result()) == (True, True, None)
    clock["now_s"] += 2
    assert not verifier.is_available
    detector.outcomes.put([Detection(LESION, 0.9)])
    assert wait_until(verifier.take_result).frame == 7
    assert (verifier.is_busy, verifier.is_available) == (False, False)
    clock["now_s"] += 61
    assert verifier.is_available
    verifier.close()


@pytest.mark.parametrize("stage", ["loading", "inference"])
def test_failed_verifier_leaves_the_proposer_alone_with_a_notice(stage):
    def create_detector(model, runtime):
        if model is None and stage == "loading":
            raise MemoryError
        detector = GpuFallbackDetector(SMALL_MODEL, runtime)
        if model is None:
            detector.detect = lambda *_: 1 / 0
        return detector

    cascade = LiveCascade(None, "auto", create_detector)
    if stage == "inference":
        wait_until(lambda: cascade.verifier.is_available)
        assert (cascade.active_model.note, cascade.active_model.model.proposer_sha256) == (
            "",
            SMALL_HASH,
        )
        cascade.verifier.submit_frame(GREY_FRAME, GREY_FRAME.bounds)
    wait_until(lambda: cascade.verifier.has_failed)
    model, _, notice = cascade.active_model
    assert (model.sha256, model.proposer_sha256, notice) == (SMALL_HASH, "", VERIFIER_FAILED_NOTICE)
