"""The detector process, with a detector that is delayed or crashes."""

import os
import time
from functools import partial
from pathlib import Path

from appliance.common.boxes import Box
from appliance.common.concurrency import run_child_process
from appliance.daemon.detector.detector_process import run_detector
from appliance.daemon.detector.gpu_fallback import GpuFallbackDetector
from appliance.records.frame_events import DetectionResult
from appliance.video.frame import Frame
from tools.fault_injection.faults import FAULTS_VARIABLE, InjectedFaults


class FaultyDetector(GpuFallbackDetector):
    """The production detector for `model` and `runtime`, with the detector faults of `faults`."""

    def __init__(self, faults: InjectedFaults, model: Path | None, runtime: str) -> None:
        super().__init__(model, runtime)
        self._faults = faults

    def detect_lesions(self, frame: Frame, area: Box) -> DetectionResult:
        """Apply the faults, and then return the detections in `area` of `frame`."""
        if self._faults.detector_crash_file and self._faults.detector_crash_file.exists():
            os._exit(1)
        time.sleep(self._faults.detector_delay_s)
        return super().detect_lesions(frame, area)


if __name__ == "__main__":
    injected_faults = InjectedFaults.model_validate_json(os.environ[FAULTS_VARIABLE])
    create_detector = partial(FaultyDetector, injected_faults)
    run_child_process(partial(run_detector, create_detector=create_detector))
