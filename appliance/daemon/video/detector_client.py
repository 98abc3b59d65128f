"""Supervises the detector process, sends it frames and receives its analyses."""

import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from appliance.common.concurrency import ChildProcess, SupervisedResource
from appliance.common.errors import DeviceError
from appliance.daemon.frame_ring import FrameHandle
from appliance.daemon.messages import (
    VERIFIER_FAILED_NOTICE,
    CleansingFailed,
    DetectorFailed,
    DetectorProcessConfig,
    DetectorReady,
)
from appliance.daemon.video.dependencies import ChildFactory
from appliance.detection.model_card import SMALL_MODEL
from appliance.pipeline.analysis import FrameAnalysis
from appliance.pipeline.system_state import DetectorHealth
from appliance.records.events import ModelRecord
from appliance.settings.schema import Settings

STARTUP_TIMEOUT_S = 20.0
RESPONSE_TIMEOUT_S = 0.75
MAX_BACKOFF_S = 8.0
FALLBACK_FAILURE_COUNT = 3  # consecutive failures after which the shipped model is used
# Stored in the journal as causes of the `off` state.
STOPPED_FAULT = "detector stopped"
TIMEOUT_FAULT = "detector not answering"

DetectorMessage = DetectorReady | FrameAnalysis | CleansingFailed


class DetectorClient:
    """Keeps a detector process running, without ever blocking.

    Args:
        ring_descriptor: The file descriptor of the frame ring.
        settings: The initial settings.
        start_detector: Starts the process.

    Attributes:
        health: Whether the detector is starting or has failed.
        model: The model in use, or None before the first is loaded.
        is_using_fallback: Whether the shipped model replaces one that failed repeatedly.
    """

    def __init__(
        self, ring_descriptor: int, settings: Settings, start_detector: ChildFactory
    ) -> None:
        self.health = DetectorHealth(is_starting=True)
        self.model: ModelRecord | None = None
        self.is_using_fallback = False
        self._config = _build_config(ring_descriptor, settings)
        self._start_detector = start_detector
        self._gpu_notice = ""
        self._has_cleansing_failed = False
        self._ready_child: ChildProcess | None = None
        self._oldest_request_s: float | None = None  # of the frames sent since the last result
        self.supervisor: SupervisedResource[ChildProcess] = SupervisedResource(
            self._start_process, MAX_BACKOFF_S
        )

    @property
    def is_awaiting_result(self) -> bool:
        """Whether the detector is starting, has failed, or has not answered the last frame."""
        is_unavailable = self.health.is_starting or bool(self.health.fault)
        return is_unavailable or self._oldest_request_s is not None

    @property
    def _fallback_model(self) -> Path | None:
        """The cascade replaces other settings. If it fails itself, its proposer runs alone."""
        is_default = self._config.model is None and self._config.runtime == "auto"
        return SMALL_MODEL if is_default else None

    def get_notices(self) -> tuple[str, ...]:
        """Return the detector's faults for the status strip."""
        notices = []
        if self.is_using_fallback:
            is_cascade = self._fallback_model is None
            notices.append(
                "Model failed: using shipped one" if is_cascade else VERIFIER_FAILED_NOTICE
            )
        if self._gpu_notice:
            notices.append(self._gpu_notice)
        if self._has_cleansing_failed:
            notices.append("Cleansing profile failed")
        return tuple(notices)

    def apply_settings(self, settings: Settings) -> None:
        """Restart the process if `settings` change its model, runtime, area or profile."""
        config = _build_config(self._config.ring_descriptor, settings)
        if config != self._config:
            self._config = config
            self.health = self.health._replace(is_starting=True)
            self.is_using_fallback = False
            self._has_cleansing_failed = False
            self.supervisor.request_reopen(self.supervisor.resource, "")

    def submit_frame(self, handle: FrameHandle) -> None:
        """Send the frame at `handle` for analysis, if the detector is ready."""
        child = self.supervisor.resource
        if child is None or child is not self._ready_child:
            return
        if self._oldest_request_s is None:
            self._oldest_request_s = time.monotonic()
        try:
            child.channel.send(handle)
        except DeviceError:
            self._handle_failure(child, STOPPED_FAULT)

    def receive_messages(self) -> Iterator[DetectorMessage]:
        """Yield the messages that have arrived, and restart the process if it failed or hung."""
        if not (child := self.supervisor.resource):
            if error := self.supervisor.error:
                self.health = self.health._replace(fault=error)
            return
        try:
            for message in child.channel.receive():
                if isinstance(message, DetectorFailed):
                    self._handle_failure(child, message.reason)
                    return
                assert isinstance(message, DetectorMessage)
                self._update_state(child, message)
                yield message
        except DeviceError:
            self._handle_failure(child, STOPPED_FAULT)
            return
        if self._has_timed_out(child):
            self._handle_failure(child, TIMEOUT_FAULT)

    def _update_state(self, child: ChildProcess, message: DetectorMessage) -> None:
        if isinstance(message, CleansingFailed):
            self._has_cleansing_failed = True
        elif isinstance(message, DetectorReady):
            self._ready_child = child
            self._oldest_request_s = None
            self.health = self.health._replace(fault="")
            self.model = message.model
            self._gpu_notice = message.notice
        else:
            if message.detections is not None:
                self._oldest_request_s = None
                self.health = DetectorHealth()
            if message.cleansing is not None:
                self._has_cleansing_failed = False

    def _has_timed_out(self, child: ChildProcess) -> bool:
        if child is not self._ready_child:
            return time.monotonic() - child.started_s > STARTUP_TIMEOUT_S
        if self._oldest_request_s is None:
            return False
        return time.monotonic() - self._oldest_request_s > RESPONSE_TIMEOUT_S

    def _handle_failure(self, child: ChildProcess, reason: str) -> None:
        self.health = DetectorHealth(fault=reason)
        child.kill()
        self.supervisor.request_reopen(child, reason)

    def _start_process(self) -> ChildProcess:
        config = self._config
        # The first call precedes the assignment of `supervisor`, but there is no fault then.
        if self.health.fault:
            self.is_using_fallback |= self.supervisor.failure_count >= FALLBACK_FAILURE_COUNT
        if self.is_using_fallback:
            config = replace(config, model=self._fallback_model, runtime="auto")
        return self._start_detector(config, [config.ring_descriptor])


def _build_config(ring_descriptor: int, settings: Settings) -> DetectorProcessConfig:
    return DetectorProcessConfig(
        ring_descriptor=ring_descriptor,
        model=settings.detection.model,
        runtime=settings.detection.runtime,
        area=settings.video.area,
        profile=settings.cleansing.profile,
    )
