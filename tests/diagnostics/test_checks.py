import errno
import os
import shutil
from datetime import datetime

import pytest

from appliance.diagnostics.device_checks import check_device
from appliance.diagnostics.system_checks import (
    check_clock,
    check_disk,
    check_service,
    evaluate_detector_speed,
)
from appliance.settings.schema import Settings

HD, P720 = (1920, 1080), (1280, 720)


@pytest.mark.usefixtures("gstreamer")
def test_grabber_finding_lists_its_modes_and_conversion(fake_kernel):
    fake_kernel.add_capture_device(0, {b"YUYV": {HD: [5]}, b"MJPG": {HD: [29.97]}})
    (finding,) = check_device("source", "auto", "")
    assert finding.severity == "ok"
    assert finding.details[1:3] == (
        "  modes, best first: 1920x1080p29.97 MJPEG, 1920x1080p5 YUY2",
        "  conversion: MJPEG is decoded in software",
    )


@pytest.mark.usefixtures("gstreamer")
def test_auto_checks_the_last_used_device(fake_kernel):
    fake_kernel.add_capture_device(0, {b"YUYV": {HD: [60]}})
    fake_kernel.add_capture_device(1, {b"UYVY": {}}, signal=errno.ENOLINK)
    (finding,) = check_device("source", "auto", f"v4l2:{fake_kernel.root}/dev/video1")
    assert finding.severity == "problem"
    assert finding.text.endswith("video1: no HDMI signal")


@pytest.mark.usefixtures("gstreamer")
def test_slow_grabber_and_slow_monitor_give_warnings(fake_kernel):
    fake_kernel.add_capture_device(0, {b"YUYV": {P720: [10]}})
    fake_kernel.add_graphics_card("i915", ("HDMI-A", [(*HD, 30)]))
    (source,), (sink,) = check_device("source", "auto", ""), check_device("sink", "auto", "")
    assert source.severity == sink.severity == "warning"
    assert "USB 3" in source.remedy
    assert "50 Hz" in sink.remedy


def test_clock_severity_depends_on_the_date_and_a_real_time_clock(fake_kernel):
    assert check_clock(datetime(1970, 1, 1, 0, 3)).severity == "problem"
    assert check_clock(datetime.now()).severity == "warning"
    fake_kernel.write_file("sys/class/rtc/rtc0/name")
    assert check_clock(datetime.now()).severity == "ok"


@pytest.mark.parametrize(("frame_ms", "severity"), [(5, "ok"), (30, "warning"), (100, "problem")])
def test_detector_severity_depends_on_its_speed_at_60_fps(frame_ms, severity):
    assert evaluate_detector_speed("openvino", frame_ms).severity == severity


@pytest.mark.parametrize(
    ("free_bytes", "severity"), [(1e10, "ok"), (1e9, "warning"), (1e8, "problem")]
)
def test_disk_severity_depends_on_the_reserve(tmp_path, monkeypatch, free_bytes, severity):
    usage = shutil.disk_usage(tmp_path)._replace(free=int(free_bytes))
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    assert check_disk(tmp_path / "not/yet/made", Settings()).severity == severity


@pytest.mark.parametrize(
    ("unit_state", "desktop_state", "expected"),
    [
        ("loaded active enabled 0", "inactive", ["ok"]),
        ("loaded active enabled 2", "inactive", ["warning"]),
        ("loaded active disabled 0", "inactive", ["problem"]),
        ("loaded activating enabled 9", "inactive", ["problem"]),
        ("loaded active enabled 0", "active", ["ok", "problem"]),
        ("not-found inactive none 0", "active", ["warning"]),
    ],
)
def test_service_severity_depends_on_its_state_and_a_running_desktop(
    fake_kernel, monkeypatch, unit_state, desktop_state, expected
):
    output_format = "LoadState=%s\\nActiveState=%s\\nUnitFileState=%s\\nNRestarts=%s\\n"
    print_unit = f'printf "{output_format}" {unit_state}'
    script = f'[ "$3" = endowatch ] && {print_unit} || echo ActiveState={desktop_state}'
    fake_kernel.write_file("bin/systemctl", f"#!/bin/sh\n{script}").chmod(0o755)
    monkeypatch.setenv("PATH", f"{fake_kernel.root}/bin", prepend=os.pathsep)
    assert [finding.severity for finding in check_service()] == expected
