"""The debouncer's input and output events. Frame blocks store them under these field names."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from appliance.common.boxes import Box, Detection

# Detections are recorded down to this score, which is below the threshold of every preset.
MIN_RECORDED_SCORE = 0.05
# No marker is drawn from an older result. Recomputing a journal depends on this value.
MAX_RESULT_AGE_US = 200_000


@dataclass(frozen=True, slots=True)
class DebouncerConfig:
    """The debouncer's settings, resolved from the preset and the model's thresholds.

    Attributes:
        mark_score: The score from which a lesion that stays in view gets a marker.
        confident_score: The minimum score for the shorter confirmation time.
        confirm_confident_ms: The confirmation time at or above `confident_score`.
        confirm_doubtful_ms: The confirmation time below `confident_score`.
        hold_ms: How long a marker stays without a matching detection.
        tone_after_quiet_ms: The time without markers after which a marker raises an alert.
    """

    mark_score: float
    confident_score: float
    confirm_confident_ms: int
    confirm_doubtful_ms: int
    hold_ms: int
    tone_after_quiet_ms: int
    kind: Literal["tuning"] = "tuning"


@dataclass(frozen=True, slots=True)
class DetectionResult:
    """The `detections` in the picture `area` of an analysed frame. Empty means none was found.

    Attributes:
        shift_xy: The camera's displacement of the image since the previous result, in pixels.
        blurred: The frame is blurred or a red-out, and is no evidence for or against a lesion.
        reused: The detections are those of the previous, near-identical frame, displaced.
        verifier: "requested" if this frame went to the verifier, and "none" if there is none.
    """

    frame: int
    time_us: int
    area: Box
    detections: list[Detection]
    shift_xy: tuple[int, int] = (0, 0)
    blurred: bool = False
    reused: bool = False
    verifier: Literal["none", "available", "requested"] = "none"
    kind: Literal["result"] = "result"


@dataclass(frozen=True, slots=True)
class VerificationResult:
    """The verifier's `detections` in an earlier or the current `frame`."""

    frame: int
    time_us: int
    detections: list[Detection]
    kind: Literal["verification"] = "verification"


@dataclass(frozen=True, slots=True)
class PauseEvent:
    """Markers were paused or resumed."""

    paused: bool
    kind: Literal["pause"] = "pause"


@dataclass(frozen=True, slots=True)
class ResetEvent:
    """The next frame is unrelated to the previous one: tracks and tone back-off are discarded."""

    kind: Literal["reset"] = "reset"


class Marker(NamedTuple):
    """The box drawn round a polyp, with its `track` number. It is stored as a JSON array."""

    track: int
    box: Box
    score: float


@dataclass(frozen=True, slots=True)
class DisplayedFrame:
    """A frame was displayed with `markers`. `alert` is true if a polyp tone was due."""

    frame: int
    time_us: int
    markers: list[Marker]
    alert: bool
    kind: Literal["shown"] = "shown"


DebouncerInput = DebouncerConfig | DetectionResult | VerificationResult | PauseEvent | ResetEvent
FrameEvent = DebouncerInput | DisplayedFrame
