"""Changes of the settings on a running appliance."""

import os
import signal

from appliance.records.events import ChangeRecord, NoteRecord
from appliance.settings.parsing import read_settings
from tests.support.appliance_harness import NOISE_SOURCE


def test_pipelines_and_files_are_refused_over_serial(appliance, endowatch, tmp_path):
    original_settings = appliance.saved_settings
    path = tmp_path / "pixels.mkv"
    for assignment in (
        "video.source=gst:videotestsrc",
        f"video.source=file:{path}",
        "video.sink=gst:fakesink",
        f"video.sink=file:{path}",
        "sound.device=gst:fakesink",
        f"pedal.device={path}",
        f"cleansing.profile={path}",
        "cleansing.profile=colonoscop",
        f"sound.device=plug:'file:{path}'",
    ):
        result = endowatch(*appliance.serial_ctl, "set", assignment, "--force")
        assert result.is_refusal("root on the appliance")
    settings_path = tmp_path / "copy.toml"
    settings_path.write_text('[video]\nsink = "gst:fakesink"')
    result = endowatch(*appliance.serial_ctl, "load", settings_path, "--force")
    assert result.is_refusal("root on the appliance")
    unchanged = appliance.run_ctl("set", f"video.source={original_settings.video.source}")
    assert unchanged["changes"] == {}
    assert appliance.saved_settings == original_settings
    assert not path.exists()


def test_change_is_validated_saved_and_journalled(appliance, endowatch):
    result = appliance.run_ctl("set", "sound.volume=0.25", "overlay.colour=cyan")
    assert result["outcome"] == "in force"
    assert appliance.saved_settings.sound.volume == 0.25
    assert appliance.saved_settings.sound.device == "auto"  # `run --set` is not saved
    changes = {"overlay.colour": ("green", "cyan"), "sound.volume": (0.7, 0.25)}
    expected = ChangeRecord(changes, "saved", str(appliance.cable.appliance_port))
    appliance.wait_for_record("changed", expected.__eq__)
    set_command = (*appliance.serial_ctl, "set")
    refusal = endowatch(*set_command, "overlay.colour=blue", "sound.volume=2")
    assert refusal.is_refusal("sound.volume", "0 to 1")
    assert endowatch(*set_command, "detection.model=/a.onnx").is_refusal("ctl model")
    assert appliance.run_ctl("get", "colour") == {"overlay.colour": "cyan"}
    appliance.run_ctl("reset", "sound", "overlay")
    assert appliance.run_ctl("get", "sound") == {"sound.device": "none", "sound.volume": 0.7}


def test_saved_file_omits_identity_and_overrides_and_can_be_loaded(appliance, tmp_path):
    path = tmp_path / "copy.toml"
    appliance.run_ctl("save", path)
    assert read_settings(path) == appliance.saved_settings
    assert appliance.run_ctl("diff", path) == {"changes": {}}
    text = path.read_text().replace("volume = 0.7", "volume = 0.4")
    path.write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode())
    assert appliance.run_ctl("diff", path) == {"changes": {"sound.volume": [0.7, 0.4]}}
    appliance.run_ctl("load", path)
    assert appliance.saved_settings.sound.volume == 0.4
    assert "Unit 1" not in text


def test_detection_change_is_deferred_in_procedure_unless_forced(appliance):
    appliance.run_ctl("procedure", "start")
    assert appliance.run_ctl("set", "detection.preset=quiet")["outcome"] == "waiting"
    assert "Change waits for procedure's end" in appliance.run_ctl("status")["notes"]
    assert appliance.run_ctl("get", "preset") == {"detection.preset": "balanced"}
    assert appliance.saved_settings.detection.preset == "quiet"
    appliance.run_ctl("procedure", "end")
    assert appliance.run_ctl("get", "preset") == {"detection.preset": "quiet"}
    appliance.run_ctl("procedure", "start")
    assert appliance.run_ctl("reset", "preset", "--force")["outcome"] == "in force"


def test_force_applies_and_journals_only_named_keys(appliance):
    appliance.run_ctl("procedure", "start")
    appliance.run_ctl("set", "detection.preset=quiet")
    appliance.run_ctl("set", "sound.volume=0.5", "--force")
    assert appliance.run_ctl("get", "preset") == {"detection.preset": "balanced"}
    assert appliance.run_ctl("set", "detection.preset=quiet", "--force")["outcome"] == "in force"
    changes = {"detection.preset": ("balanced", "quiet")}
    expected = ChangeRecord(changes, "saved", f"{appliance.cable.appliance_port}, forced")
    appliance.wait_for_record("changed", expected.__eq__)
    appliance.run_ctl("reset", "preset")
    assert appliance.run_ctl("reset", "preset", "--force")["outcome"] == "in force"


def test_change_that_interrupts_video_needs_force(appliance, endowatch):
    set_command = (*appliance.serial_ctl, "set")
    appliance.run_ctl("procedure", "start")
    result = endowatch(*appliance.local_ctl, "set", "video.sink=gst:fakesink", "--force")
    assert result.exit_code == 0
    assert endowatch(*set_command, "video.range=full").is_refusal("procedure", "--force")
    appliance.run_ctl("procedure", "end")
    assert endowatch(*set_command, "video.sink=none").is_refusal("no video", "--force")
    assert appliance.run_ctl("set", "video.sink=none", "--force")["outcome"] == "in force"


def test_video_setting_is_saved_only_after_successful_trial(appliance, endowatch):
    wider_source = NOISE_SOURCE.replace("width=320", "width=352")
    set_command = (*appliance.local_ctl, "set", "--force")
    assert "Saved and applied" in endowatch(*set_command, f"video.source={wider_source}").stdout
    assert appliance.run_ctl("status")["signal"] == "352×240 YUYV"
    working_settings = appliance.saved_settings
    assert working_settings.video.source == wider_source
    result = endowatch(*set_command, "video.source=file:/no/such.mp4", "sound.volume=0.9")
    assert result.exit_code == 1
    assert "rolled back" in result.stdout
    assert appliance.saved_settings == working_settings
    appliance.wait_for_status(lambda status: status["signal"] == "352×240 YUYV")
    assert appliance.read_records("changed")[-1].stage == "rolled back"


def test_saved_settings_survive_service_crash_and_restart(appliance):
    appliance.run_ctl("set", "overlay.colour=white")
    os.kill(appliance.daemon.find_child_pid("service"), signal.SIGKILL)
    appliance.daemon.wait_until(lambda: appliance.try_ctl("set", "sound.volume=0.35"))
    appliance.run_ctl("restart", "--force")
    appliance.daemon.wait_until(lambda: len(appliance.read_records("started")) == 2)
    appliance.wait_for_status(lambda status: status["model"])
    values = appliance.run_ctl("get", "colour", "volume")
    assert values == {"overlay.colour": "white", "sound.volume": 0.35}
    assert NoteRecord("daemon", "stopped") in appliance.read_records("note")
