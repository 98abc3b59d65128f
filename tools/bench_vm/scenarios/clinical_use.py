"""A clinical day, from setup to the verification of the export, and the foot pedal."""

import json
import subprocess
import sys
from pathlib import Path

from appliance.daemon.service.usb_monitor import DONE_NOTICE
from appliance.procedure.landmarks import AUTOMATIC_LANDMARKS
from appliance.records.events import LandmarkRecord
from tools.bench_vm import expected_texts
from tools.bench_vm.bench import (
    RECOVERY_TIMEOUT_S,
    STARTUP_TIMEOUT_S,
    VirtualBench,
    check_condition,
)
from tools.bench_vm.control_client import APPLIANCE_NAME, ROOM, run_ctl, run_setup
from tools.bench_vm.output_analysis import find_marker
from tools.bench_vm.scenarios.recovery import check_power_cut
from tools.bench_vm.usb_drive import create_usb_drive, export_to_usb_drive, get_exported_procedures

PEDAL_PATH = "/dev/input/by-id/usb-QEMU_QEMU_USB_Keyboard_pedal-event-kbd"
# A key press takes effect at once, but is journalled with the next half-second block of frames.
JOURNAL_TIMEOUT_S = 2
KEY_INTERVAL_S = 0.6  # longer than the pedal's debounce time


def _connect_pedal(bench: VirtualBench) -> None:
    bench.machine.run_qmp("device_add", driver="usb-kbd", id="pedal", serial="pedal")
    bench.run_shell(f"udevadm wait --timeout={STARTUP_TIMEOUT_S} {PEDAL_PATH}")


def _press_key(bench: VirtualBench, key: str, purpose: str) -> None:
    bench.run_shell(f"sleep {KEY_INTERVAL_S}")
    bench.begin_step(f"Press the key {key}, {purpose}")
    bench.machine.run_qmp("send-key", keys=[{"type": "qcode", "data": key}])


def _set_landmark(bench: VirtualBench, key: str, landmark: str) -> None:
    _press_key(bench, key, f"to set the landmark {landmark}")
    bench.expect_record("landmark", JOURNAL_TIMEOUT_S, landmark=landmark)


def _begin_procedure(bench: VirtualBench, number: int) -> None:
    bench.begin_step(f"Begin procedure {number}")
    bench.source.connect_cable()
    bench.expect_marker(RECOVERY_TIMEOUT_S)
    bench.expect_record("opened", RECOVERY_TIMEOUT_S + JOURNAL_TIMEOUT_S, procedure=number)
    _set_landmark(bench, "a", "caecum")
    bench.save_screenshot()


def _end_procedure(bench: VirtualBench, number: int) -> None:
    bench.begin_step("Disconnect the endoscope")  # first, or another procedure would open
    bench.source.disconnect_cable()
    bench.expect_record("state", 3, state="no signal")
    _set_landmark(bench, "kp_4", "end")
    bench.expect_record("closed", JOURNAL_TIMEOUT_S + 1, procedure=number)


def _verify_on_host(bundle: Path, fingerprint: str) -> None:
    command = [sys.executable, "-m", "appliance", "verify", "--json", "--fingerprint", fingerprint]
    report = json.loads(subprocess.run([*command, bundle], stdout=subprocess.PIPE).stdout)
    check_condition(report["ok"], f"it verifies with the appliance's key: {report['problems']}")
    identity = report["box"], report["room"]
    check_condition(identity == (APPLIANCE_NAME, ROOM), "it names the appliance and the room")
    check_condition(report["procedures"] == [1, 2], "the power cut did not split a procedure")
    check_condition(not report["with_pixels"], "it contains no pixels")


def _read_manual_landmarks(bench: VirtualBench) -> list[str]:
    records = (entry.record for entry in bench.read_journal() if entry.kind == "landmark")
    return [
        record.landmark
        for record in records
        if isinstance(record, LandmarkRecord) and record.landmark not in AUTOMATIC_LANDMARKS
    ]


def check_clinical_day(bench: VirtualBench) -> None:
    """Record two procedures and export them. `bench` must be newly installed."""
    bench.install_constant_model()
    bench.begin_step("Set up the appliance, connect the pedal, and configure both over serial")
    fingerprint = run_setup(bench)
    _connect_pedal(bench)
    create_usb_drive(bench, "blue")
    outcome = run_ctl(bench, f"set pedal.device={PEDAL_PATH} sound.volume=0.9")["outcome"]
    check_condition(outcome == expected_texts.SETTINGS_APPLIED, "the settings are applied")
    run_ctl(bench, "clock")
    run_ctl(bench, "stick --enrol /mnt/blue --label blue")

    _begin_procedure(bench, 1)
    _end_procedure(bench, 1)
    _begin_procedure(bench, 2)
    check_power_cut(bench)
    _connect_pedal(bench)  # the new QEMU process has no hot-plugged devices
    bench.expect_record("note", STARTUP_TIMEOUT_S * 2, topic="pedal", working=True)
    _end_procedure(bench, 2)

    (bundle,) = export_to_usb_drive(bench, "blue", DONE_NOTICE)
    check_condition(get_exported_procedures(bench) == {1, 2}, "both are recorded as exported")
    bench.begin_step("Verify the drive's bundle on the host")
    _verify_on_host(bundle, fingerprint)
    landmarks = _read_manual_landmarks(bench)
    check_condition(landmarks == ["caecum", "end"] * 2, "each procedure has its own landmarks")

    bench.begin_step("Remove the pedal, and begin the next procedure")
    run_ctl(bench, "reset pedal.device sound.volume")
    bench.machine.run_qmp("device_del", id="pedal")
    bench.run_shell(f"udevadm wait --removed --timeout={STARTUP_TIMEOUT_S} {PEDAL_PATH}")
    bench.source.connect_cable()
    bench.expect_marker(STARTUP_TIMEOUT_S)


def check_pedal(bench: VirtualBench) -> None:
    """Use a USB keyboard as the pedal of `bench`, through the kernel's HID and evdev drivers."""
    bench.ensure_steady_state()
    bench.begin_step("Connect a pedal that is not configured")
    run_setup(bench)
    _connect_pedal(bench)
    permissions = bench.run_shell(f"stat -L -c '%U %G %a' {PEDAL_PATH}")
    check_condition(permissions == "root input 660\n", "only root and the group input can read it")
    read_console = "sh -c 'exec </dev/tty1; stty -icanon; exec cat >/run/console-input'"
    bench.run_shell(f"systemd-run -q -G -u console-reader {read_console}")
    _press_key(bench, "b", "which the daemon must ignore")
    bench.wait_until(
        "the console receives it", lambda: bench.run_shell("cat /run/console-input") == "b", 2
    )
    bench.expect_marker(0)

    bench.begin_step("Configure the pedal")
    run_ctl(bench, f"set pedal.device={PEDAL_PATH}")
    bench.expect_record("note", STARTUP_TIMEOUT_S * 2, topic="pedal", text=PEDAL_PATH, working=True)
    _press_key(bench, "b", "to pause")
    bench.wait_until(
        "the marker is hidden", lambda: not find_marker(bench.machine.capture_screen()), 1
    )
    bench.expect_record("state", JOURNAL_TIMEOUT_S, state="paused")
    bench.save_screenshot()

    bench.begin_step("Disconnect the pedal")
    bench.machine.run_qmp("device_del", id="pedal")
    bench.expect_record(
        "note", 1 + JOURNAL_TIMEOUT_S, topic="pedal", text=expected_texts.PEDAL_DISCONNECTED
    )
    bench.save_screenshot()
    bench.begin_step("Reconnect the pedal")
    _connect_pedal(bench)
    timeout_s = RECOVERY_TIMEOUT_S + JOURNAL_TIMEOUT_S + 1
    bench.expect_record("note", timeout_s, topic="pedal", working=True)
    _press_key(bench, "b", "to resume")
    bench.expect_marker(1)
    console_input = bench.run_shell(
        "systemctl is-active -q console-reader; systemctl stop console-reader\n"
        "cat /run/console-input"
    )
    check_condition(console_input == "b", "the console received no further key")

    run_ctl(bench, "reset pedal.device")
    bench.machine.run_qmp("device_del", id="pedal")
