"""The default detector: a small network proposes candidates, and a large one verifies them."""

from pathlib import Path

from appliance.common.boxes import Box, Detection
from appliance.common.scores import fuse_scores
from appliance.detection.detector import SCORE_DECIMALS, Detector
from appliance.detection.model_card import LARGE_MODEL, SMALL_MODEL
from appliance.detection.suppression import merge_overlapping_boxes
from appliance.records.events import ModelRecord
from appliance.records.frame_events import MIN_RECORDED_SCORE
from appliance.video.frame import Frame

MIN_FUSED_SCORE = 0.01  # a weaker box of either network does not change the other's score


def select_models(model: Path | None, runtime: str) -> tuple[Path, Path | None]:
    """Return the model that runs on every frame, and the verifier if there is one.

    A `model` that is named runs alone. So does the small one if `runtime` is LiteRT, for which the
    large one has no file.
    """
    if model is not None:
        return model, None
    return SMALL_MODEL, None if runtime == "litert" else LARGE_MODEL


class Cascade:
    """The networks for the settings `model` and `runtime`. An instance is not thread-safe.

    Attributes:
        detector: Runs on every frame.
        verifier: Runs if `detector` finds a candidate. It is None if `detector` runs alone.
    """

    def __init__(self, model: Path | None = None, runtime: str = "auto") -> None:
        self._model, self._runtime = model, runtime
        detector_model, verifier_model = select_models(model, runtime)
        self.detector = Detector(detector_model, runtime)
        self.verifier = Detector(verifier_model, runtime) if verifier_model else None

    @property
    def model_info(self) -> ModelRecord:
        """The networks and their runtime, as the journal records them."""
        verifier_info = self.verifier.model_info if self.verifier else None
        return describe_cascade(self.detector.model_info, verifier_info)

    def load_copy(self) -> "Cascade":
        """Return another instance with the same settings, for another thread."""
        return Cascade(self._model, self._runtime)

    def detect(self, frame: Frame, area: Box, min_score: float) -> list[Detection]:
        """Return the detections from `min_score` in `area` of the still `frame`, best first."""
        if self.verifier is None:
            return self.detector.detect(frame, area, min_score)
        proposals = self.detector.detect(frame, area, MIN_FUSED_SCORE)
        has_candidate = bool(proposals) and proposals[0].score >= MIN_RECORDED_SCORE
        verified = self.verifier.detect(frame, area, MIN_FUSED_SCORE) if has_candidate else []
        return [fused for fused in fuse_detections(proposals, verified) if fused.score >= min_score]


def describe_cascade(detector: ModelRecord, verifier: ModelRecord | None) -> ModelRecord:
    """Return the journal's record of `detector` with `verifier`, whose runtime it names."""
    if verifier is None:
        return detector
    return ModelRecord(verifier.sha256, verifier.runtime, verifier.runtime_version, detector.sha256)


def fuse_detections(proposals: list[Detection], verified: list[Detection]) -> list[Detection]:
    """Return the union of `proposals` and `verified`. All three are sorted by descending score.

    Similar boxes are averaged, and a lesion's best box gets the score of both networks. As with
    one network, an alternative box of that lesion keeps a fraction of its own score.
    """
    weighted = [(*box, fuse_scores(score, 0)) for box, score in proposals]
    weighted += [(*box, fuse_scores(0, score)) for box, score in verified]
    fused: list[Detection] = []
    for box, score in merge_overlapping_boxes(weighted, MIN_FUSED_SCORE / 10):
        if not any(box.overlaps_same_lesion(other.box) for other in fused):
            score = fuse_scores(_find_score(box, proposals), _find_score(box, verified))
        fused.append(Detection(box.round_coordinates(), round(score, SCORE_DECIMALS)))
    return sorted(fused, key=lambda detection: -detection.score)


def _find_score(box: Box, detections: list[Detection]) -> float:
    return next((score for other, score in detections if box.overlaps_same_lesion(other)), 0.0)
