from dataclasses import replace
from unittest.mock import patch

import pytest

from appliance.common.boxes import Box, Detection
from appliance.detection.scene_classifier import SceneClassifier
from appliance.pipeline.analyzer import FrameAnalyzer
from appliance.pipeline.sampling import FALLBACK_SCENE, SceneSampler
from appliance.records.frame_events import DetectionResult
from appliance.video.phantom import Phantom
from appliance.video.scene import OUTSIDE_SCENE
from tools.room_frames import render_room_frames

PHANTOM = Phantom(size_wh=(320, 240), format="RGB")
BODY = PHANTOM.render_frame(0)
# The keys are the expected scenes of single frames: white light, other light, room and blank.
FRAMES = {
    "W": BODY,
    "O": replace(BODY, planes=(BODY.planes[0][..., [1, 1, 1]].copy(),)),
    "R": render_room_frames(1, (320, 240), "RGB")[0],
    "-": replace(BODY, planes=(BODY.planes[0] * 0,)),
}
DETECTION = Detection(Box(150, 100, 190, 140), 0.9)


class ConstantDetector:
    def detect_lesions(self, frame, area):
        return DetectionResult(frame.number, frame.time_us, area, [DETECTION])


def sample_sequence(keys, interval_us=400_000):
    """Return the keys of the smoothed scenes for the frames that `keys` names."""
    sampler, result = SceneSampler(), ""
    for index, key in enumerate(keys):
        frame = replace(FRAMES[key], time_us=index * interval_us)
        scene = sampler.sample_frame(frame, PHANTOM.area)
        result += "-" if scene is None else scene.light_mode[0].upper() if scene.in_body else "R"
    return result


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ("WWRRWRRW", "WWWWWWWW"),
        ("RRWWRWWR", "RRRRRRRR"),
        ("RWWWWRRRR", "RRRWWWWRR"),
        ("WOOWOOOO", "WWWWWWOO"),
        ("ROOOO", "RRROO"),
        ("OORROO", "OOOOOO"),
    ],
)
def test_scene_changes_after_three_consecutive_classifications(keys, expected):
    assert sample_sequence(keys) == expected


def test_blank_frames_are_no_evidence_for_either_scene():
    assert sample_sequence("--W-----W") == "--WWWWWWW"
    assert sample_sequence("R-----R") == "RRRRRRR"


def test_first_scene_after_a_long_blank_section_is_accepted_at_once():
    assert sample_sequence("W--R", interval_us=1_000_000) == "WWWR"


def test_lamp_that_stays_off_for_30_seconds_counts_as_outside():
    assert sample_sequence("W----W", interval_us=10_000_000) == "WWWRRW"


def test_network_runs_five_times_in_two_seconds_at_60_fps():
    with patch.object(SceneClassifier, "classify_frame", return_value=OUTSIDE_SCENE) as classify:
        sample_sequence("R" * 120, interval_us=16_666)
    assert classify.call_count == 5


def test_removal_of_the_scope_is_recognised_within_600_ms():
    assert sample_sequence("W" + "R" * 30, interval_us=20_000) == "W" * 30 + "R"


def test_missing_model_gives_the_fallback_scene_and_logs_its_path(tmp_path, caplog):
    scene = SceneSampler(tmp_path / "missing.onnx").sample_frame(FRAMES["R"], PHANTOM.area)
    assert (scene.in_body, scene.is_fallback) == (True, True)
    assert "missing.onnx" in caplog.text


@pytest.mark.parametrize("method_name", ["__init__", "classify_frame"])
def test_detection_continues_after_the_classifier_fails(method_name):
    with patch.object(SceneClassifier, method_name, side_effect=RuntimeError("injected")):
        analysis = next(FrameAnalyzer(ConstantDetector()).analyze_frame(BODY))
    assert (analysis.detections.detections, analysis.scene) == ([DETECTION], FALLBACK_SCENE)


def test_detections_outside_the_body_are_not_suppressed():
    analysis = next(FrameAnalyzer(ConstantDetector()).analyze_frame(FRAMES["R"]))
    assert (analysis.detections.detections, analysis.scene) == ([DETECTION], OUTSIDE_SCENE)
