"""The pedal, with a named pipe in place of the kernel's event device."""

import os
import time

from appliance.alerts.tones import ToneMixer
from appliance.common.concurrency import stop_resources
from appliance.daemon.video.dependencies import VideoDependencies
from appliance.daemon.video.device_ports import DevicePorts
from appliance.daemon.video.file_video import NullDevice
from appliance.daemon.video.pedal import PedalReader
from appliance.diagnostics.device_checks import check_pedal
from appliance.records.events import NoteRecord
from appliance.settings.parsing import read_settings
from appliance.settings.schema import PedalSettings
from tests.support.daemon_interaction import press_key, wait_for_status


def wait_until(condition):
    """Poll `condition` until it is true, and fail after 20 s."""
    deadline_s = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline_s
        time.sleep(0.02)


def test_condition_reports_a_missing_pedal_and_its_removal_from_the_settings(tmp_path):
    pedal = PedalReader(PedalSettings())
    assert pedal.condition == ("pedal", "", True)
    pedal.apply_settings(PedalSettings(device=str(tmp_path / "absent")))
    wait_until(lambda: pedal.condition == ("pedal", "not plugged in", False))
    pedal.apply_settings(PedalSettings())
    assert pedal.condition == ("pedal", "none", True)


def test_presses_are_debounced_and_the_pedal_is_reopened_after_unplugging(pedal_pipe):
    assignments = ["video.source=phantom", "video.sink=none", "sound.device=none"]
    settings = read_settings(None, [*assignments, f"pedal.device={pedal_pipe}"])
    dependencies = VideoDependencies(open_source=lambda *_: NullDevice())
    devices = DevicePorts(settings, {}, ToneMixer(), dependencies)
    pedal = devices.pedal
    wait_until(lambda: pedal.supervisor.resource)
    for now_us, key_name, expected in [
        (0, "A", [(0, "A", "segment")]),
        (100_000, "A", []),
        (200_000, "Z", [(200_000, "Z", None)]),
        (300_000, "NUMLOCK", []),
        (900_000, "A", [(900_000, "A", "segment")]),
    ]:
        press_key(pedal_pipe, key_name)
        assert pedal.read_presses(now_us) == expected
    pedal_pipe.unlink()
    wait_until(lambda: devices.get_notices() == ("Pedal: not plugged in",))
    os.mkfifo(pedal_pipe)
    wait_until(lambda: pedal.supervisor.resource)
    press_key(pedal_pipe, "B")
    assert (pedal.read_presses(0), devices.get_notices()) == ([(0, "B", "pause")], ())
    stop_resources(*devices.supervisors)


def test_doctor_distinguishes_a_pedal_from_a_regular_and_a_missing_file(pedal_pipe, tmp_path):
    (tmp_path / "file").touch()
    paths = (pedal_pipe, tmp_path / "file", tmp_path / "absent")
    (pedal,), (regular,), (missing,) = (check_pedal(str(path)) for path in paths)
    assert (pedal.severity, regular.severity, missing.severity) == ("ok", "warning", "warning")
    assert regular.text.endswith("not an input device")
    assert missing.text.endswith("not plugged in")


def test_pedal_landmarks_and_grades_survive_a_restart(start_daemon, pedal_pipe):
    def has_grade_from_caecum():
        return any(
            record.from_caecum and record.clean for record in daemon.read_records("cleansing")
        )

    daemon = start_daemon(pedal__device=pedal_pipe)
    pedal_note = NoteRecord("pedal", str(pedal_pipe), True)
    daemon.wait_until(lambda: pedal_note in daemon.read_records("note", appliance_journal=True))
    daemon.wait_for_log("procedure: open")
    press_key(pedal_pipe, "KP2")
    press_key(pedal_pipe, "KP3")
    daemon.wait_until(has_grade_from_caecum)
    before = wait_for_status(daemon, lambda status: status["withdrawal_s"])
    daemon.stop()

    daemon = start_daemon(pedal__device=pedal_pipe, cleansing__profile="missing.json")
    after = wait_for_status(daemon, lambda status: status["segment"] and status["model"])
    assert after["segment"] == "transverse"
    assert after["withdrawal_s"] >= before["withdrawal_s"]
    assert after["cleansing"]["clean"] == daemon.read_records("cleansing")[-1].clean
    wait_for_status(daemon, lambda status: "Cleansing profile failed" in status["faults"])
    wait_for_status(daemon, lambda status: status["state"] == "detecting")
    press_key(pedal_pipe, "KP4")
    (closed,) = daemon.wait_until(lambda: daemon.read_records("closed", appliance_journal=True))
    assert closed.procedure == 1
    daemon.stop()
    landmarks = [record.landmark for record in daemon.read_records("landmark")]
    assert [name for name in landmarks if "scope" not in name] == ["caecum", "transverse", "end"]
