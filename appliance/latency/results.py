"""The schemas of `latency.json` and of the calibration file."""

from typing import Literal

from pydantic import ConfigDict, Field

from appliance.common.result_model import ResultModel

# A phantom lesion is clear, or faded to a doubtful score. A user's video has labelled lesions.
LesionKind = Literal["clear", "doubtful", "labelled"]
LesionOutcome = Literal["marked", "missed", "already marked"]


class RigCalibration(ResultModel):
    """What the rig measures with its output connected directly to its input.

    `configuration` names the devices and the video mode. `pixel_error` is in 8-bit levels.
    """

    model_config = ConfigDict(allow_inf_nan=False)

    configuration: str = Field(alias="of")
    median_ms: float
    p99_ms: float
    dropped_count: int = Field(alias="dropped")
    repeated_count: int = Field(alias="repeated")
    pixel_error: int


class StimulusInfo(ResultModel):
    """The `name` of what was played. The phantom sets the detector's `scores` for its lesions."""

    name: str
    scores: dict[LesionKind, list[float]] = Field(default_factory=dict)


class BudgetResult(ResultModel):
    """A measured `value` and its upper `limit`. The value is None if it could not be measured."""

    name: str
    title: str
    value: int | float | None
    limit: float = Field(alias="most")
    passed: bool


class DelayPercentiles(ResultModel):
    """Percentiles of a delay in milliseconds. They are None if there are no samples."""

    sample_count: int = Field(alias="samples")
    median: float | None
    p95: float | None
    p99: float | None
    max: float | None


class FrameCounts(ResultModel):
    """The numbers of test frames by outcome. `sent_late` counts frames that the rig delayed."""

    sent: int
    dropped: int
    repeated: int
    out_of_order: int
    unreadable: int
    sent_late: int


class PixelChanges(ResultModel):
    """Pixels that differ from those sent by more than `tolerance`, excluding the marker lines.

    The maxima are per frame. `bounds_xyxy` encloses every pixel that changed in any frame.
    """

    tolerance: int
    changed_frame_count: int = Field(alias="frames_changed_in_picture")
    max_in_picture_area: int = Field(alias="most_changed_in_picture")
    max_in_margin: int = Field(alias="most_changed_in_margin")
    bounds_xyxy: tuple[int, int, int, int] | None = Field(alias="changed_box")


class LesionResponse(ResultModel):
    """The appliance's response to a lesion that appears `start_s` into the test sequence."""

    kind: LesionKind
    lesion_name: str = Field(alias="lesion")
    start_s: float = Field(alias="at_s")
    outcome: LesionOutcome
    marker_ms: float | None
    tone_after_marker_ms: float | None


class LatencyResult(ResultModel):
    """The result of one run. The start-up times are set only if the rig started the daemon."""

    format: Literal[1]
    passed: bool
    rig_type: Literal["devices", "software"] = Field(alias="rig")
    video_mode: str = Field(alias="mode")
    stimulus: StimulusInfo
    marker_colour: str = Field(alias="colour")
    calibration: RigCalibration
    allowance_ms: float
    budgets: list[BudgetResult]
    delays_ms: dict[str, DelayPercentiles]
    frames: FrameCounts
    pixels: PixelChanges
    start_to_picture_s: float | None = None
    start_to_detection_s: float | None = None
    lesions: list[LesionResponse]
    warnings: list[str] = Field(alias="notes")
