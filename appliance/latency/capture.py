"""One capture: the stimulus is played, and what returns is recorded with minimal processing."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np

from appliance.common.errors import DeviceError, OperationTimeoutError
from appliance.latency.capture_data import LatencyCapture
from appliance.latency.daemon_process import DaemonProcess
from appliance.latency.endpoints import RigAudioInput, RigVideoInput, RigVideoOutput
from appliance.latency.frame_code import read_frame_code
from appliance.latency.frame_diff import FrameComparator, FrameDiff
from appliance.latency.player import StimulusPlayer
from appliance.latency.stimulus import Stimulus
from appliance.latency.tone_detection import ToneOnsetDetector

Endpoint = TypeVar("Endpoint")

MAX_MARKER_DISTANCE = 0.05  # From the lesion, as a fraction of the screen height.
OPEN_RETRY_INTERVAL_S = 0.01
READ_TIMEOUT_S = 0.05
MAX_VIDEO_DELAY_S = 2.0
SEND_TIMEOUT_S = 5.0


class RigDevices(NamedTuple):
    """The rig's device names. The inputs open once the appliance has created `socket_paths`."""

    video_output: str
    video_input: str
    microphone: str | None = None
    socket_paths: tuple[Path, ...] = ()


class CaptureTimeouts(NamedTuple):
    """`first_frame_s` limits the opening of each input, and again the wait for the first frame.

    `first_marker_s` limits the warm-up, counted from the first frame.
    """

    first_frame_s: float = 8
    first_marker_s: float = 15


@contextmanager
def _label_device_errors(endpoint_name: str) -> Iterator[None]:
    try:
        yield
    except DeviceError as error:
        raise DeviceError(f"the rig's {endpoint_name}: {error}") from error


def _open_with_retries(
    open_endpoint: Callable[[], Endpoint],
    socket_paths: Sequence[Path],
    timeout_s: float,
    daemon: DaemonProcess | None,
) -> Endpoint:
    """An input may have no signal until the appliance has started."""
    deadline_s = time.monotonic() + timeout_s
    while True:
        try:
            for path in socket_paths:  # shmsrc would log an error on every attempt.
                if not path.exists():
                    raise DeviceError(f"the appliance did not create {path} within {timeout_s:g} s")
            return open_endpoint()
        except DeviceError:
            if daemon:
                daemon.check_running()
            if time.monotonic() > deadline_s:
                raise
        time.sleep(OPEN_RETRY_INTERVAL_S)


class _ArrivalRecorder:
    """Records the received frames, ends the warm-up, and decides when the capture is complete."""

    def __init__(
        self,
        player: StimulusPlayer,
        stimulus: Stimulus,
        comparator: FrameComparator,
        timeouts: CaptureTimeouts,
    ) -> None:
        self.received_numbers: list[int] = []
        self.arrived_ns: list[int] = []
        self.unreadable_ns: list[int] = []
        self._player = player
        self._stimulus = stimulus
        self._comparator = comparator
        self._timeouts = timeouts
        self._started_ns = time.monotonic_ns()

    def receive_frame(self, video_input: RigVideoInput) -> None:
        """Record the next frame of `video_input`, if one arrives within `READ_TIMEOUT_S`."""
        with video_input.read_frame(READ_TIMEOUT_S) as frame:
            if frame is None:
                return
            plane, arrived_ns = frame
            number = None if plane is None else read_frame_code(plane)
            if plane is None or number is None or number >= len(self._player.cache_indices):
                self.unreadable_ns.append(arrived_ns)
                return
            cache_index = self._player.cache_indices[number]
            diff = self._comparator.compare_frames(plane, self._stimulus.frame_cache[cache_index])
        self.received_numbers.append(number)
        self.arrived_ns.append(arrived_ns)
        if diff and self._player.is_warming_up and self._is_near_lesion(diff, cache_index):
            self._player.end_warm_up()

    def _is_near_lesion(self, diff: FrameDiff, cache_index: int) -> bool:
        distance = MAX_MARKER_DISTANCE * self._stimulus.mode.height
        boxes = self._stimulus.lesion_boxes.get(cache_index, {}).values()
        return any(diff.compute_box_mask(box.expand_by(distance)).any() for box in boxes)

    def check_timeouts(self) -> None:
        """Raise if frames are not sent or not received. End a warm-up that gets no marker."""
        player, now_ns = self._player, time.monotonic_ns()
        if player.error:
            raise DeviceError(f"the rig's output: {player.error}") from player.error
        last_sent_ns = player.sent_ns[-1] if player.sent_ns else self._started_ns
        if now_ns - last_sent_ns > SEND_TIMEOUT_S * 1e9:
            raise OperationTimeoutError(f"the rig's output took no frame for {SEND_TIMEOUT_S:g} s")
        timeout_s = self._timeouts.first_frame_s
        if self.arrived_ns:
            if now_ns - self.arrived_ns[0] > self._timeouts.first_marker_s * 1e9:
                player.end_warm_up()
        elif now_ns - self._started_ns > timeout_s * 1e9:
            if self.unreadable_ns:
                raise OperationTimeoutError(
                    f"no frame had a readable frame code within {timeout_s:g} s:"
                    " the appliance must show the whole screen"
                )
            raise OperationTimeoutError(
                f"the rig's input received no frame within {timeout_s:g} s: check the cables"
            )

    def is_complete(self) -> bool:
        """Return whether a frame after the test sequence has arrived, or is overdue."""
        player = self._player
        if not self.received_numbers or player.test_frame_numbers is None:
            return False
        end_number = player.test_frame_numbers.stop
        if len(player.sent_ns) <= end_number:
            return False
        elapsed_ns = time.monotonic_ns() - player.sent_ns[end_number]
        return self.received_numbers[-1] >= end_number or elapsed_ns > MAX_VIDEO_DELAY_S * 1e9


def run_capture(
    stimulus: Stimulus,
    devices: RigDevices,
    comparator: FrameComparator,
    timeouts: CaptureTimeouts,
    start_daemon: Callable[[], DaemonProcess] | None = None,
) -> LatencyCapture:
    """Play `stimulus` through `devices` within `timeouts`, and return the timestamps.

    `comparator` receives each frame. `start_daemon` is called after playback has begun, just as an
    appliance is switched on when the endoscope's processor is already running.
    """
    tone_detector = ToneOnsetDetector()
    daemon = audio_input = None
    with ExitStack() as stack:
        with _label_device_errors("output"):
            player = StimulusPlayer(RigVideoOutput(devices.video_output, stimulus.mode), stimulus)
        stack.callback(player.stop)
        if start_daemon:
            daemon = stack.enter_context(closing(start_daemon()))
        retry_arguments = devices.socket_paths, timeouts.first_frame_s, daemon
        with _label_device_errors("input"):
            open_video = partial(RigVideoInput, devices.video_input, stimulus.mode)
            video_input = _open_with_retries(open_video, *retry_arguments)
        stack.callback(video_input.close)
        if devices.microphone:
            with _label_device_errors("microphone"):
                open_audio = partial(RigAudioInput, devices.microphone)
                audio_input = _open_with_retries(open_audio, *retry_arguments)
            stack.callback(audio_input.close)

        recorder = _ArrivalRecorder(player, stimulus, comparator, timeouts)
        while not recorder.is_complete():
            recorder.check_timeouts()
            if daemon:
                daemon.check_running()
            with _label_device_errors("input"):
                recorder.receive_frame(video_input)
            if audio_input:
                with _label_device_errors("microphone"):
                    for samples, start_ns in audio_input.read_blocks():
                        tone_detector.add_samples(samples, start_ns)

    assert player.test_frame_numbers is not None
    return LatencyCapture(
        cache_indices=np.array(player.cache_indices[: len(player.sent_ns)], np.int64),
        sent_ns=np.array(player.sent_ns, np.int64),
        test_frame_numbers=player.test_frame_numbers,
        received_numbers=np.array(recorder.received_numbers, np.int64),
        arrived_ns=np.array(recorder.arrived_ns, np.int64),
        unreadable_ns=np.array(recorder.unreadable_ns, np.int64),
        tone_onsets_ns=tone_detector.find_onsets_ns() if audio_input else None,
        daemon_started_ns=daemon.started_ns if daemon else None,
    )
