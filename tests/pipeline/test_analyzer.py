"""The order and the contents of the analyses that `FrameAnalyzer` yields."""

import pytest

from appliance.detection.detector import Detector
from appliance.detection.model_card import SMALL_MODEL
from appliance.detection.verifiers import InlineVerifier
from appliance.pipeline.analyzer import FrameAnalyzer
from appliance.pipeline.sampling import CleansingSampler
from appliance.video.phantom import Phantom


def test_detections_are_yielded_before_cleansing_runs():
    phantom, backlog_checks = Phantom(size_wh=(640, 360)), []
    analyzer = FrameAnalyzer(Detector(SMALL_MODEL), None, CleansingSampler("colonoscope"))
    analyses = analyzer.analyze_frame(phantom.render_frame(0), lambda: backlog_checks.append(1))

    first = next(analyses)
    assert first.detections.area.compute_iou(phantom.area) > 0.9
    assert (first.scene.in_body, first.is_area_known, first.cleansing) == (True, True, None)
    assert backlog_checks == []
    (deferred,) = analyses
    assert (deferred.detections, deferred.cleansing.sample.time_us) == (None, 0)
    assert len(list(analyzer.analyze_frame(phantom.render_frame(1)))) == 1


@pytest.mark.parametrize(
    ("fps", "has_verifier", "reused_frames"),
    [(60, True, [1, 3, 5]), (30, True, []), (60, False, [])],
)
def test_only_a_cascade_at_a_high_frame_rate_reuses_detections(fps, has_verifier, reused_frames):
    phantom, detector = Phantom(size_wh=(320, 240), fps=fps), Detector(SMALL_MODEL)
    analyzer = FrameAnalyzer(detector, verifier=InlineVerifier(detector) if has_verifier else None)
    analyses = [item for n in range(6) for item in analyzer.analyze_frame(phantom.render_frame(n))]
    results = [analysis.detections for analysis in analyses if analysis.detections]
    assert [result.frame for result in results] == list(range(6))
    assert [result.frame for result in results if result.reused] == reused_frames
