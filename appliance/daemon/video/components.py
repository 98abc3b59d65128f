"""Constructs and connects the parts of the video process."""

from dataclasses import dataclass

from appliance.daemon.frame_ring import FrameRing
from appliance.daemon.startup import StartupConfig
from appliance.daemon.video.capture import FrameCapture
from appliance.daemon.video.dependencies import VideoDependencies
from appliance.daemon.video.detector_client import DetectorClient
from appliance.daemon.video.device_ports import DevicePorts
from appliance.daemon.video.display import DisplayOutput
from appliance.daemon.video.recorder_client import RecorderClient
from appliance.daemon.video.service_client import ServiceClient
from appliance.daemon.video.timing_monitor import TimingMonitor
from appliance.detection.model_card import ScoreThresholds
from appliance.pipeline.frame_pipeline import FramePipeline

# Used until the detector process reports its model. There are no results before that.
INITIAL_THRESHOLDS = ScoreThresholds(sensitive=0.99, balanced=0.99, quiet=0.99, confident=0.99)


@dataclass(frozen=True)
class VideoComponents:
    """The parts of the video process, in the order in which a frame passes through them."""

    devices: DevicePorts
    capture: FrameCapture
    pipeline: FramePipeline
    display: DisplayOutput
    ring: FrameRing
    detector: DetectorClient
    recorder: RecorderClient
    service: ServiceClient
    timing: TimingMonitor


def create_components(startup: StartupConfig, dependencies: VideoDependencies) -> VideoComponents:
    """Return the components for `startup`. Children and devices open in the background.

    The clock and the factories of devices and child processes come from `dependencies`.
    """
    settings, clock = startup.settings, dependencies.clock
    ring = FrameRing()
    # The children start first, because they take longest.
    detector = DetectorClient(ring.descriptor, settings, dependencies.start_detector)
    service = ServiceClient(startup, dependencies.start_service, clock)
    pipeline = FramePipeline(settings, INITIAL_THRESHOLDS)
    devices = DevicePorts(settings, startup.known_devices, pipeline.mixer, dependencies)
    return VideoComponents(
        devices=devices,
        capture=FrameCapture(devices.source.supervisor, clock),
        pipeline=pipeline,
        display=DisplayOutput(devices.sink.supervisor, pipeline),
        ring=ring,
        detector=detector,
        recorder=RecorderClient(ring.descriptor),
        service=service,
        timing=TimingMonitor(clock),
    )
