"""Every setting, with its default, its range and when a change takes effect.

The field names are the documented keys. The field docstrings are shown by `ctl get` and in
docs/settings.md.
"""

from dataclasses import replace
from pathlib import Path
from typing import ClassVar, Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator

from appliance.common.boxes import Box
from appliance.detection.model_card import ScoreThresholds
from appliance.detection.runtimes import RuntimeName
from appliance.records.enums import Preset
from appliance.records.frame_events import MIN_RECORDED_SCORE, DebouncerConfig
from appliance.settings.key_bindings import parse_key_bindings
from appliance.tracking.presets import PRESETS
from appliance.video.frame import Frame

ApplyPolicy = Literal["now", "on reopening the video", "between procedures"]
MIN_RESERVE_MB = 16
MIN_AREA_SIDE_PX = 64


class SettingsSection(BaseModel):
    """An immutable group of settings. `applies` states when a change takes effect."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", use_attribute_docstrings=True, allow_inf_nan=False
    )
    applies: ClassVar[ApplyPolicy] = "now"


class DetectionSettings(SettingsSection):
    """The model, its runtime, and the thresholds and times of the debouncer."""

    applies = "between procedures"

    preset: Preset = "balanced"
    """Provides the scores and times of this section that are set to `auto`."""
    model: Path | None = None
    """A shipped model (`large` or `small`), or a YOLOv5 file in ONNX or TFLite format. `auto` is
    the cascade, in which `small` proposes and `large` verifies."""
    runtime: RuntimeName = "auto"
    """`auto` is OpenVINO if it is installed, otherwise ONNX Runtime, with an NVIDIA GPU if there
    is one."""
    mark_score: float | None = Field(None, ge=2 * MIN_RECORDED_SCORE, le=0.99)
    """The score from which a lesion that stays in view gets a marker. While the camera moves, a
    lesion with down to half this score gets one later."""
    confident_score: float | None = Field(None, ge=2 * MIN_RECORDED_SCORE, le=1)
    """The minimum score of a confident detection."""
    confirm_confident_ms: int | None = Field(None, ge=0, le=2000)
    """How long a confident detection must last before it gets a marker."""
    confirm_doubtful_ms: int | None = Field(None, ge=0, le=2000)
    """How long a detection below `confident_score` must last before it gets a marker."""
    hold_ms: int | None = Field(None, ge=0, le=2000)
    """How long a marker stays after its last detection."""
    tone_after_quiet_ms: int = Field(3000, ge=1000, le=60_000)
    """How long the screen must have had no marker before a new marker plays the polyp tone."""

    def build_debouncer_config(self, thresholds: ScoreThresholds) -> DebouncerConfig:
        """Return these settings, with each `auto` taken from the preset or from `thresholds`."""
        overrides = (self.confirm_confident_ms, self.confirm_doubtful_ms, self.hold_ms)
        confident_ms, doubtful_ms, hold_ms = (
            preset_ms if override_ms is None else override_ms
            for override_ms, preset_ms in zip(overrides, PRESETS[self.preset], strict=True)
        )
        return DebouncerConfig(
            mark_score=self.mark_score or getattr(thresholds, self.preset),
            confident_score=self.confident_score or thresholds.confident,
            confirm_confident_ms=min(confident_ms, doubtful_ms),
            confirm_doubtful_ms=doubtful_ms,
            hold_ms=hold_ms,
            tone_after_quiet_ms=self.tone_after_quiet_ms,
        )


class VideoSettings(SettingsSection):
    """The video source and the display."""

    applies = "on reopening the video"

    source: str = Field("auto", pattern=r"^(auto|phantom(:\d+)?|(v4l2|decklink|file|gst):.+)$")
    """`auto`, `v4l2:DEVICE`, `decklink:NUMBER`, `gst:FRAGMENT`, `file:PATH` or `phantom[:SEED]`."""
    sink: str = Field("auto", pattern=r"^(auto|kms|jetson|window|none|(kms|decklink|file|gst):.+)$")
    """`auto`, `kms[:CONNECTOR]`, `jetson`, `decklink:NUMBER`, `window`, `gst:FRAGMENT`,
    `file:PATH` or `none`."""
    range: Literal["auto", "limited", "full"] = "auto"
    """Overrides the black and white levels that the source reports."""
    fields: Literal["auto", "progressive", "top-first", "bottom-first"] = "auto"
    """Overrides the field order that the source reports."""
    area: Box | None = None
    """The picture area as `[x1, y1, x2, y2]`. It is detected if it does not fit the frame."""

    @field_validator("area")
    @classmethod
    def _validate_area(cls, area: Box | None) -> Box | None:
        if area and (min(area) < 0 or min(area.width, area.height) < MIN_AREA_SIDE_PX):
            raise ValueError(
                "expected non-negative [x1, y1, x2, y2],"
                f" at least {MIN_AREA_SIDE_PX} pixels wide and high"
            )
        return area.round_coordinates() if area else None

    def apply_range_override(self, frame: Frame) -> Frame:
        """Return `frame` with the levels of the `range` setting, unless that is `auto`."""
        return frame if self.range == "auto" else replace(frame, full_range=self.range == "full")


class OverlaySettings(SettingsSection):
    """The markers."""

    colour: Literal["green", "cyan", "blue", "white"] = "green"
    """The colour of the markers."""
    pause_s: int = Field(120, ge=1, le=1800)
    """How long a pause lasts before the markers resume automatically."""


class SoundSettings(SettingsSection):
    """The output of tones."""

    device: str = Field("auto", min_length=1)
    """`auto`, `none`, an ALSA device such as `hdmi:0,0`, or `gst:FRAGMENT`."""
    volume: float = Field(0.7, ge=0, le=1)
    """The volume of the tones. The fault tone always has a volume of at least 0.3."""


class CleansingSettings(SettingsSection):
    """The grading of bowel cleansing."""

    applies = "between procedures"

    profile: str = Field("colonoscope", min_length=1)
    """A shipped profile, a profile file from `endowatch cleansing-fit`, or `none`."""


class PedalSettings(SettingsSection):
    """The foot pedal or keypad."""

    device: str = Field("none", pattern=r"^(none|/.+)$")
    """`none`, or the path of a foot pedal or keypad, preferably in `/dev/input/by-id/`."""
    keys: str = (
        "A=segment B=pause C=mute KP1=start KP2=caecum KP3=segment KP4=end KP5=pause KP6=mute"
        " KP9=not-colonoscopy"
    )
    """The action of each key, as a list of `KEY=ACTION`."""

    @field_validator("keys")
    @classmethod
    def _validate_keys(cls, keys: str) -> str:
        parse_key_bindings(keys)
        return keys


class StorageSettings(SettingsSection):
    """Video recording and disk space."""

    applies = "between procedures"

    record: bool = False
    """Records the redacted picture area of each procedure as video."""
    reserve_mb: int = Field(500, ge=MIN_RESERVE_MB, le=1_000_000)
    """Disk space that is kept free, by deleting the oldest recordings and exported journals."""


class Settings(SettingsSection):
    """All settings, as they are stored in `settings.toml`."""

    format: Literal[1] = 1
    detection: DetectionSettings = DetectionSettings()
    video: VideoSettings = VideoSettings()
    overlay: OverlaySettings = OverlaySettings()
    sound: SoundSettings = SoundSettings()
    cleansing: CleansingSettings = CleansingSettings()
    pedal: PedalSettings = PedalSettings()
    storage: StorageSettings = StorageSettings()
