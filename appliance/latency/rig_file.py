"""The TOML file that configures a rig, and the calibration file that is stored beside it."""

from pathlib import Path
from typing import Annotated

import tomli
from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from appliance.common.boxes import Box
from appliance.common.errors import InputError, format_validation_error
from appliance.common.output_files import OutputFormat, write_output
from appliance.latency.budgets import BUDGETS
from appliance.latency.results import RigCalibration

RIG_FILE_FORMAT = 1
MAX_RIG_FILE_BYTES = 1 << 20
CALIBRATION_HINT = "connect the rig's output to its input, and run with --loop-back"
CALIBRATION_FORMAT = OutputFormat("latency", rb'"median_ms":')


class RigConfig(BaseModel):
    """The content of a rig file. The field names are its keys, which docs/latency.md describes.

    A file without `format` is in format 1. Without devices, the rig runs in software.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    # The first field, so that a newer file is rejected for its version, not for an unknown key.
    format: int = Field(default=1, strict=True)
    output: str | None = None
    input: str | None = None
    microphone: str | None = None
    size: str = "1920x1080"
    fps: int = 60
    colour: str | None = None
    ignore: list[Box] = []
    budgets: dict[str, Annotated[float, Field(ge=0, strict=True)]] = {}

    @property
    def has_devices(self) -> bool:
        """Whether the rig uses real devices, instead of running the daemon in software."""
        return bool(self.output and self.input)

    @field_validator("format")
    @classmethod
    def _validate_format(cls, version: int) -> int:
        if version != RIG_FILE_FORMAT:
            raise ValueError(f"this release reads version {RIG_FILE_FORMAT}, not {version}")
        return version

    @field_validator("budgets")
    @classmethod
    def _validate_budget_names(cls, budgets: dict[str, float]) -> dict[str, float]:
        for name in budgets:
            if name not in BUDGETS:
                raise ValueError(f"unknown budget {name}; the budgets are {', '.join(BUDGETS)}")
        return budgets

    @field_validator("ignore")
    @classmethod
    def _validate_corner_order(cls, boxes: list[Box]) -> list[Box]:
        if any(box.x2 <= box.x1 or box.y2 <= box.y1 for box in boxes):
            raise ValueError("each area is [x1, y1, x2, y2], from top left to bottom right")
        return boxes

    @model_validator(mode="after")
    def _validate_devices(self) -> "RigConfig":
        if (self.output or self.input or self.microphone) and not self.has_devices:
            raise ValueError("set both an output and an input, or no device at all")
        return self


def read_rig_file(path: Path) -> RigConfig:
    """Return the configuration in the TOML file `path`. Raises `InputError` if it is invalid."""
    if path.stat().st_size > MAX_RIG_FILE_BYTES:
        raise InputError(
            f"{path} exceeds the limit of {MAX_RIG_FILE_BYTES >> 20} MB for a rig file"
        )
    try:
        values = tomli.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from error
    except tomli.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}") from error
    if not values:
        raise InputError(f"{path} is empty: it sets no devices and no budgets")
    try:
        return RigConfig.model_validate(values)
    except ValidationError as error:
        reason = format_validation_error(error).replace("Value error, ", "")
        raise InputError(f"{path}: {reason}") from error


def get_calibration_path(rig_path: Path) -> Path:
    """Return the path of the calibration file that belongs to the rig file `rig_path`."""
    return rig_path.with_suffix(".calibration.json")


def save_calibration(rig_path: Path, calibration: RigCalibration) -> None:
    """Write `calibration` beside the rig file `rig_path`."""
    write_output(get_calibration_path(rig_path), calibration.format_json(), CALIBRATION_FORMAT)


def load_calibration(rig_path: Path, configuration: str) -> RigCalibration:
    """Return the calibration of the rig file `rig_path`.

    Raises `InputError` if it is missing or corrupt, or was not measured for `configuration`.
    """
    path = get_calibration_path(rig_path)
    try:
        calibration = RigCalibration.model_validate_json(path.read_bytes())
    except FileNotFoundError as error:
        raise InputError(f"the rig is not calibrated: {CALIBRATION_HINT}") from error
    except ValidationError as error:
        raise InputError(f"{path} is corrupt: {CALIBRATION_HINT}") from error
    if calibration.configuration != configuration:
        raise InputError(f"{path} is for other devices, or another size or fps: {CALIBRATION_HINT}")
    return calibration
