"""The values that pass from `FrameAnalyzer` to `FramePipeline`."""

from dataclasses import dataclass
from typing import NamedTuple

from appliance.records.events import CleansingSample
from appliance.records.frame_events import DetectionResult, VerificationResult
from appliance.video.scene import Scene


class CleansingAnalysis(NamedTuple):
    """One frame's cleansing `sample`, and the name of the profile that graded it."""

    sample: CleansingSample
    profile_name: str


@dataclass(frozen=True, slots=True)
class FrameAnalysis:
    """The results of the analysis stages that have just finished for one frame.

    A stage that did not run leaves None. A deferred stage reports in a separate `FrameAnalysis`,
    so that it never delays a marker.

    Attributes:
        detections: The detector's result, with the picture area that it searched.
        scene: Whether the scope is in the body, and the kind of light.
        cleansing: The cleansing sample. This stage is deferred.
        is_area_known: False while `detections.area` is the whole screen as a fallback.
        verification: The verifier's result. This stage is deferred.
    """

    detections: DetectionResult | None = None
    scene: Scene | None = None
    cleansing: CleansingAnalysis | None = None
    is_area_known: bool = False
    verification: VerificationResult | None = None
