"""The interface for scenarios: start a step, then check the screen, the audio and the journal."""

import shutil
import time
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np

from appliance.alerts.tones import SAMPLE_RATE
from appliance.journal.chain import JournalEntry, read_entries
from appliance.journal.store import BOOT_ID_PATH
from appliance.pipeline.system_state import FAULT_RECOVERY_US
from appliance.records.enums import Tone
from appliance.video.frame import Pixels
from tools.bench_vm.constant_model import write_constant_model
from tools.bench_vm.machine import BenchError, VirtualMachine
from tools.bench_vm.output_analysis import detect_tones, find_marker, has_fault_strip, matches_image
from tools.bench_vm.video_source import VirtualVideoSource

STATE_DIRECTORY = "/var/lib/endowatch"
RECOVERY_TIMEOUT_S = 2  # the documented limit, from when a fault's cause is removed
STARTUP_TIMEOUT_S = 15  # longer than the documented limit, because the guest is slow
CONSTANT_MODEL_SETTINGS = (
    f'[detection]\nmodel = "{STATE_DIRECTORY}/constant.onnx"\nruntime = "onnxruntime"\n'
)
RECORD_AUDIO_COMMAND = (
    f"arecord -q -D plughw:Loopback,1 -t raw -f S16_LE -r {SAMPLE_RATE} -F 50000 -B 2000000"
)
BYTES_PER_SAMPLE = 2


def check_condition(condition: object, description: str) -> None:
    """Log `description` if `condition` is true, and otherwise raise `BenchError`."""
    if not condition:
        raise BenchError(f"check failed: {description}")
    print(f"    ok  {description}")


class VirtualBench:
    """The appliance on `machine`, with its video source and an audio recorder.

    Every `timeout_s` is in the guest's time, and counts from the last call of `begin_step`.
    """

    def __init__(self, machine: VirtualMachine) -> None:
        self.machine, self.source = machine, VirtualVideoSource(machine)
        self.run_shell = machine.run_shell
        self.step_start_s = 0.0
        self._audio_path = machine.shared_directory / "audio.raw"
        self._audio_path.touch()
        self._step_audio_offset = 0
        self._model_path = machine.shared_directory / "constant.onnx"
        self._boot_id = ""
        self._fault_end_s = 0.0
        self._screenshot_count = 0

    def boot_machine(self, rtc_time_s: float | None = None) -> None:
        """Boot with the hardware clock at `rtc_time_s` and the video cable disconnected."""
        self.machine.power_on(rtc_time_s)
        self._boot_id = self.run_shell(f"cat {BOOT_ID_PATH}").replace("-", "")
        self._fault_end_s = 0
        self.start_audio_recorder()
        self.source.disconnect_cable()
        self.source.start()

    def start_audio_recorder(self) -> None:
        """Record the speaker's output, in the transient unit `audio-recorder`."""
        output = "StandardOutput=append:/mnt/audio.raw"
        self.run_shell(f"systemd-run -q -G -u audio-recorder -p {output} {RECORD_AUDIO_COMMAND}")

    def install_constant_model(self) -> None:
        """Restart the daemon with the constant model."""
        write_constant_model(self._model_path)
        self._model_path.with_name("settings.toml").write_text(CONSTANT_MODEL_SETTINGS)
        self.begin_step("Restart the daemon with the constant model")
        self.run_shell(
            "systemctl stop endowatch\n"
            f"install -o endowatch /mnt/constant.* /mnt/settings.toml {STATE_DIRECTORY}\n"
            "systemctl start endowatch"
        )

    def ensure_steady_state(self) -> None:
        """Wait until the constant model's marker is shown and a new fault would play its tone."""
        if not self._model_path.exists():
            self.install_constant_model()
            self.source.connect_cable()
            self.expect_marker(STARTUP_TIMEOUT_S)
        while self.machine.get_uptime_s() < self._fault_end_s + FAULT_RECOVERY_US / 1e6:
            time.sleep(1)

    def record_fault_end(self) -> None:
        """Store the time at which a fault ended, for `ensure_steady_state`."""
        self._fault_end_s = self.machine.get_uptime_s()

    def begin_step(self, description: str) -> None:
        """Log `description`. Later checks ignore the tones and records from before this call."""
        print(f"  {description}")
        self.step_start_s = self.machine.get_uptime_s()
        self._step_audio_offset = self._audio_path.stat().st_size

    def wait_until(
        self, description: str, condition: Callable[[], object], timeout_s: float
    ) -> None:
        """Poll `condition`, and log `description` when it is true.

        Raise `BenchError` only if an evaluation that began after `timeout_s` is false.
        """
        while True:
            timed_out = self._get_elapsed_s() > timeout_s
            if condition():
                print(f"    ok  {description} (by {self._get_elapsed_s():.1f} s)")
                return
            if timed_out:
                raise BenchError(f"check failed after timeout_s={timeout_s}: {description}")
            time.sleep(0.3)

    def is_source_visible(self) -> bool:
        """Return whether the monitor shows the source's video."""
        return self._matches_source(self.machine.capture_screen())

    def expect_marker(self, timeout_s: float) -> None:
        """Wait up to `timeout_s` for the source's video, with a marker and no fault."""

        def is_marker_visible() -> bool:
            screen = self.machine.capture_screen()
            if find_marker(screen) is None or has_fault_strip(screen):
                return False
            return self._matches_source(screen)

        self.wait_until("the screen shows the video and a marker", is_marker_visible, timeout_s)
        self.save_screenshot()

    def expect_fault_screen(self, timeout_s: float) -> None:
        """Wait up to `timeout_s` for a red status strip, with no stale video or marker."""

        def is_fault_visible() -> bool:
            screen = self.machine.capture_screen()
            is_stale = find_marker(screen) or self._matches_source(screen)
            return has_fault_strip(screen) and not is_stale

        self.wait_until("the status strip is red, with no stale video", is_fault_visible, timeout_s)
        self.save_screenshot()

    def expect_tone(self, tone: Tone, timeout_s: float) -> None:
        """Wait up to `timeout_s` for `tone` in the recorded audio."""

        def is_tone_recorded() -> bool:
            samples = np.fromfile(self._audio_path, np.int16, offset=self._step_audio_offset)
            return tone in detect_tones(samples)

        self.wait_until(f"the {tone} tone plays", is_tone_recorded, timeout_s)

    def expect_record(self, kind: str, timeout_s: float, **fields: object) -> None:
        """Wait up to `timeout_s` for a journal record of `kind` with the attributes `fields`."""

        def is_record_stored() -> bool:
            return any(
                fields.items() <= vars(entry.record).items()
                for entry in self.read_journal()
                if entry.kind == kind and self._is_in_current_step(entry)
            )

        self.wait_until(f"the journal has a record {kind} {fields}", is_record_stored, timeout_s)

    def get_audio_duration_s(self) -> float:
        """Return the duration of this step's audio. Unlike the uptime, it survives a power cut."""
        byte_count = self._audio_path.stat().st_size - self._step_audio_offset
        return byte_count / BYTES_PER_SAMPLE / SAMPLE_RATE

    def read_journal(self) -> list[JournalEntry]:
        """Return the entries of all journal files, after verifying their hash chains."""
        copy_directory = self.machine.shared_directory / "journal"
        shutil.rmtree(copy_directory, ignore_errors=True)
        self.run_shell(f"cp -r {STATE_DIRECTORY}/journal /mnt || true")
        paths = sorted(copy_directory.glob("*.sqlite"))
        return [entry for path in paths for entry in read_entries(path)]

    def save_screenshot(self) -> Path:
        """Save the monitor's contents in the machine's work directory, and return the path."""
        self._screenshot_count += 1
        path = self.machine.work_directory / f"screen-{self._screenshot_count:02}.png"
        cv2.imwrite(str(path), self.machine.capture_screen()[..., ::-1])
        return path

    def _get_elapsed_s(self) -> float:
        return self.machine.get_uptime_s() - self.step_start_s

    def _matches_source(self, screen: Pixels) -> bool:
        return any(matches_image(screen, image) for image in self.source.images)

    def _is_in_current_step(self, entry: JournalEntry) -> bool:
        is_current_boot = self._boot_id.startswith(entry.boot)
        return is_current_boot and entry.monotonic_us >= self.step_start_s * 1e6
