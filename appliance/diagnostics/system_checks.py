"""Checks of the appliance's settings, detector, clock, disk and systemd service."""

import os
import shutil
import statistics
import subprocess
import time
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

import numpy as np

from appliance.cleansing.profile import load_profile
from appliance.common.errors import InputError
from appliance.detection.cascade import Cascade
from appliance.detection.detector import Detector
from appliance.detection.timing import measure_analysis_ms
from appliance.devices import kernel
from appliance.diagnostics.device_checks import check_device, check_gstreamer, check_pedal
from appliance.diagnostics.finding import Finding, Severity
from appliance.journal.pruning import LOW_SPACE_BYTES
from appliance.pipeline.system_state import MIN_ANALYSED_FRACTION
from appliance.settings.parsing import read_settings
from appliance.settings.recovery_state import load_recovery_state
from appliance.settings.schema import DetectionSettings, Settings
from appliance.video.frame import Frame

FRAME_INTERVAL_MS = 1000 / 60
MIN_TIMED_RUNS, MAX_TIMED_RUNS, MAX_TIMING_S = 3, 30, 0.3
EARLIEST_VALID_TIME = datetime(2025, 1, 1)  # in case the clock was already wrong at installation
UNIT_PROPERTIES = "LoadState,ActiveState,UnitFileState,NRestarts"


def run_diagnostics(
    state_directory: Path, config_file: Path | None, assignments: list[str]
) -> Iterator[Finding]:
    """Yield the findings of all checks.

    Args:
        state_directory: The daemon's state directory.
        config_file: The settings file, or None for the one in `state_directory`.
        assignments: KEY=VALUE overrides. An invalid one raises `InputError`, because it is an
            error on the command line and not in the appliance.
    """
    settings, settings_finding = _load_settings(state_directory, config_file, assignments)
    yield settings_finding
    yield check_gstreamer()
    last_used = load_recovery_state(state_directory).devices
    yield from check_device("source", settings.video.source, last_used.get("source", ""))
    yield from check_device("sink", settings.video.sink, last_used.get("sink", ""))
    yield from check_device("speaker", settings.sound.device, last_used.get("speaker", ""))
    yield from check_pedal(settings.pedal.device)
    yield check_detector(settings.detection)
    yield from check_cleansing_profile(settings.cleansing.profile)
    yield check_clock(datetime.now())
    yield check_disk(state_directory, settings)
    yield from check_service()


def check_detector(settings: DetectionSettings) -> Finding:
    """Return whether the model that the daemon would use with `settings` loads, and its speed."""
    try:
        cascade = Cascade(settings.model, settings.runtime)
    except (InputError, OSError) as error:
        remedy = "Set detection.model and detection.runtime to auto, or run the installer again."
        return Finding("detector", "problem", str(error), remedy)
    detector, runtime = cascade.detector, cascade.detector.runtime
    verification = "known-answer test passed" if detector.card.known_answer else "a stock YOLOv5"
    description = f"{detector.model_path.name} on {runtime.name} {runtime.version}, {verification}"
    if verifier := cascade.verifier:
        verifier_ms = measure_analysis_ms(verifier)
        description += f" (verified by {verifier.model_path.name} in {verifier_ms:.0f} ms)"
    return evaluate_detector_speed(description, _measure_median_frame_ms(detector))


def evaluate_detector_speed(description: str, frame_ms: float) -> Finding:
    """Return the finding for the detector `description`, which needs `frame_ms` per frame."""
    text = f"{description}, {frame_ms:.1f} ms per 1080p frame"
    if frame_ms <= FRAME_INTERVAL_MS:
        return Finding("detector", "ok", text)
    analysed_fraction = FRAME_INTERVAL_MS / frame_ms
    return Finding(
        "detector",
        "warning" if analysed_fraction >= MIN_ANALYSED_FRACTION else "problem",
        f"{text}: {analysed_fraction:.0%} of frames at 60 fps",
        "Stop other programs, check the fan, and choose the highest power mode.",
    )


def check_cleansing_profile(name: str) -> Iterator[Finding]:
    """Yield whether the cleansing profile `name` loads, unless it is "none"."""
    if name == "none":
        return
    try:
        yield Finding("cleansing", "ok", f"profile {load_profile(name).name}")
    except (InputError, OSError) as error:
        yield Finding("cleansing", "warning", str(error), "Set cleansing.profile to colonoscope.")


def check_clock(now: datetime) -> Finding:
    """Return whether the local time `now` is plausible, and a real-time clock is present."""
    text = f"{now:%Y-%m-%d %H:%M:%S} {time.strftime('%Z')}"
    remedy = "sudo timedatectl set-ntp off; sudo timedatectl set-time 'YYYY-MM-DD HH:MM'"
    installation_time = datetime.fromtimestamp(Path(__file__).stat().st_mtime)
    if now < max(EARLIEST_VALID_TIME, installation_time):
        return Finding("clock", "problem", f"{text} is before Endowatch was installed", remedy)
    if not any(kernel.SYS.glob("class/rtc/rtc*")):
        remedy = f"Install a real-time clock with a battery, or after each start: {remedy}"
        return Finding("clock", "warning", f"{text}, and a power cut would reset it", remedy)
    return Finding("clock", "ok", text)


def check_disk(state_directory: Path, settings: Settings) -> Finding:
    """Return whether `state_directory` is writable, with more space than `settings` reserve."""
    candidates = (state_directory, *state_directory.parents)
    directory = next(path for path in candidates if os.access(path, os.F_OK))
    if not os.access(directory, os.W_OK):
        remedy = "Run this with sudo. If the error remains, the disk has failed: see `dmesg`."
        return Finding("disk", "problem", f"{directory} is not writable", remedy)
    free_bytes = shutil.disk_usage(directory).free
    reserve_bytes = settings.storage.reserve_mb << 20
    text = f"{free_bytes / 1e9:.1f} GB free in {directory}"
    if free_bytes < reserve_bytes + LOW_SPACE_BYTES:
        severity: Severity = "warning" if free_bytes >= reserve_bytes else "problem"
        remedy = "Export the journal, then free some space or lower storage.reserve_mb."
        return Finding("disk", severity, f"only {text}", remedy)
    return Finding("disk", "ok", text)


def check_service() -> Iterator[Finding]:
    """Yield whether the systemd service is running, and whether a desktop is using the monitor."""
    unit = _read_unit_properties("endowatch")
    if not unit or unit.get("LoadState") == "not-found":
        yield Finding("service", "warning", "not installed", "sudo systemd/install.sh")
        return
    log_hint = "`journalctl -u endowatch` shows why it stopped."
    if unit.get("ActiveState") != "active" or unit.get("UnitFileState") != "enabled":
        text = f"{unit.get('ActiveState')} and {unit.get('UnitFileState')}"
        remedy = f"sudo systemctl enable --now endowatch; {log_hint}"
        yield Finding("service", "problem", text, remedy)
    elif unit["NRestarts"] != "0":
        text = f"running; restarts since it was started: {unit['NRestarts']}"
        yield Finding("service", "warning", text, log_hint)
    else:
        yield Finding("service", "ok", "running")
    if _read_unit_properties("display-manager").get("ActiveState") == "active":
        remedy = "sudo systemctl set-default multi-user.target, then reboot."
        yield Finding("service", "problem", "a desktop is using the monitor", remedy)


def _load_settings(
    state_directory: Path, config_file: Path | None, assignments: list[str]
) -> tuple[Settings, Finding]:
    """Return the settings and their finding. The defaults replace a file that cannot be used."""
    defaults = read_settings(None, assignments)
    path = config_file or state_directory / "settings.toml"
    try:
        if config_file is None and not path.exists():
            return defaults, Finding("settings", "ok", "the defaults")
        return read_settings(path, assignments), Finding("settings", "ok", str(path))
    except PermissionError:
        text, remedy = f"{path} cannot be read", "Run this with sudo."
    except InputError as error:
        text, remedy = str(error), "Correct that line, or delete the file."
    return defaults, Finding("settings", "problem", text, remedy)


def _measure_median_frame_ms(detector: Detector) -> float:
    frame = Frame("YUYV", (np.full((1080, 960, 4), 128, np.uint8),))
    times_s: list[float] = []
    while len(times_s) < MIN_TIMED_RUNS or (
        len(times_s) < MAX_TIMED_RUNS and sum(times_s) < MAX_TIMING_S
    ):
        start_s = time.perf_counter()
        detector.detect_lesions(frame, frame.bounds)
        times_s.append(time.perf_counter() - start_s)
    return statistics.median(times_s) * 1000


def _read_unit_properties(unit_name: str) -> dict[str, str]:
    """Return the `UNIT_PROPERTIES` of `unit_name`, or none if systemd is not running."""
    if not shutil.which("systemctl"):
        return {}
    command = ["systemctl", "show", f"--property={UNIT_PROPERTIES}", unit_name]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    return dict(line.split("=", 1) for line in result.stdout.splitlines())
