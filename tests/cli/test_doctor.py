import json
import subprocess
import sys

import pytest

from appliance.devices import kernel
from appliance.diagnostics import system_checks

WORKING_SETTINGS = """
[video]
source = "gst:videotestsrc is-live=true"
sink = "gst:fakesink"
[sound]
device = "gst:fakesink"
"""


@pytest.fixture
def run_doctor(endowatch, tmp_path, monkeypatch):
    """Run `endowatch doctor` with no devices, no service and no limit on the detector's time."""
    monkeypatch.setattr(kernel, "DEV", tmp_path / "dev")
    monkeypatch.setattr(system_checks, "FRAME_INTERVAL_MS", 1e6)
    monkeypatch.setattr(system_checks, "MAX_TIMED_RUNS", 3)
    monkeypatch.setenv("PATH", "")
    monkeypatch.delenv("DISPLAY", raising=False)
    monkeypatch.delenv("WAYLAND_DISPLAY", raising=False)
    return lambda *arguments: endowatch("doctor", "--state", tmp_path, *arguments)


def get_problems(result):
    report = json.loads(result.stdout)
    assert all(finding["mend"] for finding in report["findings"] if finding["verdict"] != "ok")
    problems = {
        finding["topic"]: finding["text"]
        for finding in report["findings"]
        if finding["verdict"] == "problem"
    }
    assert (report["ok"], result.exit_code) == ((False, 1) if problems else (True, 0))
    return problems


@pytest.mark.usefixtures("gstreamer")
def test_each_missing_device_is_a_problem_with_a_remedy(run_doctor):
    assert set(get_problems(run_doctor("--json"))) == {"capture device", "monitor", "speaker"}


@pytest.mark.usefixtures("gstreamer")
def test_working_appliance_passes_and_reports_its_runtime_and_speed(run_doctor, tmp_path):
    pytest.importorskip("onnxruntime")
    (tmp_path / "settings.toml").write_text(WORKING_SETTINGS)
    result = run_doctor("--set", "detection.runtime=onnxruntime")
    assert result.exit_code == 0
    (line,) = (line for line in result.stdout.splitlines() if " detector " in line)
    assert all(text in line for text in ("ok", "onnxruntime", "ms per 1080p frame"))
    assert list(tmp_path.iterdir()) == [tmp_path / "settings.toml"]


@pytest.mark.parametrize(
    ("assignment", "topic", "text"),
    [
        ("video.source=gst:nosuchsrc", "capture device", 'no element "nosuchsrc"'),
        ("video.sink=kms:DP-9", "monitor", "no monitor on DP-9"),
        ("sound.device=nosuchspeaker", "speaker", "Could not open"),
        ("detection.model=absent.onnx", "detector", "absent.onnx"),
    ],
)
@pytest.mark.usefixtures("gstreamer")
def test_one_wrong_setting_gives_exactly_one_problem(run_doctor, tmp_path, assignment, topic, text):
    (tmp_path / "settings.toml").write_text(WORKING_SETTINGS)
    problems = get_problems(run_doctor("--json", "--set", assignment))
    assert list(problems) == [topic]
    assert text in problems[topic]


def test_invalid_settings_file_is_a_finding_and_other_checks_still_run(run_doctor, tmp_path):
    (tmp_path / "settings.toml").write_text("[sound]\nvolume = 11")
    problems = get_problems(run_doctor("--json"))
    assert "sound.volume" in problems["settings"]
    assert "monitor" in problems


def test_invalid_command_line_is_rejected(run_doctor):
    assert run_doctor("--set", "volume").is_refusal("KEY=VALUE")
    assert run_doctor("--config", "absent.toml").is_refusal("absent.toml")
    assert run_doctor("--state", "absent").is_refusal("absent")


@pytest.mark.parametrize(
    ("prelude", "severity"), [("", "ok"), ("sys.modules['gi']=None", "problem")]
)
@pytest.mark.usefixtures("gstreamer")
def test_new_process_checks_both_gstreamer_and_the_detector(tmp_path, prelude, severity):
    """Loaded in this order, their libraries can crash each other."""
    program = f"import sys\n{prelude}\nfrom appliance.cli.main import main\nmain()"
    (tmp_path / "settings.toml").write_text(WORKING_SETTINGS)
    command = [sys.executable, "-c", program, "doctor", "--json", "--state", tmp_path]
    report = json.loads(subprocess.run(command, capture_output=True, check=False).stdout)
    findings = {finding["topic"]: finding for finding in report["findings"]}
    assert findings["gstreamer"]["verdict"] == severity
    assert "known-answer test passed" in findings["detector"]["text"]
