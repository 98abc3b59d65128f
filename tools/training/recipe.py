"""The options of a training run. A weights file stores the recipe that produced it."""

from pathlib import Path
from typing import Annotated, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field
from safetensors import safe_open

TRANSFORMER_PREFIX = "vit_"  # of timm's model names

ItemT = TypeVar("ItemT")
CommaSeparated = Annotated[
    tuple[ItemT, ...],
    BeforeValidator(lambda value: value.split(",") if isinstance(value, str) else value),
]
InputSize = Annotated[int, Field(gt=0, multiple_of=32)]


class Recipe(BaseModel):
    """The data, network and schedule of a run. Each field is an option of `tools.train`."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", validate_by_name=True, serialize_by_alias=True
    )

    train: Path = Field(description="COCO file of the training images")
    val: Path = Field(description="COCO file that selects the best weights")
    partial_labels: Path | None = Field(
        None, description="COCO file of more training images, which may have unlabelled polyps"
    )
    unlabelled: Path | None = Field(
        None, description="directory of polyp images without boxes, which the teacher labels"
    )
    hold_out: CommaSeparated[str] | None = Field(
        None, description="sources or groups of the training data to validate on instead"
    )

    backbone: str = Field(
        "mobilenetv4_conv_small.e2400_r224_in1k",
        description="yolov5n, or a pre-trained timm model: convolutional or DINOv2",
    )
    light: bool = Field(False, description="use a narrower neck and a truncated backbone")
    start: Path | None = Field(None, description="initial weights, which determine the network")
    teacher: Path | None = Field(None, description="weights of a stronger network to distil")
    size: InputSize = Field(288, description="input side in pixels")

    minutes: float = Field(60, gt=0, description="length of the schedule, unless --steps is set")
    steps: int | None = Field(None, gt=0, description="length of the schedule in batches")
    sizes: CommaSeparated[InputSize] = Field(
        (), description="input sides to draw from for each batch, in place of --early-size"
    )
    early_size: InputSize = Field(224, description="cheaper input side for the early phase")
    early_fraction: float = Field(
        0.6, ge=0, le=1, alias="early_share", description="the early phase's part of the schedule"
    )
    batch: int = Field(16, ge=2, description="labelled images per step")
    learning_rate: float = Field(1.2e-3, gt=0, description="peak learning rate")
    backbone_rate: float | None = Field(
        None, gt=0, description="backbone's ratio of that rate: 0.5, or 0.04 for a transformer"
    )
    layer_decay: float = Field(
        1, gt=0, le=1, description="learning rate ratio of a transformer block to the next"
    )
    frozen_stem: bool = Field(True, description="save time by not training the first layers")
    dropout: float = Field(0.1, ge=0, lt=1, description="dropout on the pooled backbone features")
    drop_path: float = Field(0, ge=0, lt=1, description="stochastic depth of a transformer")
    mosaic: float = Field(0.22, ge=0, le=1, description="probability of a four-image mosaic")
    paste: float = Field(0.04, ge=0, le=1, description="probability of pasting a polyp")
    mine: bool = Field(False, description="sample misclassified images more often")
    checks: int = Field(12, ge=1, description="number of validations and checkpoints")
    early_stopping_patience: int = Field(
        6, ge=1, alias="patience", description="stop after this many checks without improvement"
    )
    seed: int = Field(0, description="seed of the sampling and the initial weights")

    device: str | None = Field(None, description="PyTorch device: cuda if available, else cpu")
    threads: int = Field(1, ge=1, description="CPU threads")
    workers: int = Field(0, ge=0, description="data loader processes; a GPU needs about 12")

    @property
    def backbone_rate_ratio(self) -> float:
        """The ratio of the pre-trained backbone's learning rate to `learning_rate`."""
        return self.backbone_rate or (0.04 if self.backbone.startswith(TRANSFORMER_PREFIX) else 0.5)

    def adapt_to_start_weights(self) -> "Recipe":
        """Return this recipe with the network of `start`, and its size unless one was set."""
        if not self.start:
            return self
        inherited = {"backbone", "light"} | {"size"} - self.model_fields_set
        return self.model_copy(update=read_recipe(self.start).model_dump(include=inherited))


def read_recipe(weights: Path) -> Recipe:
    """Return the recipe in the metadata of the safetensors file `weights`."""
    with safe_open(weights, "np") as file:
        return Recipe.model_validate_json(file.metadata()["recipe"])
