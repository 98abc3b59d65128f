"""The real video process on a simulated clock, which skips the time in which the daemon is idle."""

import os
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import psutil

from appliance.alerts.tones import ToneMixer
from appliance.common.concurrency import ChildProcess, Resource
from appliance.control.runtime_paths import get_socket_path
from appliance.daemon.messages import VideoStatus
from appliance.daemon.startup import prepare_startup
from appliance.daemon.video import device_factories
from appliance.daemon.video.dependencies import VideoDependencies
from appliance.daemon.video.device_port import FragmentFactory
from appliance.daemon.video.video_process import VideoProcess
from tools.daemon_harness import PROJECT_DIRECTORY, find_child_process
from tools.soak_test.fakes import DisconnectableDevice, DisconnectableSink, FakeVideoSource
from tools.soak_test.shared_state import SharedState

CONDITION_TIMEOUT_S = 300  # in real time
MAX_UNSTORED_ITEMS = 20  # with more, time is not skipped, so that the journal can catch up
CHILD_NAMES = ("detector", "service")


class SimulatedAppliance:
    """A running daemon with its files in `directory`, whose source sends `fps` frames per second.

    This process is its video process. The daemon makes progress only within `run_until`.

    Attributes:
        shared_state: The clock and the disk fault.
        source: The video source.
        outputs: The most recently opened `sink` and `speaker`.
        pedal_path: A FIFO that the daemon reads as the pedal's event device.
    """

    def __init__(self, directory: Path, fps: int) -> None:
        self.state_directory, self.pedal_path = directory / "state", directory / "pedal"
        self.shared_state = SharedState.create_file(directory / "shared-state")
        self.source = FakeVideoSource(self.shared_state)
        self.outputs: dict[str, DisconnectableDevice[Any]] = {}
        self._frame_period_us, self._next_frame_us = 1_000_000 // fps, 0
        self._status: VideoStatus | None = None
        os.mkfifo(self.pedal_path)
        # The children must find `tools`, and must not use a real serial port or USB drive.
        os.environ["PYTHONPATH"] = str(PROJECT_DIRECTORY)
        os.environ["ENDOWATCH_SERIAL"] = str(directory / "no-port")
        os.environ["ENDOWATCH_STICKS"] = str(directory / "no-usb-drives")
        assignments = [
            "video.source=phantom",
            "video.sink=gst:fakesink sync=false",
            "sound.device=gst:fakesink sync=true",
            f"pedal.device={self.pedal_path}",
            "overlay.pause_s=10",
            "storage.reserve_mb=16",
        ]
        dependencies = VideoDependencies(
            clock=self.shared_state,
            open_source=self.source.open,
            open_sink=self._open_sink,
            open_speaker=self._open_speaker,
            start_detector=partial(ChildProcess, "tools.soak_test.detector_process"),
            start_service=self._start_service,
        )
        startup = prepare_startup(self.state_directory, None, assignments)
        self._video = VideoProcess(startup, dependencies)
        self._video.start()

    @property
    def state_name(self) -> str:
        """The system state of the last frame, or an empty string before the first."""
        return self._status.state.name if self._status else ""

    @property
    def in_procedure(self) -> bool:
        """Whether a procedure is open."""
        return self._status is not None and self._status.in_procedure

    def get_time_us(self) -> int:
        """Return the simulated monotonic time."""
        return self.shared_state.get_monotonic_us()

    def has_notice(self, text: str) -> bool:
        """Return whether a notice on the status strip contains `text`."""
        return self._status is not None and any(text in notice for notice in self._status.notices)

    def is_output_open(self, role: str) -> bool:
        """Return whether the device for `role`, which is `sink` or `speaker`, is open."""
        return role in self.outputs and self.outputs[role].is_open

    def find_processes(self) -> dict[str, psutil.Process]:
        """Return the video process and its running children, by name."""
        processes = {"video": psutil.Process()}
        for name in CHILD_NAMES:
            if child := find_child_process(os.getpid(), name):
                processes[name] = child
        return processes

    def is_settled(self) -> bool:
        """Return whether every device and process is running, and every record is stored."""
        return (
            self.state_name == "detecting"
            and self._video.unstored_item_count == 0
            and self.is_output_open("sink")
            and self.is_output_open("speaker")
            and not self.has_notice("Pedal")
            and get_socket_path(self.state_directory).exists()
            and self.find_processes().keys() >= set(CHILD_NAMES)
        )

    def run_until(self, condition: Callable[[], object]) -> None:
        """Process one frame, and then more until `condition` is true, or raise `TimeoutError`."""
        deadline_s = time.monotonic() + CONDITION_TIMEOUT_S
        while time.monotonic() < deadline_s:
            self._wait_for_frame_time()
            self._video.run_iteration()
            self._status = self._video.get_status()
            if condition():
                return
        raise TimeoutError(
            f"{condition} is false after {CONDITION_TIMEOUT_S} s, in state {self.state_name!r}"
        )

    def close(self) -> None:
        """Stop the daemon."""
        self._video.stop()

    def _wait_for_frame_time(self) -> None:
        """Skip to the next frame once the last one has its result and the journal is up to date."""
        self._next_frame_us = max(self._next_frame_us + self._frame_period_us, self.get_time_us())
        while (remaining_us := self._next_frame_us - self.get_time_us()) > 0:
            is_journal_behind = self._video.unstored_item_count >= MAX_UNSTORED_ITEMS
            if self._video.is_awaiting_result or is_journal_behind:
                self._video.poll_children(remaining_us / 1e6)
            else:
                self.shared_state.skip_time(remaining_us)

    def _open_sink(self, name: str, create_fragment: FragmentFactory) -> DisconnectableSink:
        sink = DisconnectableSink(device_factories.open_sink(name, create_fragment))
        self.outputs["sink"] = sink
        return sink

    def _open_speaker(
        self, mixer: ToneMixer, name: str, create_fragment: FragmentFactory
    ) -> Resource:
        speaker = DisconnectableDevice(device_factories.open_speaker(mixer, name, create_fragment))
        self.outputs["speaker"] = speaker
        return speaker

    def _start_service(self, config: object, descriptors: Sequence[int]) -> ChildProcess:
        message = (self.shared_state, config)
        return ChildProcess("tools.soak_test.service_process", message, descriptors)
