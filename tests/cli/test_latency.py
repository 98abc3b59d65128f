"""`endowatch latency` with the real daemon, and with invalid input.

These tests do not assert the delays, which the command itself compares with the budgets.
"""

import json
from pathlib import Path

import pytest

from appliance.latency.results import RigCalibration
from appliance.latency.rig_file import save_calibration

DEVICE_RIG = "output = 'gst:fakesink'\ninput = 'gst:videotestsrc is-live=true'\nsize = '480x270'\n"


@pytest.fixture
def rig_path(tmp_path, monkeypatch):
    """The path of a rig file in an empty current directory."""
    monkeypatch.chdir(tmp_path)
    return Path("rig.toml")


def test_command_without_devices_measures_the_daemon(gstreamer, endowatch, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = endowatch("latency", "--size=1024x576", "--fps=25", "--seconds=4", "--json")
    document = json.loads(result.stdout)
    assert result.exit_code == (0 if document["passed"] else 1)
    assert (document["rig"], document["allowance_ms"]) == ("software", 0)
    assert [lesion["kind"] for lesion in document["lesions"]] == ["clear", "doubtful", "clear"]
    for name in ("video", "marker_clear", "tone"):
        assert document["delays_ms"][name]["median"] > 0
    assert 0 < document["start_to_picture_s"] < document["start_to_detection_s"]
    assert document["frames"]["repeated"] == document["frames"]["unreadable"] == 0
    assert document["pixels"]["most_changed_in_picture"] == 0
    assert document["pixels"]["most_changed_in_margin"] > 0  # The status strip.
    file_names = {path.name for path in Path("latency").iterdir()}
    assert file_names == {"frames.csv", "latency.json", "report.html"}


@pytest.mark.parametrize(
    ("rig_text", "arguments", "expected_text"),
    [
        ("", [], "is empty"),
        ("format = 2", [], "version 1, not 2"),
        ("output = 'kms'", [], "both an output and an input"),
        ("outptu = 'kms'", [], "outptu"),
        ("output = kms", [], "not valid TOML"),
        ("fps = 59.94", [], "fps"),
        ("size = '1921x1080'", [], "must be even"),
        ("colour = 'puce'", [], "puce"),
        ("ignore = [[50, 50, 10, 10]]", [], "top left"),
        ("[budgets]\nvideo_ms = 3", [], "unknown budget video_ms"),
        ("[budgets]\nmarker_ms = -1", [], "marker_ms"),
        ("fps = 60", ["--fps=0"], "fps must be"),
        ("fps = 60", ["--seconds=nan"], "--seconds"),
        ("fps = 60", ["--loop-back"], "needs --rig with devices"),
        ("fps = 60", ["--truth=rig.toml"], "needs --video"),
        ("fps = 60", ["--set=video.sink=none"], "video.sink cannot be set"),
        ("fps = 60", ["--out=."], "not empty"),
        (DEVICE_RIG, ["--set=sound.volume=1"], "with ctl"),
    ],
)
def test_invalid_input_is_rejected_without_output(
    endowatch, rig_path, rig_text, arguments, expected_text
):
    rig_path.write_text(rig_text)
    assert endowatch("latency", "--rig", rig_path, *arguments).is_refusal(expected_text)
    assert list(Path().iterdir()) == [rig_path]


def test_devices_require_a_matching_calibration(gstreamer, endowatch, rig_path):
    rig_path.write_text(DEVICE_RIG)
    assert endowatch("latency", "--rig", rig_path).is_refusal("not calibrated", "--loop-back")
    calibration = RigCalibration(
        configuration="another rig",
        median_ms=30,
        p99_ms=31,
        dropped_count=0,
        repeated_count=0,
        pixel_error=0,
    )
    save_calibration(rig_path, calibration)
    assert endowatch("latency", "--rig", rig_path).is_refusal("other devices", "--loop-back")


def test_missing_device_is_named_in_the_error(gstreamer, endowatch, rig_path):
    rig_path.write_text(DEVICE_RIG.replace("fakesink", "nosuchsink"))
    assert endowatch("latency", "--rig", rig_path, "--loop-back").is_refusal("output", "nosuchsink")
