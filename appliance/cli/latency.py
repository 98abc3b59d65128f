"""`endowatch latency`: measure an appliance's delays with the latency rig.

The modules that need GStreamer are imported only after the options have been validated.
"""

import math
import signal
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import cv2
import typer

from appliance.cli.common import (
    ConfigOption,
    JsonOption,
    SetOption,
    print_notes,
    require_linux,
)
from appliance.common.errors import InputError
from appliance.common.files import find_unused_path
from appliance.common.output_files import write_output
from appliance.endotest.annotations import Annotations
from appliance.endotest.markers_csv import format_screen_markers
from appliance.endotest.screen.colours import compute_mucosa_distance, parse_colour
from appliance.endotest.study import read_study
from appliance.endotest.video_metadata import VideoProperties, parse_resolution
from appliance.latency.evaluation import evaluate_run, format_frames_csv
from appliance.latency.results import LatencyResult
from appliance.latency.rig_file import (
    RigConfig,
    get_calibration_path,
    load_calibration,
    read_rig_file,
    save_calibration,
)
from appliance.latency.video_mode import RigVideoMode
from appliance.reports.latency import build_latency_tables, render_latency_report
from appliance.reports.text_table import print_table
from appliance.settings.parsing import parse_assignments, read_settings
from appliance.settings.schema import DetectionSettings

DEFAULT_DURATION_S = 30.0
DEFAULT_LOOP_BACK_DURATION_S = 10.0
RIG_CONTROLLED_SETTINGS = ("video.source", "video.sink", "sound.device")


@dataclass(frozen=True)
class _MeasurementOptions:
    rig: RigConfig
    rig_path: Path | None
    mode: RigVideoMode
    duration_s: float
    video_path: Path | None
    truth: Annotations | None
    detection_settings: DetectionSettings
    daemon_arguments: Sequence[str]
    output_directory: Path
    warnings: Sequence[str]


@contextmanager
def _create_work_directory() -> Iterator[Path]:
    """SIGTERM raises `SystemExit` in the block, so the directory and the daemon are cleaned up."""
    previous_handler = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        with tempfile.TemporaryDirectory(prefix="endowatch-") as directory:
            yield Path(directory)
    finally:
        signal.signal(signal.SIGTERM, previous_handler)


def _print_progress(message: str) -> None:
    if sys.stderr.isatty():
        print(message, file=sys.stderr)


def _reject_options(values_by_option: Mapping[str, object], reason: str) -> None:
    for option, value in values_by_option.items():
        if value:
            raise InputError(f"{option} {reason}")


def _load_rig(
    rig_path: Path | None, size: str | None, fps: int | None, colour: str | None
) -> tuple[RigConfig, RigVideoMode]:
    """Return the rig's configuration and video mode. The options override the file."""
    rig = read_rig_file(rig_path) if rig_path else RigConfig()
    rig = rig.model_copy(update={"colour": colour or rig.colour})
    width, height = parse_resolution(size or rig.size)
    mode = RigVideoMode(width, height, rig.fps if fps is None else fps)
    mode.validate_limits()
    if rig.colour:
        compute_mucosa_distance(parse_colour(rig.colour))  # Raises if it is too close to mucosa.
    return rig, mode


def _read_truth(path: Path, warnings: list[str]) -> Annotations:
    videos = read_study(path, VideoProperties(), warnings).videos
    if len(videos) > 1:
        raise InputError(f"{path} labels {len(videos)} videos; --truth must label only --video")
    return videos[0].truth


def _build_daemon_arguments(config_path: Path | None, assignments: Sequence[str]) -> list[str]:
    for key in parse_assignments(assignments):
        if key in RIG_CONTROLLED_SETTINGS:
            raise InputError(f"{key} cannot be set: the rig connects its own device there")
    arguments = [f"--config={config_path}"] if config_path else []
    return arguments + [f"--set={assignment}" for assignment in assignments]


def _run_loop_back(
    rig: RigConfig, rig_path: Path, mode: RigVideoMode, duration_s: float, as_json: bool
) -> None:
    from appliance.latency.runner import calibrate_rig, get_rig_devices

    with _create_work_directory() as work_directory:
        calibration = calibrate_rig(work_directory, get_rig_devices(rig), mode, duration_s)
    save_calibration(rig_path, calibration)
    if as_json:
        print(calibration.format_json())
        return
    print(
        f"The rig's own delay is {calibration.median_ms:.2f} ms (p99 {calibration.p99_ms:.2f})."
        f" It dropped {calibration.dropped_count} frames, repeated {calibration.repeated_count},"
        f" and changed pixels by up to {calibration.pixel_error} levels."
        f" Saved in {get_calibration_path(rig_path)}."
    )


def _run_measurement(options: _MeasurementOptions) -> LatencyResult:
    """Measure the appliance or the daemon, write the output files, and return the result."""
    from appliance.latency import runner
    from appliance.latency.phantom_stimulus import create_phantom_stimulus
    from appliance.latency.video_stimulus import create_video_stimulus, get_displayed_frames

    rig, mode, output_directory = options.rig, options.mode, options.output_directory
    calibration = placement = None
    if options.rig_path and rig.has_devices:
        devices = runner.get_rig_devices(rig)
        calibration = load_calibration(
            options.rig_path, runner.describe_configuration(devices, mode)
        )
    with _create_work_directory() as work_directory:
        _print_progress("Rendering the frames...")
        if options.video_path:
            stimulus, placement = create_video_stimulus(
                work_directory, mode, options.video_path, options.truth
            )
        else:
            stimulus = create_phantom_stimulus(
                work_directory, mode, options.duration_s, options.detection_settings
            )
        output_directory.mkdir(parents=True, exist_ok=True)
        duration_s = len(stimulus.test_sequence) / mode.fps
        _print_progress(f"Playing {duration_s:.0f} s at {mode}, after a warm-up...")
        if calibration:
            run = runner.measure_appliance(work_directory, stimulus, devices, rig, calibration)
        else:
            run = runner.measure_daemon(work_directory, stimulus, rig, options.daemon_arguments)

    result = evaluate_run(run, rig.budgets, options.warnings)
    write_output(output_directory / "latency.json", result.format_json())
    write_output(output_directory / "frames.csv", format_frames_csv(run))
    if placement:
        markers = format_screen_markers(
            get_displayed_frames(run, placement), placement.source_bounds
        )
        write_output(output_directory / "markers.csv", markers)
    write_output(output_directory / "report.html", render_latency_report(result, run))
    return result


def _print_summary(result: LatencyResult, output_directory: Path) -> None:
    for table in build_latency_tables(result):
        print_table(table)
    subject = "The appliance" if result.rig_type == "devices" else "The daemon, in software,"
    outcome = "passed" if result.passed else "failed"
    print(f"{subject} {outcome}. See {output_directory / 'report.html'}.")


def run_command(
    rig_path: Annotated[
        Path | None, typer.Option("--rig", help="A TOML file of devices and budgets.")
    ] = None,
    loop_back: Annotated[
        bool, typer.Option("--loop-back", help="Calibrate the rig, with no appliance connected.")
    ] = False,
    video_path: Annotated[
        Path | None,
        typer.Option("--video", help="Play this video instead of the phantom; write markers.csv."),
    ] = None,
    truth_path: Annotated[
        Path | None, typer.Option("--truth", help="The video's labels, to time its markers.")
    ] = None,
    output_directory: Annotated[
        Path | None,
        typer.Option("--out", help="A new or empty directory. Default: latency, latency-2..."),
    ] = None,
    duration_s: Annotated[
        float | None,
        typer.Option(
            "--seconds", min=1, max=3600, help="The duration. Default: 30, or 10 for --loop-back."
        ),
    ] = None,
    size: Annotated[
        str | None, typer.Option(metavar="WxH", help="The frame size. Default: 1920x1080.")
    ] = None,
    fps: Annotated[int | None, typer.Option(help="Frames per second. Default: 60.")] = None,
    colour: Annotated[
        str | None,
        typer.Option("--colour", "--color", help="The marker colour. Default: detected."),
    ] = None,
    config_path: ConfigOption = None,
    assignments: SetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Measure an appliance's video, marker and tone delays from outside, against budgets.

    If no devices are named, it starts the daemon and measures that through shared memory.
    Writes report.html, latency.json and frames.csv.
    """
    require_linux()
    rig, mode = _load_rig(rig_path, size, fps, colour)
    if duration_s is not None and math.isnan(duration_s):
        raise InputError("--seconds must be a number, not nan")
    if rig.has_devices:
        reason = "applies only to the daemon in software; configure a real appliance with ctl"
        _reject_options({"--set": assignments, "--config": config_path}, reason)
    elif loop_back:
        raise InputError("--loop-back needs --rig with devices; in software it is automatic")
    if loop_back:
        reason = "cannot be combined with --loop-back"
        _reject_options({"--video": video_path, "--out": output_directory}, reason)
    if video_path and duration_s:
        raise InputError("--seconds cannot be combined with --video, which is played in full")
    if truth_path and not video_path:
        raise InputError("--truth needs --video")

    cv2.setNumThreads(1)
    if rig_path and loop_back:
        _run_loop_back(rig, rig_path, mode, duration_s or DEFAULT_LOOP_BACK_DURATION_S, as_json)
        return
    warnings: list[str] = []
    options = _MeasurementOptions(
        rig=rig,
        rig_path=rig_path,
        mode=mode,
        duration_s=duration_s or DEFAULT_DURATION_S,
        daemon_arguments=_build_daemon_arguments(config_path, assignments or ()),
        detection_settings=read_settings(config_path, assignments or ()).detection,
        video_path=video_path,
        truth=_read_truth(truth_path, warnings) if truth_path else None,
        output_directory=output_directory or find_unused_path(Path("latency")),
        warnings=warnings,
    )
    if options.output_directory.exists() and any(options.output_directory.iterdir()):
        raise InputError(f"{options.output_directory} is not empty; choose another with --out")
    result = _run_measurement(options)
    if as_json:
        print(result.format_json())
    else:
        _print_summary(result, options.output_directory)
    print_notes(result.warnings)
    raise typer.Exit(0 if result.passed else 1)
