"""Preprocessing and output decoding: one module per model format."""

from typing import ClassVar, Protocol

from appliance.common.boxes import Box, Detection
from appliance.detection.decoders.stock import StockNetwork
from appliance.detection.decoders.yolo import RawYoloNetwork
from appliance.detection.model_card import ModelCard, ModelFormat
from appliance.detection.runtimes import Runtime
from appliance.video.frame import Frame


class DetectionNetwork(Protocol):
    """A `runtime` with the preprocessing and decoding that its model's `card` requires.

    The constructor raises `UnsupportedModelError` if the network does not have the format.
    """

    load_error_hint: ClassVar[str]  # added to the message if a runtime rejects the model file

    def __init__(self, runtime: Runtime, card: ModelCard) -> None: ...

    def find_lesions(self, frame: Frame, area: Box, min_score: float) -> list[Detection]:
        """Return the detections of at least `min_score` in the `area` of `frame`, best first."""


NETWORK_TYPES: dict[ModelFormat, type[DetectionNetwork]] = {
    1: RawYoloNetwork,
    "yolov5": StockNetwork,
}
