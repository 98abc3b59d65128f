"""The detector process: runs `FrameAnalyzer` on the newest frame."""

from collections.abc import Iterable
from contextlib import suppress

import cv2

from appliance.common.boxes import Box
from appliance.common.concurrency import run_child_process, start_thread
from appliance.common.errors import DeviceError, EndowatchError
from appliance.common.ipc import Channel
from appliance.daemon.detector.gpu_fallback import ActiveModel, GpuFallbackDetector
from appliance.daemon.detector.live_cascade import DetectorFactory, LiveCascade
from appliance.daemon.frame_ring import FrameHandle, FrameRing
from appliance.daemon.messages import (
    CleansingFailed,
    DetectorFailed,
    DetectorProcessConfig,
    DetectorReady,
)
from appliance.pipeline.analysis import CleansingAnalysis, FrameAnalysis
from appliance.pipeline.analyzer import CleansingStage, FrameAnalyzer
from appliance.pipeline.sampling import CleansingSampler, create_cleansing_sampler
from appliance.video.frame import Frame
from appliance.video.scene import Scene

VERIFIER_POLL_INTERVAL_S = 0.003


class IsolatedCleansingSampler:
    """Loads and runs the cleansing `profile` so that detection never waits for it or fails with it.

    A failure disables grading, and is reported on `channel`.
    """

    def __init__(self, channel: Channel, profile: str) -> None:
        self._channel = channel
        self._sampler: CleansingSampler | None = None
        start_thread(lambda: self._load_profile(profile))

    def sample_frame(
        self, frame: Frame, area: Box, scene: Scene | None, has_backlog: bool
    ) -> CleansingAnalysis | None:
        """Return the result of `CleansingSampler.sample_frame`, or None if it is unavailable."""
        if self._sampler is None:
            return None
        try:
            return self._sampler.sample_frame(frame, area, scene, has_backlog)
        except Exception as error:  # no exception type may stop detection
            self._sampler = None
            self._channel.send(CleansingFailed(f"grading stopped: {error}"))
            return None

    def _load_profile(self, profile: str) -> None:
        try:
            self._sampler = create_cleansing_sampler(profile)
        except (EndowatchError, OSError) as error:
            with suppress(DeviceError):
                self._channel.send(CleansingFailed(str(error)))


class DetectorServer:
    """Answers the frame handles on `channel` with analyses. It first sends `DetectorReady`.

    Args:
        channel: The channel to the video process.
        config: Gives the frame ring and the picture area.
        cascade: Finds the polyps.
        cleansing_sampler: Grades the cleansing, or None to skip that.
    """

    def __init__(
        self,
        channel: Channel,
        config: DetectorProcessConfig,
        cascade: LiveCascade,
        cleansing_sampler: CleansingStage | None,
    ) -> None:
        self._channel = channel
        self._ring = FrameRing(config.ring_descriptor)
        self._cascade = cascade
        self._analyzer = FrameAnalyzer(
            cascade.detector, config.area, cleansing_sampler, cascade.verifier
        )
        self._reported_model: ActiveModel | None = None
        self._report_model_change()

    def serve_newest_frame(self) -> None:
        """Wait for a frame, skip all but the newest, and send each analysis when it is ready."""
        verifier = self._cascade.verifier
        # A verification must not wait for the next frame.
        is_verifying = verifier is not None and verifier.is_busy and not verifier.has_failed
        handles = self._channel.wait_for_messages(
            VERIFIER_POLL_INTERVAL_S if is_verifying else None
        )
        self._send_analyses(self._analyzer.collect_verification())
        if handles:
            assert isinstance(handles[-1], FrameHandle)
            if frame := self._ring.fetch_frame(handles[-1]):
                self._send_analyses(self._analyzer.analyze_frame(frame, self._channel.has_messages))

    def _send_analyses(self, analyses: Iterable[FrameAnalysis]) -> None:
        for analysis in analyses:
            self._report_model_change()
            self._channel.send(analysis)

    def _report_model_change(self) -> None:
        model = self._cascade.active_model
        if model != self._reported_model:
            self._reported_model = model
            self._channel.send(DetectorReady(*model))


def run_detector(
    channel: Channel,
    config: object,
    create_detector: DetectorFactory = GpuFallbackDetector,
) -> None:
    """Serve `channel` until it closes, with the `DetectorProcessConfig` `config`.

    `create_detector` loads the detector for a model path and a runtime name.
    """
    assert isinstance(config, DetectorProcessConfig)
    cv2.setNumThreads(1)
    cleansing_sampler = IsolatedCleansingSampler(channel, config.profile)
    try:
        cascade = LiveCascade(config.model, config.runtime, create_detector)
    except (EndowatchError, OSError) as error:
        channel.send(DetectorFailed(str(error)))
        return
    server = DetectorServer(channel, config, cascade, cleansing_sampler)
    while True:
        server.serve_newest_frame()


if __name__ == "__main__":
    run_child_process(run_detector)
