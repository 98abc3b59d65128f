"""The detector: a verified model on a runtime, which turns a frame into detections."""

from pathlib import Path

from appliance.common.boxes import Box, Detection
from appliance.detection.decoders import NETWORK_TYPES
from appliance.detection.loading import explain_model_errors, open_verified_runtime
from appliance.detection.model_card import read_model, read_model_card, resolve_model_path
from appliance.detection.runtimes import Runtime
from appliance.records.events import ModelRecord
from appliance.records.frame_events import MIN_RECORDED_SCORE, DetectionResult
from appliance.video.frame import Frame

SCORE_DECIMALS = 3


class Detector:
    """Loads and verifies a model, or raises `InputError`. An instance is not thread-safe.

    Args:
        model: A path, the name of a shipped model, or None for the large one.
        runtime: A runtime's name, or a runtime that has already loaded this model.

    Attributes:
        model_path: The file that was loaded.
        card: That file's model card.
        runtime: The runtime that runs it.
        model_info: The model and runtime, as the journal records them.
    """

    def __init__(self, model: Path | None = None, runtime: str | Runtime = "auto") -> None:
        runtime_name = runtime if isinstance(runtime, str) else runtime.name
        self.model_path = resolve_model_path(model, runtime_name)
        model_bytes = read_model(self.model_path)
        self.card = read_model_card(self.model_path)
        network_type = NETWORK_TYPES[self.card.format]
        with explain_model_errors(self.model_path, network_type.load_error_hint):
            self.runtime = open_verified_runtime(self.model_path, model_bytes, self.card, runtime)
            self._network = network_type(self.runtime, self.card)
        self.model_info = ModelRecord(self.card.sha256, self.runtime.name, self.runtime.version)

    def load_copy(self) -> "Detector":
        """Return another instance of the same model and runtime, for another thread."""
        return Detector(self.model_path, self.runtime.name)

    def detect(self, frame: Frame, area: Box, min_score: float) -> list[Detection]:
        """Return the detections in the `area` of `frame` that have at least `min_score`.

        They are sorted by descending score, and rounded as the journal stores them.
        """
        detections = []
        for box, score in self._network.find_lesions(
            frame, area, min(min_score, MIN_RECORDED_SCORE)
        ):
            detection = Detection(box.round_coordinates(), round(score, SCORE_DECIMALS))
            if detection.score >= min_score and detection.box.area:
                detections.append(detection)
        return detections

    def detect_lesions(self, frame: Frame, area: Box) -> DetectionResult:
        """Return the debouncer's input for the `area` of `frame`, down to `MIN_RECORDED_SCORE`."""
        detections = self.detect(frame, area, MIN_RECORDED_SCORE)
        return DetectionResult(frame.number, frame.time_us, area, detections)


def load_detector_runtime(model: Path | None, runtime_name: str) -> Runtime:
    """Return the runtime `runtime_name` with `model` loaded, and verified as a detector."""
    return Detector(model, runtime_name).runtime
