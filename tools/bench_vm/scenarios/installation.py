"""Installation, first start, diagnostics, reinstallation and removal."""

import json

from tools.bench_vm import expected_texts
from tools.bench_vm.bench import (
    RECOVERY_TIMEOUT_S,
    STARTUP_TIMEOUT_S,
    STATE_DIRECTORY,
    VirtualBench,
    check_condition,
)
from tools.bench_vm.image import GUEST_VENV, OMITTED_PACKAGE
from tools.bench_vm.output_analysis import find_marker
from tools.bench_vm.video_source import CAPTURE_DEVICE

INSTALL_COMMAND = "bash /mnt/kit/install.sh"
LIST_INSTALLED_FILES = (
    "find /etc /usr/local /opt -path /opt/endowatch/lib -prune -o -ipath '*endowatch*' -print"
)
EDID_HEADER = "00 ff ff ff ff ff ff 00"


def check_kit_installation(bench: VirtualBench) -> None:
    """Install from the kit on `bench`, and expect the daemon to start and report no signal."""
    bench.begin_step("Install from the kit, with the video cable disconnected")
    check_condition(bench.run_shell("ls /sys/class/net") == "lo\n", "there is no network interface")
    bench.run_shell(f"dpkg --status {OMITTED_PACKAGE}", expected_status=1)
    bench.run_shell(INSTALL_COMMAND)
    package_status = bench.run_shell(f"dpkg --status {OMITTED_PACKAGE}")
    check_condition(package_status, "the missing package is installed")
    bench.begin_step("Wait for the service to start")
    bench.expect_fault_screen(STARTUP_TIMEOUT_S)
    bench.expect_record("note", STARTUP_TIMEOUT_S, topic="source", text=expected_texts.NO_SIGNAL)


def check_installer(bench: VirtualBench) -> None:
    """Try an incomplete kit on `bench`, then install and check the system's configuration."""
    bench.begin_step("Run the installer of an incomplete kit")
    initial_files = bench.run_shell(LIST_INSTALLED_FILES)
    output = bench.run_shell(
        "mkdir /tmp/incomplete\n"
        "find /mnt/kit -maxdepth 1 -type f -exec cp -t /tmp/incomplete {} +\n"
        "bash /tmp/incomplete/install.sh",
        expected_status=1,
    )
    check_condition(expected_texts.CORRUPT_KIT in output, "the installer rejects the kit")
    check_condition(bench.run_shell(LIST_INSTALLED_FILES) == initial_files, "no file is installed")

    bench.run_shell(f"v4l2-ctl -d {CAPTURE_DEVICE} --clear-edid")
    check_kit_installation(bench)
    edid = bench.run_shell(f"v4l2-ctl -d {CAPTURE_DEVICE} --get-edid")
    check_condition(EDID_HEADER in edid, "the capture card has an EDID")
    properties = bench.run_shell("udevadm info /dev/ttyGS0")
    check_condition("ID_MM_DEVICE_IGNORE=1" in properties, "the udev rules are applied")
    warnings = bench.run_shell("systemd-analyze verify endowatch.service")
    check_condition(not warnings, "the unit verifies")
    security_report = bench.run_shell("systemd-analyze security --threshold=29 endowatch")
    check_condition(security_report, "the unit's exposure is below 3")


def check_first_start(bench: VirtualBench) -> None:
    """Expect `bench` to mark a polyp with no settings. Only this scenario uses a shipped model."""
    bench.begin_step("Connect the video cable")
    bench.source.connect_cable()
    bench.wait_until("the video is visible", bench.is_source_visible, RECOVERY_TIMEOUT_S)
    bench.expect_tone("ready", STARTUP_TIMEOUT_S)
    check_condition(not find_marker(bench.machine.capture_screen()), "plain mucosa has no marker")

    bench.begin_step("Show a polyp")
    bench.source.show_scene("polyp")

    def is_polyp_marked() -> bool:
        marker = find_marker(bench.machine.capture_screen())
        return marker is not None and max(map(marker.compute_iou, bench.source.lesion_boxes)) > 0.2

    bench.wait_until("a marker overlaps the polyp", is_polyp_marked, 1)
    bench.save_screenshot()
    bench.expect_tone("polyp", 1.5)
    bench.expect_record("tone", 2, tone="polyp")
    bench.source.show_scene("mucosa")


def check_doctor(bench: VirtualBench) -> None:
    """Run `endowatch doctor` on `bench`, and expect it to list the devices that are in use."""
    bench.ensure_steady_state()
    bench.begin_step("Run doctor while the daemon is running")
    findings = json.loads(bench.run_shell("endowatch doctor --json 2>/dev/null"))["findings"]
    texts = {finding["topic"]: finding["text"] for finding in findings}
    check_condition(
        texts["capture device"] == f"v4l2:{CAPTURE_DEVICE}", "it lists the capture card"
    )
    check_condition(texts["monitor"] == "kms:Virtual-1", "it lists the monitor")
    check_condition("Loopback" in texts["speaker"], "it lists the speaker")
    bench.begin_step("Check the daemon after doctor has exited")
    bench.expect_marker(1)


def check_reinstall_and_uninstall(bench: VirtualBench) -> None:
    """Expect both installation and removal on `bench` to be idempotent."""
    bench.ensure_steady_state()
    bench.begin_step("Run the installer again")
    snapshot_script = (
        f"{LIST_INSTALLED_FILES} | sort; cat {STATE_DIRECTORY}/settings.toml /etc/passwd /etc/group"
    )
    snapshot = bench.run_shell(snapshot_script)
    bench.run_shell(f"systemctl stop endowatch; {INSTALL_COMMAND}")
    is_unchanged = bench.run_shell(snapshot_script) == snapshot
    check_condition(is_unchanged, "files, users and settings are unchanged")
    bench.begin_step("Wait for the service to start")
    bench.expect_marker(STARTUP_TIMEOUT_S)

    bench.begin_step("Uninstall twice")
    bench.run_shell(f"{INSTALL_COMMAND} --uninstall; {INSTALL_COMMAND} --uninstall")
    remaining_files = bench.run_shell(f"{LIST_INSTALLED_FILES}; test ! -e {GUEST_VENV}")
    check_condition(not remaining_files, "all program files are removed")
    check_condition(bench.read_journal(), "the journal is kept")
    bench.wait_until(
        "the login prompt is restored",
        lambda: bench.run_shell("systemctl is-active getty@tty1 || true") == "active\n",
        STARTUP_TIMEOUT_S,
    )
