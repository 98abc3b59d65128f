"""The three kinds of run: a loop-back, an appliance on real devices, and the daemon in software."""

from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path

from appliance.common.errors import DeviceError
from appliance.latency.capture import CaptureTimeouts, RigDevices, run_capture
from appliance.latency.daemon_process import DaemonProcess
from appliance.latency.frame_diff import FrameDiffStore, PixelErrorMeter, compute_tolerance
from appliance.latency.metrics import LatencyRun, compute_delay_percentiles, compute_video_metrics
from appliance.latency.overlay_analysis import analyse_overlay
from appliance.latency.phantom_stimulus import create_wall_stimulus
from appliance.latency.results import RigCalibration
from appliance.latency.rig_file import RigConfig
from appliance.latency.shared_memory_link import SharedMemoryLink
from appliance.latency.stimulus import Stimulus
from appliance.latency.video_mode import RigVideoMode

SOFTWARE_LOOP_BACK_S = 1.0
DAEMON_START_TIMEOUTS = CaptureTimeouts(first_frame_s=30, first_marker_s=30)
MAX_LOOP_BACK_LUMA_ERROR = 96  # No cable or converter changes the luma by this much.


def get_rig_devices(rig: RigConfig) -> RigDevices:
    """Return the devices that `rig` names. `rig.has_devices` must be true."""
    assert rig.output is not None
    assert rig.input is not None
    return RigDevices(rig.output, rig.input, rig.microphone)


def describe_configuration(devices: RigDevices, mode: RigVideoMode) -> str:
    """Return the text that identifies a calibration of `devices` in `mode`.

    It is stored in calibration files and compared on loading, so its wording must not change.
    """
    return f"{devices.video_output} to {devices.video_input} at {mode}"


def calibrate_rig(
    work_directory: Path, devices: RigDevices, mode: RigVideoMode, duration_s: float
) -> RigCalibration:
    """Return the delay and pixel error of `devices`, connected output to input, in `mode`.

    The measurement lasts `duration_s`. Temporary files go to `work_directory`.
    """
    error_meter = PixelErrorMeter()
    stimulus = create_wall_stimulus(work_directory, mode, duration_s)
    video_devices = devices._replace(microphone=None)
    capture = run_capture(stimulus, video_devices, error_meter, CaptureTimeouts(first_marker_s=0))
    metrics = compute_video_metrics(capture, mode.frame_ms, rig_delay_ms=0)
    delay = compute_delay_percentiles(metrics.delays_ms)
    if delay.median is None or delay.p99 is None:
        raise DeviceError("the rig's input stopped receiving frames: check the cable")
    if error_meter.max_luma_error > MAX_LOOP_BACK_LUMA_ERROR:
        raise DeviceError(
            f"the loop-back changed pixels by {error_meter.max_luma_error} levels, so something"
            " draws on the video: disconnect the appliance"
        )
    return RigCalibration(
        configuration=describe_configuration(devices, mode),
        median_ms=delay.median,
        p99_ms=delay.p99,
        dropped_count=metrics.counts.dropped,
        repeated_count=metrics.counts.repeated,
        pixel_error=error_meter.max_channel_error,
    )


def measure_appliance(
    work_directory: Path,
    stimulus: Stimulus,
    devices: RigDevices,
    rig: RigConfig,
    calibration: RigCalibration,
    start_daemon: Callable[[], DaemonProcess] | None = None,
) -> LatencyRun:
    """Play `stimulus` through the appliance on `devices`, and return the analysed run.

    Args:
        work_directory: The directory for temporary files.
        stimulus: The frames to play.
        devices: The rig's output and inputs.
        rig: Supplies the marker colour and the ignored areas.
        calibration: The rig's own delay and pixel error.
        start_daemon: Starts the appliance, if the rig runs it as a process.
    """
    timeouts = DAEMON_START_TIMEOUTS if start_daemon else CaptureTimeouts()
    tolerance = compute_tolerance(calibration.pixel_error)
    diffs = FrameDiffStore(work_directory, stimulus.mode.plane_shape, stimulus.area, tolerance)
    with closing(diffs):
        capture = run_capture(stimulus, devices, diffs, timeouts, start_daemon)
        overlay = analyse_overlay(diffs, capture, stimulus, rig.colour, rig.ignore)
    return LatencyRun(stimulus, capture, overlay, calibration)


def measure_daemon(
    work_directory: Path, stimulus: Stimulus, rig: RigConfig, daemon_arguments: Sequence[str]
) -> LatencyRun:
    """Play `stimulus` through a new daemon over shared memory, and return the analysed run.

    `daemon_arguments` are passed to `endowatch run`. `work_directory` and `rig` are as for
    `measure_appliance`.
    """
    mode = stimulus.mode
    loop_back = SharedMemoryLink.for_video(work_directory / "loop", mode)
    loop_back_devices = RigDevices(loop_back.sink, loop_back.source)
    calibration = calibrate_rig(work_directory, loop_back_devices, mode, SOFTWARE_LOOP_BACK_S)
    calibration = calibration.model_copy(update={"configuration": f"shared memory at {mode}"})

    video_in = SharedMemoryLink.for_video(work_directory / "in", mode)
    video_out = SharedMemoryLink.for_video(work_directory / "out", mode)
    audio_out = SharedMemoryLink.for_audio(work_directory / "audio")
    settings = {
        "video.source": video_in.source,
        "video.sink": video_out.sink,
        "sound.device": audio_out.sink,
    }
    socket_paths = video_out.socket_path, audio_out.socket_path
    devices = RigDevices(video_in.sink, video_out.source, audio_out.source, socket_paths)
    start_daemon = partial(
        DaemonProcess, work_directory / "state", settings, arguments=daemon_arguments
    )
    return measure_appliance(work_directory, stimulus, devices, rig, calibration, start_daemon)
