"""The soak test's detector process, whose detections are scripted."""

from functools import partial

from appliance.common.boxes import Box, Detection
from appliance.common.concurrency import run_child_process
from appliance.daemon.detector.detector_process import run_detector
from appliance.daemon.detector.gpu_fallback import GpuFallbackDetector
from appliance.records.frame_events import DetectionResult
from appliance.video.frame import Frame

INFERENCE_INTERVAL_FRAMES = 500


class ScriptedDetector(GpuFallbackDetector):
    """Runs the real network on only one frame in `INFERENCE_INTERVAL_FRAMES`, to save time."""

    def detect_lesions(self, frame: Frame, area: Box) -> DetectionResult:
        """Return one box in `area` of `frame`, with a high score for 2 s in every 12 s."""
        if frame.number % INFERENCE_INTERVAL_FRAMES == 0:
            return super().detect_lesions(frame, area)
        x, y = area.x1 + frame.number % 20, area.y1 + 40
        score = 0.95 if frame.time_us // 1_000_000 % 12 < 2 else 0.06
        detection = Detection(Box(x, y, x + 60, y + 50), score)
        return DetectionResult(frame.number, frame.time_us, area, [detection])


if __name__ == "__main__":
    run_child_process(partial(run_detector, create_detector=ScriptedDetector))
