"""Control and export over the serial gadget, a USB serial adapter and USB drives."""

from contextlib import closing

from appliance.audit.verification import verify_bundle
from appliance.control.client import ControlClient
from appliance.daemon.service.usb_monitor import DONE_NOTICE, NOT_ENROLLED_NOTICE
from tools.bench_vm import expected_texts
from tools.bench_vm.bench import STARTUP_TIMEOUT_S, STATE_DIRECTORY, VirtualBench, check_condition
from tools.bench_vm.control_client import CTL_COMMAND, PASSPHRASE, run_ctl, run_setup
from tools.bench_vm.usb_drive import (
    EXPORT_TIMEOUT_S,
    create_usb_drive,
    export_to_usb_drive,
    get_exported_procedures,
)

# Deauthorizing the device on the USB host side simulates a disconnected cable. After a write to the
# virtual controller's own `soft_connect`, the device can no longer enumerate.
AUTHORIZED_PATH = "$(echo /sys/devices/platform/dummy_hcd.0/usb*/*-1/authorized)"
ADAPTER_TIMEOUT_S = 300  # in the host's time


def _begin_maintenance(bench: VirtualBench) -> str:
    """End the procedure and stop the video, to free the guest's CPU. Return the fingerprint."""
    bench.ensure_steady_state()
    bench.source.disconnect_cable()
    fingerprint = run_setup(bench)
    bench.begin_step("End the procedure over the gadget port")
    status = run_ctl(bench, "procedure end")
    check_condition(not status["in_procedure"], "ctl finds the port automatically")
    return fingerprint


def _end_maintenance(bench: VirtualBench) -> None:
    bench.begin_step("Reconnect the video cable")
    bench.source.connect_cable()
    bench.expect_marker(STARTUP_TIMEOUT_S)
    bench.record_fault_end()


def check_serial_control(bench: VirtualBench) -> None:
    """Control `bench` over its gadget port, and then over a USB serial adapter."""
    fingerprint = _begin_maintenance(bench)
    functions = bench.run_shell("ls /sys/kernel/config/usb_gadget/*/functions; ls /sys/class/net")
    check_condition(functions.split() == ["acm.0", "lo"], "the gadget is serial, with no network")

    bench.begin_step("Change a setting, and request a test tone and the test pattern")
    outcome = run_ctl(bench, "set sound.volume=0.8")["outcome"]
    check_condition(outcome == expected_texts.SETTINGS_APPLIED, "the setting is applied")
    saved_settings = bench.run_shell(f"cat {STATE_DIRECTORY}/settings.toml")
    check_condition("volume = 0.8" in saved_settings, "the setting is saved")
    bench.expect_record("changed", STARTUP_TIMEOUT_S, origin="/dev/ttyGS0")
    run_ctl(bench, "test-sound ready")
    bench.expect_tone("ready", 2 * STARTUP_TIMEOUT_S)
    idle_brightness = bench.machine.capture_screen().mean()
    run_ctl(bench, "test-picture --seconds 5")
    bench.wait_until(
        "the test pattern is visible",
        lambda: bench.machine.capture_screen().mean() > idle_brightness + 40,
        3 * STARTUP_TIMEOUT_S,
    )
    bench.save_screenshot()

    _check_export_resumption(bench, fingerprint)
    _check_serial_adapter(bench, fingerprint)
    _end_maintenance(bench)


def _check_export_resumption(bench: VirtualBench, fingerprint: str) -> None:
    bench.begin_step("Disconnect the USB cable during an export")
    output = bench.run_shell(
        f"rm -f /mnt/serial.zip*; {CTL_COMMAND} export --full --out /mnt/serial.zip &\n"
        "until find /mnt -maxdepth 1 -name '*.part' -size +0 | grep -q . || ! kill -0 $!\n"
        "do sleep .02; done\n"
        f"echo 0 >{AUTHORIZED_PATH}; sleep 1; echo 1 >{AUTHORIZED_PATH}; wait $!"
    )
    has_resumed = expected_texts.EXPORT_RESUMED in output and fingerprint in output
    check_condition(has_resumed, "the export resumes")
    result = verify_bundle(bench.machine.shared_directory / "serial.zip")
    check_condition(result.verified_procedures, "the bundle verifies")
    bench.expect_record("exported", EXPORT_TIMEOUT_S)


def _check_serial_adapter(bench: VirtualBench, fingerprint: str) -> None:
    bench.begin_step("Connect a USB serial adapter between the guest and the host")
    chardev = bench.machine.run_qmp("chardev-add", id="serial", backend={"type": "pty", "data": {}})
    adapter = {"driver": "usb-serial", "id": "adapter", "chardev": "serial", "always-plugged": True}
    bench.machine.run_qmp("device_add", **adapter)
    client = ControlClient(chardev["pty"], lambda: PASSPHRASE, response_timeout_s=ADAPTER_TIMEOUT_S)
    with closing(client):
        status = client.send_unsigned_request("status", ADAPTER_TIMEOUT_S)
        check_condition(status["fingerprint"] == fingerprint, "the appliance responds")
        client.send_request("reset", ADAPTER_TIMEOUT_S, keys=["volume"])
        bench.expect_record("changed", STARTUP_TIMEOUT_S, origin="/dev/ttyUSB0")
        bench.begin_step("Restart the daemon over the adapter")
        client.send_request("restart", ADAPTER_TIMEOUT_S)
    bench.machine.run_qmp("device_del", id="adapter")
    bench.expect_record("started", STARTUP_TIMEOUT_S)


def check_usb_export(bench: VirtualBench) -> None:
    """Expect `bench` to export each procedure once, and only to an enrolled drive."""
    _begin_maintenance(bench)
    for name in ("enrolled", "unknown"):
        create_usb_drive(bench, name)
    run_ctl(bench, "stick --enrol /mnt/enrolled")

    files = export_to_usb_drive(bench, "unknown", NOT_ENROLLED_NOTICE)
    check_condition(not files, "the unknown drive receives no file")
    (bundle,) = export_to_usb_drive(bench, "enrolled", DONE_NOTICE)
    procedures = set(verify_bundle(bundle).verified_procedures)
    check_condition(procedures, "the enrolled drive has a bundle with verified procedures")
    check_condition(get_exported_procedures(bench) >= procedures, "they are recorded as exported")
    _, second_bundle = export_to_usb_drive(bench, "enrolled", DONE_NOTICE)
    result = verify_bundle(second_bundle)
    check_condition(
        not result.failures and not result.verified_procedures, "no procedure is exported twice"
    )
    _end_maintenance(bench)
