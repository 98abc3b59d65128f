"""Live detection that starts on the CPU, moves to a GPU when ready, and falls back on failure."""

import logging
from functools import partial
from pathlib import Path
from typing import NamedTuple

from appliance.common.boxes import Box, Detection
from appliance.common.concurrency import start_thread
from appliance.common.errors import DeviceError, InputError
from appliance.daemon.detector.gpu_process import GpuProcess
from appliance.detection.detector import Detector, load_detector_runtime
from appliance.detection.model_card import SMALL_MODEL, ScoreThresholds
from appliance.detection.runtimes import GPU_RUNTIMES
from appliance.detection.timing import measure_analysis_ms
from appliance.records.events import ModelRecord
from appliance.records.frame_events import MAX_RESULT_AGE_US, MIN_RECORDED_SCORE, DetectionResult
from appliance.video.frame import Frame

logger = logging.getLogger(__name__)


class ActiveModel(NamedTuple):
    """The `model` in use and its `thresholds`.

    `note` is the status strip's text if this is not the requested model or runtime, else empty.
    """

    model: ModelRecord
    thresholds: ScoreThresholds
    note: str


def get_gpu_runtime_candidates(requested_runtime: str, cpu_runtime: str) -> tuple[str, ...]:
    """Return the GPU runtimes to try for the setting `requested_runtime`, best first.

    "auto" tries only NVIDIA's, and only if it chose ONNX Runtime as `cpu_runtime`, as on a Jetson.
    """
    if requested_runtime in GPU_RUNTIMES:
        return (requested_runtime,)
    if (requested_runtime, cpu_runtime) != ("auto", "onnxruntime"):
        return ()
    from appliance.detection.runtimes.onnxruntime import get_available_gpu_runtimes

    return get_available_gpu_runtimes()


class GpuFallbackDetector:
    """Runs `model` on `runtime`, and uses the CPU whenever a GPU runtime is not available.

    A `model` of None is the cascade's verifier, which may be slow. `active_model` describes
    the source of the most recent result.
    """

    def __init__(self, model: Path | None, runtime: str) -> None:
        cpu_runtime = "auto" if runtime in GPU_RUNTIMES else runtime
        self._cpu_detector = Detector(model, cpu_runtime)
        self._gpu_detector: Detector | None = None
        self._has_gpu_failed = False
        self._is_cpu_model_replaced = False
        if gpu_runtimes := get_gpu_runtime_candidates(runtime, self._cpu_detector.runtime.name):
            # A network designed for a GPU can be so slow on the CPU that every result is stale.
            if model and measure_analysis_ms(self._cpu_detector) >= MAX_RESULT_AGE_US / 1000:
                self._cpu_detector = Detector(SMALL_MODEL)
                self._is_cpu_model_replaced = True
            self._gpu_process = GpuProcess([partial(load_detector_runtime, model)], gpu_runtimes)
            start_thread(partial(self._switch_to_gpu, model))
        self.active_model = self._describe_detector(self._cpu_detector)

    def detect_lesions(self, frame: Frame, area: Box) -> DetectionResult:
        """Return the debouncer's input for the `area` of `frame`."""
        detections = self.detect(frame, area, MIN_RECORDED_SCORE)
        return DetectionResult(frame.number, frame.time_us, area, detections)

    def detect(self, frame: Frame, area: Box, min_score: float) -> list[Detection]:
        """Return what `Detector.detect` does. If the GPU fails, retry `frame` on the CPU."""
        detector = self._gpu_detector or self._cpu_detector
        try:
            detections = detector.detect(frame, area, min_score)
        except DeviceError as error:
            self._fall_back_to_cpu(error)
            detector = self._cpu_detector
            detections = detector.detect(frame, area, min_score)
        self.active_model = self._describe_detector(detector)
        return detections

    def _switch_to_gpu(self, model: Path | None) -> None:
        try:
            (runtime,) = self._gpu_process.wait_for_runtimes()
            self._gpu_detector = Detector(model, runtime)
        except (DeviceError, InputError, OSError) as error:
            self._fall_back_to_cpu(error)

    def _fall_back_to_cpu(self, error: Exception) -> None:
        self._gpu_detector, self._has_gpu_failed = None, True
        self._gpu_process.close()
        logger.error("The GPU process failed: %s. Detection continues on the CPU.", error)

    def _describe_detector(self, detector: Detector) -> ActiveModel:
        note = ""
        if detector is self._cpu_detector and (self._has_gpu_failed or self._is_cpu_model_replaced):
            gpu_state = "failed" if self._has_gpu_failed else "starting"
            fallback = "shipped model" if self._is_cpu_model_replaced else "CPU"
            note = f"GPU {gpu_state}: using {fallback}"
        return ActiveModel(detector.model_info, detector.card.thresholds, note)
