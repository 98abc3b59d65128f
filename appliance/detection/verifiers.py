"""The two ways to run the verifier on video: in the caller's thread, or in a background thread."""

import logging
import time
from collections.abc import Callable
from queue import SimpleQueue
from threading import Event
from typing import Generic, Protocol, TypeVar

from appliance.common.boxes import Box, Detection
from appliance.common.concurrency import lower_thread_priority, start_thread
from appliance.records.frame_events import MIN_RECORDED_SCORE, VerificationResult
from appliance.video.frame import Frame

# A slower verifier would delay markers too much. It is tried again some time after it answers.
VERIFICATION_TIMEOUT_S, RETRY_DELAY_S = 1.5, 60.0

logger = logging.getLogger(__name__)


class FrameDetector(Protocol):
    """A network that can be the verifier."""

    def detect(self, frame: Frame, area: Box, min_score: float) -> list[Detection]:
        """Return the detections from `min_score` in the `area` of `frame`, best first."""


DetectorT = TypeVar("DetectorT", bound=FrameDetector)


def _verify_frame(detector: FrameDetector, frame: Frame, area: Box) -> VerificationResult:
    detections = detector.detect(frame, area, MIN_RECORDED_SCORE)
    return VerificationResult(frame.number, frame.time_us, detections)


class InlineVerifier:
    """A `VerificationStage` that runs `detector` synchronously, for a deterministic replay."""

    is_available, is_busy = True, False

    def __init__(self, detector: FrameDetector) -> None:
        self._detector = detector
        self._result: VerificationResult | None = None

    def submit_frame(self, frame: Frame, area: Box) -> None:
        """Verify the `area` of `frame`."""
        self._result = _verify_frame(self._detector, frame, area)

    def take_result(self) -> VerificationResult | None:
        """Return the result of the submitted frame, once."""
        result, self._result = self._result, None
        return result


class BackgroundVerifier(Generic[DetectorT]):
    """A `VerificationStage` whose thread calls `load_detector` and then runs that detector.

    Live detection never waits for it, and continues without it if it fails. `get_time_s` is
    the monotonic clock of its timeout.

    Attributes:
        detector: The verifier, or None until it has loaded.
    """

    def __init__(
        self,
        load_detector: Callable[[], DetectorT],
        get_time_s: Callable[[], float] = time.monotonic,
    ) -> None:
        self.detector: DetectorT | None = None
        self._requests: SimpleQueue[tuple[Frame, Box] | None] = SimpleQueue()
        self._result: VerificationResult | None = None
        self._submitted_s: float | None = None
        self._has_stopped = False
        self._get_time_s = get_time_s
        self._retry_s = 0.0
        self._load_finished = Event()
        start_thread(lambda: self._serve_requests(load_detector))

    @property
    def is_busy(self) -> bool:
        """Whether the result of the submitted frame has not been taken yet."""
        return self._submitted_s is not None and not self._has_stopped

    @property
    def has_failed(self) -> bool:
        """Whether the verifier has raised an exception, or has recently exceeded its timeout."""
        return self._has_stopped or self._is_overdue() or self._get_time_s() < self._retry_s

    @property
    def is_available(self) -> bool:
        """Whether the verifier has loaded and has not failed."""
        return self.detector is not None and not self.has_failed

    def wait_until_loaded(self, timeout_s: float) -> None:
        """Wait up to `timeout_s` for loading to succeed or fail."""
        self._load_finished.wait(timeout_s)

    def submit_frame(self, frame: Frame, area: Box) -> None:
        """Start to verify the `area` of `frame`, whose pixels must not change afterwards."""
        self._submitted_s = self._get_time_s()
        self._requests.put((frame, area))

    def take_result(self) -> VerificationResult | None:
        """Return the result of the submitted frame, once, or None if it is not ready."""
        if (result := self._result) is not None:
            if self._is_overdue():
                self._retry_s = self._get_time_s() + RETRY_DELAY_S
            self._result = self._submitted_s = None
        return result

    def close(self) -> None:
        """End the thread after its current frame."""
        self._requests.put(None)

    def _is_overdue(self) -> bool:
        submitted_s = self._submitted_s
        return submitted_s is not None and self._get_time_s() - submitted_s > VERIFICATION_TIMEOUT_S

    def _serve_requests(self, load_detector: Callable[[], DetectorT]) -> None:
        try:
            lower_thread_priority()
            self.detector = detector = load_detector()
            self._load_finished.set()
            while request := self._requests.get():
                self._result = _verify_frame(detector, *request)
        except Exception as error:  # no exception type may stop the proposer
            logger.error("The verifier failed: %s. The proposer continues alone.", error)
        finally:
            self._has_stopped = True
            self._load_finished.set()
