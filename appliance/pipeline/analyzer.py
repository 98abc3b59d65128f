"""Everything that is computed from a frame's picture area: detections, scene and cleansing.

The detector process and replay both use `FrameAnalyzer`. To add a network, run it in
`FrameAnalyzer.complete_analysis` and add its result to `FrameAnalysis`: before the first `yield`
if the markers must wait for it, and after it otherwise.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple, Protocol

from appliance.common.boxes import Box, Detection
from appliance.pipeline.analysis import CleansingAnalysis, FrameAnalysis
from appliance.pipeline.sampling import SceneSampler
from appliance.records.frame_events import DetectionResult, VerificationResult
from appliance.tracking.verification_scheduler import VerificationScheduler
from appliance.video.frame import Frame
from appliance.video.motion import FrameMotion, MotionEstimator
from appliance.video.picture_area import PictureAreaTracker
from appliance.video.scene import Scene

# In a cascade, a near-identical frame reuses detections that are newer than this. That is every
# second frame at 50 or 60 fps, and none at 30 fps or less.
MAX_REUSE_AGE_US = 25_000


class DetectionStage(Protocol):
    """The network that runs on every analysed frame."""

    def detect_lesions(self, frame: Frame, area: Box) -> DetectionResult:
        """Return the detections in the picture `area` of `frame`."""


class CleansingStage(Protocol):
    """Grades the bowel preparation on some of the analysed frames."""

    def sample_frame(
        self, frame: Frame, area: Box, scene: Scene | None, has_backlog: bool
    ) -> CleansingAnalysis | None:
        """Return the grade of `area` in `frame`, given its `scene`, if one is due.

        `has_backlog` lowers the rate.
        """


class VerificationStage(Protocol):
    """The large network of a cascade, which analyses one frame at a time."""

    @property
    def is_available(self) -> bool:
        """Whether it has loaded and works."""

    @property
    def is_busy(self) -> bool:
        """Whether a submitted frame's result has not been taken yet."""

    def submit_frame(self, frame: Frame, area: Box) -> None:
        """Start to analyse the picture `area` of `frame`."""

    def take_result(self) -> VerificationResult | None:
        """Return the result of the submitted frame, once, or None if it is not ready."""


class PreparedFrame(NamedTuple):
    """A `frame` with its picture `area`, which is the whole screen unless `is_area_known`.

    `motion` is relative to the previous analysed frame, whose detections are reused unless
    `needs_inference`.
    """

    frame: Frame
    area: Box
    is_area_known: bool
    motion: FrameMotion
    needs_inference: bool


class FrameAnalyzer:
    """Runs the analysis stages on the frames of one video, which must arrive in order.

    Args:
        detector: Finds the polyps, or proposes them to `verifier`.
        fixed_area: The picture area, or None to detect it.
        cleansing_sampler: Grades the bowel preparation, or None to skip that stage.
        verifier: Verifies the candidates, or None if `detector` runs alone.
    """

    def __init__(
        self,
        detector: DetectionStage,
        fixed_area: Box | None = None,
        cleansing_sampler: CleansingStage | None = None,
        verifier: VerificationStage | None = None,
    ) -> None:
        self._detector = detector
        self._area_tracker = PictureAreaTracker(fixed_area)
        self._motion_estimator = MotionEstimator()
        self._scene_sampler = SceneSampler()
        self._cleansing_sampler = cleansing_sampler
        self._verifier = verifier
        self._scheduler = VerificationScheduler()
        self._last_inference_us = 0
        self._last_detections: list[Detection] = []

    def analyze_frame(
        self, frame: Frame, has_backlog: Callable[[], bool] = lambda: False
    ) -> Iterator[FrameAnalysis]:
        """Yield the detections and the scene of `frame`, and each deferred result that is ready.

        `has_backlog` returns whether a newer frame is waiting, so that deferred stages do less.
        """
        yield from self.collect_verification()
        prepared = self.prepare_frame(frame)
        result = run_detection_stage(self._detector, prepared)
        yield from self.complete_analysis(prepared, result, has_backlog)

    def prepare_frame(self, frame: Frame) -> PreparedFrame:
        """Return `frame` with its picture area and motion. This is the stage before the detector.

        A caller that runs several detectors in parallel calls this and `complete_analysis`, each
        in frame order, instead of `analyze_frame`.
        """
        area = self._area_tracker.update_area(frame)
        motion = self._motion_estimator.estimate_motion(frame, area)
        is_recent = frame.time_us - self._last_inference_us < MAX_REUSE_AGE_US
        needs_inference = not (self._verifier and is_recent and motion.is_near_identical)
        if needs_inference:
            self._last_inference_us = frame.time_us
        return PreparedFrame(frame, area, self._area_tracker.is_area_known, motion, needs_inference)

    def complete_analysis(
        self,
        prepared: PreparedFrame,
        result: DetectionResult | None,
        has_backlog: Callable[[], bool] = lambda: False,
    ) -> Iterator[FrameAnalysis]:
        """Run the stages that follow the `result` of `run_detection_stage` for `prepared`."""
        frame, area, motion = prepared.frame, prepared.area, prepared.motion
        result = result or self._reuse_detections(prepared)
        self._last_detections = result.detections
        result = replace(result, shift_xy=motion.shift_xy, blurred=motion.is_blurred)
        if self._verifier and self._verifier.is_available:
            is_requested = self._scheduler.add_result(result, self._verifier.is_busy)
            result = replace(result, verifier="requested" if is_requested else "available")
            if is_requested:
                self._verifier.submit_frame(frame, area)
        scene = self._scene_sampler.sample_frame(frame, area)
        yield FrameAnalysis(result, scene, is_area_known=prepared.is_area_known)
        yield from self.collect_verification()
        if self._cleansing_sampler is not None:
            cleansing = self._cleansing_sampler.sample_frame(frame, area, scene, has_backlog())
            if cleansing is not None:
                yield FrameAnalysis(cleansing=cleansing)

    def collect_verification(self) -> Iterator[FrameAnalysis]:
        """Yield the verifier's result if it has become ready."""
        if self._verifier and (verification := self._verifier.take_result()):
            self._scheduler.add_verification(verification)
            yield FrameAnalysis(verification=verification)

    def _reuse_detections(self, prepared: PreparedFrame) -> DetectionResult:
        frame, shift_xy = prepared.frame, prepared.motion.shift_xy
        moved = [
            Detection(box.translate_by(*shift_xy), score) for box, score in self._last_detections
        ]
        return DetectionResult(frame.number, frame.time_us, prepared.area, moved, reused=True)


def run_detection_stage(
    detector: DetectionStage, prepared: PreparedFrame
) -> DetectionResult | None:
    """Return the result of `detector` for `prepared`, or None if it needs no inference."""
    if not prepared.needs_inference:
        return None
    return detector.detect_lesions(prepared.frame, prepared.area)
