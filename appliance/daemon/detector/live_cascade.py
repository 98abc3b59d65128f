"""The networks of the detector process, and their description for the journal and the strip."""

from collections.abc import Callable
from pathlib import Path
from typing import Protocol

from appliance.daemon.detector.gpu_fallback import ActiveModel
from appliance.daemon.messages import VERIFIER_FAILED_NOTICE
from appliance.detection.cascade import describe_cascade, select_models
from appliance.detection.runtimes import GPU_RUNTIMES, get_installed_runtimes
from appliance.detection.verifiers import BackgroundVerifier, FrameDetector
from appliance.pipeline.analyzer import DetectionStage

VERIFIER_LOAD_WAIT_S = 3.0  # after this, the proposer starts alone
VERIFIER_LOADING_NOTICE = "Verifier loading: small model only"


class LiveDetector(DetectionStage, FrameDetector, Protocol):
    """A detector whose model or runtime can change between two frames."""

    @property
    def active_model(self) -> ActiveModel:
        """The model that produced the last result."""


# Takes a model (None for the verifier) and the name of a runtime.
DetectorFactory = Callable[[Path | None, str], LiveDetector]


class LiveCascade:
    """Loads the networks for the settings `model` and `runtime`, with `create_detector`.

    Attributes:
        detector: Runs on every frame. In a cascade it stays on the CPU.
        verifier: Runs in the background, on a GPU if there is one. None if there is no cascade.
    """

    def __init__(self, model: Path | None, runtime: str, create_detector: DetectorFactory) -> None:
        detector_model, verifier_model = select_models(model, runtime)
        self.verifier: BackgroundVerifier[LiveDetector] | None = None
        if verifier_model is None:
            self.detector = create_detector(detector_model, runtime)
            return
        cpu_runtime = runtime
        if runtime == "auto" or runtime in GPU_RUNTIMES:
            cpu_runtime = next(iter(get_installed_runtimes()), "auto")
        self.detector = create_detector(detector_model, cpu_runtime)
        self.verifier = BackgroundVerifier(lambda: create_detector(None, runtime))
        self.verifier.wait_until_loaded(VERIFIER_LOAD_WAIT_S)

    @property
    def active_model(self) -> ActiveModel:
        """The networks that are in use, with a notice if the verifier is not."""
        active = self.detector.active_model
        if self.verifier is None:
            return active
        if self.verifier.has_failed:
            return active._replace(note=VERIFIER_FAILED_NOTICE)
        if self.verifier.detector is None:
            return active._replace(note=VERIFIER_LOADING_NOTICE)
        verifier = self.verifier.detector.active_model
        return active._replace(
            model=describe_cascade(active.model, verifier.model), note=verifier.note
        )
