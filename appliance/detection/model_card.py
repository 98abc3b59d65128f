"""The model card: the JSON file beside a model that describes its input, output and thresholds."""

import hashlib
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeInt,
    StringConstraints,
    model_validator,
)

from appliance.common.errors import InputError
from appliance.common.json_files import read_json_file
from appliance.detection.runtimes import DEFAULT_INPUT_SIZE, GPU_RUNTIMES

LARGE_MODEL, SMALL_MODEL = Path("large"), Path("small")  # as they are written in the settings
SHIPPED_MODELS = {
    LARGE_MODEL: Path(str(files("endowatch_models") / "polyps.onnx")),
    SMALL_MODEL: Path(str(files("endowatch_models") / "polyps-small.onnx")),
}
MAX_MODEL_BYTES = 512 << 20
ZIP_SIGNATURE = b"PK\x03\x04"
STOCK_CARD_DEFAULTS = {
    "backbone": "YOLOv5",
    "terms": "",
    "size": DEFAULT_INPUT_SIZE,
    # 0.25 is the default of YOLOv5's own detect.py.
    "thresholds": {"sensitive": 0.15, "balanced": 0.25, "quiet": 0.45, "confident": 0.6},
}

ModelFormat = Literal[1, "yolov5"]
LevelAnchors = tuple[tuple[float, float], tuple[float, float], tuple[float, float]]


class ModelCardSection(BaseModel):
    """The base class of a card and its sections: immutable, and with no unknown keys."""

    model_config = ConfigDict(frozen=True, extra="forbid")


class ScoreThresholds(ModelCardSection):
    """The minimum score for a marker under each preset, and for a `confident` detection."""

    sensitive: float = Field(gt=0, lt=1)
    balanced: float = Field(gt=0, lt=1)
    quiet: float = Field(gt=0, lt=1)
    confident: float = Field(gt=0, lt=1)


class OutputSample(ModelCardSection):
    """The values (`logits`) of some `rows` of one output tensor. A row spans the last axis."""

    rows: list[int] = Field(min_length=1)
    logits: list[tuple[float, ...]]

    @model_validator(mode="after")
    def _validate_shape(self) -> "OutputSample":
        if len(self.logits) != len(self.rows) or len(set(map(len, self.logits))) != 1:
            raise ValueError("logits must have one list per entry of rows, all of equal length")
        return self


class KnownAnswer(OutputSample):
    """Samples of a network's outputs for the test image: the first, then `additional_outputs`."""

    additional_outputs: tuple[OutputSample, ...] | None = None

    @property
    def samples(self) -> tuple[OutputSample, ...]:
        """One sample per output tensor, in the network's order."""
        return (self, *(self.additional_outputs or ()))


class ModelCard(ModelCardSection):
    """The description of one detector file. The attribute names are the stored JSON keys.

    Attributes:
        format: 1 for Endowatch's own networks, or "yolov5" for a stock export. A stock export
            needs a card only to set `thresholds`, `classes` or a dynamic `size`.
        backbone: The name of the network's backbone.
        terms: The terms of use.
        sha256: The hash of the model file.
        size: The width and height of the input image.
        anchors: The anchor sizes of each detection level, in format 1 only.
        thresholds: The score thresholds of the presets.
        known_answer: The expected output for the test image, in format 1 only.
        classes: The class indices that are lesions, in format "yolov5" only. None means all.
    """

    format: ModelFormat = 1
    backbone: str
    terms: str
    sha256: Annotated[str, StringConstraints(to_lower=True)]  # PowerShell prints upper case
    size: int = Field(ge=32, le=2048, multiple_of=32)
    anchors: tuple[LevelAnchors, LevelAnchors, LevelAnchors] | None = None
    thresholds: ScoreThresholds
    known_answer: KnownAnswer | None = None
    classes: tuple[NonNegativeInt, ...] | None = Field(None, min_length=1)

    @model_validator(mode="before")
    @classmethod
    def _add_stock_defaults(cls, fields: Any) -> Any:
        is_stock = isinstance(fields, dict) and fields.get("format") == "yolov5"
        return STOCK_CARD_DEFAULTS | fields if is_stock else fields

    @model_validator(mode="after")
    def _validate_format_keys(self) -> "ModelCard":
        own_keys = ("anchors", "known_answer")
        required, forbidden = (own_keys, ("classes",)) if self.format == 1 else ((), own_keys)
        for key in required:
            if getattr(self, key) is None:
                raise ValueError(f"{key} is missing")
        for key in forbidden:
            if getattr(self, key) is not None:
                raise ValueError(f"{key} is not allowed in format {self.format}")
        return self

    def format_json(self) -> str:
        """Return the card in its stored format, which omits the keys that do not apply."""
        return self.model_dump_json(exclude_none=True)


def get_card_path(model_path: Path) -> Path:
    """Return the path of the card that belongs to `model_path`."""
    return model_path.with_suffix(".json")


def read_model(model_path: Path) -> bytes:
    """Return the content of `model_path`, or raise `InputError` if it cannot be a model."""
    if not model_path.is_file():
        raise InputError(
            f"the model {model_path} is not a file; the shipped models are large and small"
        )
    if model_path.stat().st_size > MAX_MODEL_BYTES:
        raise InputError(f"{model_path} exceeds the limit of {MAX_MODEL_BYTES >> 20} MB")
    model_bytes = model_path.read_bytes()
    if model_bytes.startswith(ZIP_SIGNATURE):
        raise InputError(
            f"{model_path} is a PyTorch checkpoint or another archive: export it to ONNX or TFLite,"
            " for example with YOLOv5's export.py --include onnx"
        )
    return model_bytes


def read_model_card(model_path: Path) -> ModelCard:
    """Return the card of `model_path`, or the defaults of a stock export if it has none."""
    card_path = get_card_path(model_path)
    if not card_path.is_file():
        sha256 = hashlib.sha256(read_model(model_path)).hexdigest()
        return ModelCard.model_validate({"format": "yolov5", "sha256": sha256})
    return read_json_file(card_path, ModelCard, "a model card")


def write_model_card(model_path: Path, card: ModelCard) -> None:
    """Write `card` beside `model_path`."""
    get_card_path(model_path).write_text(card.format_json() + "\n", encoding="utf-8")


def get_runtime_variant_path(model_path: Path, runtime: str) -> Path:
    """Return where `tools.export` writes the variant of `model_path` that `runtime` needs."""
    if runtime in GPU_RUNTIMES:
        return model_path.with_name(f"{model_path.stem}-gpu.onnx")
    if runtime == "litert":
        return model_path.with_name(f"{model_path.stem}-litert.tflite")
    return model_path


def get_default_model(runtime: str) -> Path:
    """Return the default shipped model for `runtime`. Only the small one has a LiteRT variant."""
    return SMALL_MODEL if runtime == "litert" else LARGE_MODEL


def resolve_model_path(model: Path | None, runtime: str) -> Path:
    """Return the file to load on `runtime`: the model's variant for it, if that has a card.

    `model` is a path, the name of a shipped model, or None for the default.
    """
    model = model or get_default_model(runtime)
    model_path = SHIPPED_MODELS.get(model, model)
    if not model_path.is_file():
        return model_path
    variant = get_runtime_variant_path(model_path, runtime)
    return variant if variant.is_file() and get_card_path(variant).is_file() else model_path
