"""The analysis stages that run on only some frames: scene classification and cleansing."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from appliance.cleansing.grader import CleansingGrader
from appliance.cleansing.profile import load_profile
from appliance.common.boxes import Box
from appliance.detection.scene_classifier import SHIPPED_SCENE_MODEL, SceneClassifier
from appliance.detection.scene_smoother import SceneSmoother
from appliance.pipeline.analysis import CleansingAnalysis
from appliance.pipeline.system_state import MIN_ANALYSED_FRACTION
from appliance.records.events import CleansingSample
from appliance.video.frame import Frame
from appliance.video.scene import SCENE_FAILURE_WARNING, Scene

SCENE_INTERVAL_US = 400_000
CHANGING_SCENE_INTERVAL_US = 100_000  # while a change of scene awaits confirmation
CLEANSING_INTERVAL_US = 333_000
BUSY_CLEANSING_INTERVAL_US = 1_000_000
JITTER_TOLERANCE_US = 5_000  # without it, timestamp jitter would postpone a frame that is just due
# Tones and the journal must stay on while it is unknown where the scope is.
FALLBACK_SCENE = Scene(in_body=True, light_mode="white", is_fallback=True)

logger = logging.getLogger(__name__)


class SceneSampler:
    """Classifies one frame per `SCENE_INTERVAL_US` with the network at `model_path`.

    If the network fails to load or to run, every later scene is `FALLBACK_SCENE`.
    """

    def __init__(self, model_path: Path = SHIPPED_SCENE_MODEL) -> None:
        self._smoother = SceneSmoother()
        self._classified_us: int | None = None
        self._classifier: SceneClassifier | None = None
        with self._disable_on_error():
            self._classifier = SceneClassifier(model_path)

    def sample_frame(self, frame: Frame, area: Box) -> Scene | None:
        """Return the smoothed scene up to `area` of `frame`, or None if all frames were blank."""
        if self._classifier is not None and self._is_due(frame.time_us):
            self._classified_us = frame.time_us
            with self._disable_on_error():
                self._smoother.add_scene(
                    self._classifier.classify_frame(frame, area), frame.time_us
                )
        return FALLBACK_SCENE if self._classifier is None else self._smoother.scene

    def _is_due(self, now_us: int) -> bool:
        if self._classified_us is None or self._smoother.scene is None:
            return True
        interval_us = (
            CHANGING_SCENE_INTERVAL_US if self._smoother.is_changing else SCENE_INTERVAL_US
        )
        return now_us - self._classified_us >= interval_us - JITTER_TOLERANCE_US

    @contextmanager
    def _disable_on_error(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # no exception type may stop detection
            self._classifier = None
            logger.error("%s: %s", SCENE_FAILURE_WARNING, error)


class CleansingSampler:
    """Grades analysed frames with `profile`, a built-in name or a file, at a rate that adapts.

    It grades three frames per second if the detector analyses every frame, one per second while
    the detector skips frames, and none while the detector is slow.
    """

    def __init__(self, profile: str) -> None:
        self._scene: Scene | None = None
        self._grader = CleansingGrader(load_profile(profile), lambda *_: self._scene)
        self._last_frame_number: int | None = None
        self._graded_us: int | None = None

    def sample_frame(
        self, frame: Frame, area: Box, scene: Scene | None, has_backlog: bool
    ) -> CleansingAnalysis | None:
        """Return the grade of `area` in `frame`, or None if none is due.

        `scene` is the current scene, which saves a second run of the classifier. `has_backlog`
        means that a newer frame is waiting for the detector.
        """
        stride = 1 if self._last_frame_number is None else frame.number - self._last_frame_number
        self._last_frame_number = frame.number
        is_detector_slow = stride * MIN_ANALYSED_FRACTION > 1
        if is_detector_slow or not self._is_due(frame.time_us, has_backlog or stride > 1):
            return None
        self._graded_us = frame.time_us
        self._scene = None if scene is None or scene.is_fallback else scene
        clean_fraction, pixel_count, _ = self._grader.measure_frame(frame, area)
        grade = self._grader.get_grade(clean_fraction)
        sample = CleansingSample(frame.time_us, clean_fraction, grade, pixel_count)
        return CleansingAnalysis(sample, self._grader.profile.name)

    def _is_due(self, now_us: int, is_busy: bool) -> bool:
        if self._graded_us is None:
            return True
        interval_us = BUSY_CLEANSING_INTERVAL_US if is_busy else CLEANSING_INTERVAL_US
        return now_us - self._graded_us >= interval_us - JITTER_TOLERANCE_US


def create_cleansing_sampler(profile: str) -> CleansingSampler | None:
    """Return the sampler for the `cleansing.profile` value `profile`, or None for `none`."""
    return None if profile == "none" else CleansingSampler(profile)
