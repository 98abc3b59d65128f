"""The scene network: whether the scope is inside the body, and the light mode."""

import threading
from importlib.resources import files
from pathlib import Path
from typing import Literal

import cv2
import numpy as np
from pydantic import Field

from appliance.common.boxes import Box
from appliance.common.json_files import read_json_file
from appliance.detection.loading import explain_model_errors, open_verified_runtime
from appliance.detection.model_card import KnownAnswer, ModelCardSection, get_card_path
from appliance.video.frame import Frame, Pixels
from appliance.video.resize import crop_and_resize
from appliance.video.scene import Scene
from appliance.video.signal import MAX_NOISE, is_blank

SHIPPED_SCENE_MODEL = Path(str(files("endowatch_models") / "scene.onnx"))
# The network sees the centre of the picture area. Its corners hold the mask, text and badges.
CENTRE_FRACTION = 0.75
OVERSAMPLING = 2  # `crop_and_resize` does not filter, so one step would alias fine texture
UNIFORMITY_GRID_WH = (16, 16)
MIN_RED_RATIO = 1.3  # of red to green and to blue, in a red-out or a dim lumen

_thread_state = threading.local()


class SceneCard(ModelCardSection):
    """The description of one scene network. The attribute names are the stored JSON keys.

    Attributes:
        format: Distinguishes this card from a detector's.
        backbone: The name of the network's backbone.
        terms: The terms of use.
        sha256: The hash of the model file.
        size: The width and height of the input image.
        min_in_body_logit: The lowest first output that means inside the body.
        min_other_light_logit: The lowest second output that means other light.
        held_out_sources: The data sources that were excluded from training.
        known_answer: The expected output for the test image.
    """

    format: Literal["scene-1"]
    backbone: str
    terms: str
    sha256: str
    size: int = Field(ge=32, le=512)
    min_in_body_logit: float
    min_other_light_logit: float
    held_out_sources: tuple[str, ...]
    known_answer: KnownAnswer


def extract_centre(frame: Frame, area: Box, size: int) -> Pixels:
    """Return the network's input: the centre of `area` in `frame`, as `size` × `size` RGB."""
    margin_x, margin_y = (side * (1 - CENTRE_FRACTION) / 2 for side in (area.width, area.height))
    centre = Box(area.x1 + margin_x, area.y1 + margin_y, area.x2 - margin_x, area.y2 - margin_y)
    if min(centre.width, centre.height) < 2:
        centre = area
    oversampled = crop_and_resize(frame, centre, (OVERSAMPLING * size, OVERSAMPLING * size))
    return np.asarray(cv2.resize(oversampled, (size, size), interpolation=cv2.INTER_AREA), np.uint8)


def _lacks_evidence(frame: Frame, centre: Pixels) -> bool:
    grid = cv2.resize(centre, UNIFORMITY_GRID_WH, interpolation=cv2.INTER_AREA).reshape(-1, 3)
    if np.ptp(grid, axis=0).max() <= MAX_NOISE:
        return True
    # A red-out can be smooth enough for `is_blank`, but no capture card generates a red gradient.
    red, green, blue = grid.mean(axis=0)
    return bool(red < MIN_RED_RATIO * max(green, blue)) and is_blank(frame)


class SceneClassifier:
    """Classifies single frames with the network at `model_path`. It is not thread-safe.

    Args:
        model_path: An ONNX file, with its card beside it.
        runtime: The name of the inference runtime.

    Raises:
        InputError: The model or its card is missing or corrupt, or its known answer is wrong.
    """

    def __init__(self, model_path: Path = SHIPPED_SCENE_MODEL, runtime: str = "auto") -> None:
        with explain_model_errors(model_path):
            self.card = read_json_file(get_card_path(model_path), SceneCard, "a scene model card")
            model_bytes = model_path.read_bytes()
            self.runtime = open_verified_runtime(model_path, model_bytes, self.card, runtime)

    def classify_frame(self, frame: Frame, area: Box) -> Scene | None:
        """Return the scene in the picture `area` of `frame`, or None if that is blank."""
        centre = extract_centre(frame, area, self.card.size)
        if _lacks_evidence(frame, centre):
            return None
        in_body_logit, other_light_logit = self.runtime.run_inference(centre)[0]
        in_body = bool(in_body_logit >= self.card.min_in_body_logit)
        # The light output is trained only inside the body.
        is_other_light = in_body and other_light_logit >= self.card.min_other_light_logit
        return Scene(in_body, "other" if is_other_light else "white")


def classify_scene(frame: Frame, area: Box) -> Scene | None:
    """Return the shipped model's scene in the picture `area` of `frame`, or None if that is blank.

    Each thread loads the model at its first call, which raises `InputError` if that fails.
    """
    if not hasattr(_thread_state, "classifier"):
        _thread_state.classifier = SceneClassifier()
    classifier: SceneClassifier = _thread_state.classifier
    return classifier.classify_frame(frame, area)
