"""Which frames of a replay are analysed, and with which frame each analysis is delivered."""

import time
from collections.abc import Generator, Iterable
from concurrent.futures import Future
from contextlib import closing

from appliance.common.concurrency import create_thread_pool, read_ahead
from appliance.detection.detector import Detector
from appliance.detection.detector_pool import map_with_detectors
from appliance.pipeline.analysis import FrameAnalysis
from appliance.pipeline.analyzer import FrameAnalyzer, PreparedFrame, run_detection_stage
from appliance.records.frame_events import DetectionResult
from appliance.video.frame import Frame

MAX_LATENESS_S = 0.1  # a paced frame that is later is dropped, as a live source would drop it
READ_AHEAD_FRAMES = 20  # so that decoding continues while the verifier runs

AnalysedFrames = Generator[tuple[Frame, list[FrameAnalysis]], None, None]


def analyze_every_frame(
    frames: Iterable[Frame], analyzer: FrameAnalyzer, detector: Detector
) -> AnalysedFrames:
    """Yield each of `frames` with its own analyses from `analyzer`.

    Inference runs in parallel on copies of `detector`. The other stages run in frame order, so the
    output does not depend on the number of cores.
    """
    results = map_with_detectors(_run_detector, map(analyzer.prepare_frame, frames), detector)
    with closing(read_ahead(results, READ_AHEAD_FRAMES)) as buffered:
        for prepared, detections in buffered:
            yield prepared.frame, list(analyzer.complete_analysis(prepared, detections))


def analyze_in_real_time(frames: Iterable[Frame], analyzer: FrameAnalyzer) -> AnalysedFrames:
    """Yield each of `frames` at its own time, with the analyses that `analyzer` has finished."""
    start_s = time.monotonic()
    job: Future[list[FrameAnalysis]] | None = None
    with create_thread_pool(1) as pool:
        for frame in frames:
            wait_s = start_s + frame.time_us / 1e6 - time.monotonic()
            if wait_s < -MAX_LATENESS_S and job is not None:
                continue
            time.sleep(max(0, wait_s))
            analyses = job.result() if job is not None and job.done() else []
            if analyses or job is None:
                job = pool.submit(_collect_analyses, analyzer, frame)
            yield frame, analyses


def _run_detector(
    detector: Detector, prepared: PreparedFrame
) -> tuple[PreparedFrame, DetectionResult | None]:
    return prepared, run_detection_stage(detector, prepared)


def _collect_analyses(analyzer: FrameAnalyzer, frame: Frame) -> list[FrameAnalysis]:
    return list(analyzer.analyze_frame(frame))
