"""The time that a detector needs on this processor."""

import time

from appliance.detection.detector import Detector
from appliance.detection.known_answer import create_test_image
from appliance.records.frame_events import MIN_RECORDED_SCORE
from appliance.video.frame import Frame

MAX_TIMED_RUNS, MAX_TIMING_MS = 8, 100


def measure_analysis_ms(detector: Detector) -> float:
    """Return the time that `detector` needs per frame.

    It is the minimum CPU time of several runs, so that temporary load does not affect it.
    """
    frame = Frame("RGB", (create_test_image(64),))
    times_ms: list[float] = []
    while len(times_ms) < MAX_TIMED_RUNS and sum(times_ms) < MAX_TIMING_MS:
        start_s = time.thread_time()
        detector.detect(frame, frame.bounds, MIN_RECORDED_SCORE)
        times_ms.append((time.thread_time() - start_s) * 1000)
    return min(times_ms)
