"""The clock, devices and child processes of the video process, which tests can replace."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from appliance.alerts.tones import ToneMixer
from appliance.common.clock import SYSTEM_CLOCK, TimeSource
from appliance.common.concurrency import ChildProcess, Resource
from appliance.daemon.video import device_factories
from appliance.daemon.video.device_factories import VideoSink, VideoSource
from appliance.daemon.video.device_port import FragmentFactory

# Starts a child process, given its first message and the file descriptors that it inherits.
ChildFactory = Callable[[object, Sequence[int]], ChildProcess]

start_detector_process = partial(ChildProcess, "appliance.daemon.detector.detector_process")
start_service_process = partial(ChildProcess, "appliance.daemon.service.service_process")


@dataclass(frozen=True)
class VideoDependencies:
    """The external dependencies of `VideoProcess`. The defaults are the production ones.

    Attributes:
        clock: Times blank frames, commands, records and periodic tasks. The timeouts that detect
            a hung device or process always use the system clock.
        open_source: Opens the video source, given its name and its pipeline fragment's factory.
        open_sink: Opens the display, with the same arguments.
        open_speaker: Opens the audio output, given the mixer and then the same arguments.
        start_detector: Starts the detector process.
        start_service: Starts the service process.
    """

    clock: TimeSource = SYSTEM_CLOCK
    open_source: Callable[[str, FragmentFactory], VideoSource] = device_factories.open_source
    open_sink: Callable[[str, FragmentFactory], VideoSink] = device_factories.open_sink
    open_speaker: Callable[[ToneMixer, str, FragmentFactory], Resource] = (
        device_factories.open_speaker
    )
    start_detector: ChildFactory = start_detector_process
    start_service: ChildFactory = start_service_process


PRODUCTION_DEPENDENCIES = VideoDependencies()
