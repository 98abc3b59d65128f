"""Metrics of synthetic captures, with faults that a working appliance does not produce."""

import numpy as np
import pytest

from appliance.common.boxes import Box
from appliance.latency.capture_data import LatencyCapture
from appliance.latency.metrics import LatencyRun, compute_video_metrics
from appliance.latency.overlay_analysis import OverlayAnalysis
from appliance.latency.results import RigCalibration, StimulusInfo
from appliance.latency.stimulus import PHANTOM_LESION_NAME, LesionAppearance, Stimulus
from appliance.latency.video_mode import RigVideoMode
from appliance.records.frame_events import Marker

NS_PER_MS = 1_000_000
LESION_BOX = Box(100, 100, 200, 200)
DISJOINT_BOX = Box(300, 300, 400, 400)
CALIBRATION = RigCalibration(
    configuration="", median_ms=10, p99_ms=10, dropped_count=0, repeated_count=0, pixel_error=0
)
STIMULUS = Stimulus(
    mode=RigVideoMode(fps=50),
    frame_cache=None,
    area=None,
    lesion_boxes={cache_index: {PHANTOM_LESION_NAME: LESION_BOX} for cache_index in range(3, 7)},
    warm_up=[],
    lead_in=[],
    test_sequence=[],
    appearances=[LesionAppearance("clear", range(1, 5))],
    info=StimulusInfo(name="test"),
)


def create_capture(received_numbers, tone_onsets_ms=()):
    """Return a capture of ten frames, sent and received every 20 ms, with test frames 2 to 7."""
    return LatencyCapture(
        cache_indices=np.arange(10),
        sent_ns=np.arange(10) * 20 * NS_PER_MS,
        test_frame_numbers=range(2, 8),
        received_numbers=np.array(received_numbers),
        arrived_ns=(np.arange(len(received_numbers)) * 20 + 50) * NS_PER_MS,
        unreadable_ns=np.array([]),
        tone_onsets_ns=np.array(tone_onsets_ms, int) * NS_PER_MS,
    )


def test_video_delay_uses_the_first_arrival_and_subtracts_the_rig_delay():
    capture = create_capture([0, 1, 2, 2, 5, 4, 6, 7, 8])
    metrics = compute_video_metrics(capture, frame_period_ms=20, rig_delay_ms=10)
    assert metrics.received_indices.tolist() == [0, 2, 3, 4, 5]
    assert metrics.delays_ms.tolist() == [40, 60, 20, 40, 40]
    counts = metrics.counts
    assert (counts.dropped, counts.repeated, counts.out_of_order) == (1, 1, 1)


def test_all_test_frames_are_dropped_if_the_output_stops():
    metrics = compute_video_metrics(create_capture([0, 1]), frame_period_ms=20, rig_delay_ms=0)
    assert (metrics.counts.dropped, len(metrics.delays_ms)) == (6, 0)


@pytest.mark.parametrize(
    ("marker_box", "marked_numbers", "tone_onsets_ms", "expected"),
    [
        (LESION_BOX, range(5, 9), [155], ("marked", 80, 5)),
        (LESION_BOX, range(5, 9), [10, 1500], ("marked", 80, None)),
        (LESION_BOX, range(2, 9), [], ("already marked", None, None)),
        (LESION_BOX, range(7, 9), [], ("missed", None, None)),
        (DISJOINT_BOX, range(9), [155], ("missed", None, None)),
    ],
)
def test_lesion_response_counts_only_a_new_marker_on_the_lesion(
    marker_box, marked_numbers, tone_onsets_ms, expected
):
    markers = [
        [Marker(1, marker_box, 1)] if number in marked_numbers else [] for number in range(10)
    ]
    overlay = OverlayAnalysis("green", markers, None, None, None)
    run = LatencyRun(STIMULUS, create_capture(range(10), tone_onsets_ms), overlay, CALIBRATION)
    (response,) = run.lesion_responses
    assert (response.outcome, response.marker_ms, response.tone_after_marker_ms) == expected
