"""Rig files that each release read, and the calibration and result files that it wrote.

Never regenerate them: add a directory for a new format.
"""

from pathlib import Path

import pytest

from appliance.latency.results import LatencyResult
from appliance.latency.rig_file import get_calibration_path, load_calibration, read_rig_file
from appliance.latency.video_mode import RigVideoMode

FIXTURE_DIRECTORY = Path(__file__).parent / "latency"
RELEASES = ("0.2.0", "0.3.0")


@pytest.mark.parametrize("release", RELEASES)
def test_rig_file_without_a_format_key_loads_with_its_values(release):
    rig = read_rig_file(FIXTURE_DIRECTORY / release / "rig.toml")
    assert rig.format == 1
    assert rig.output.startswith("gst:shmsink socket-path=video-out")
    assert rig.input.startswith("gst:shmsrc socket-path=video-out")
    assert rig.microphone == "plughw:CARD=Device"
    assert (rig.size, rig.fps, rig.colour) == ("480x270", 25, "blue")
    assert rig.ignore == [(400, 20, 470, 40)]
    assert rig.budgets == {"marker_ms": 200}


@pytest.mark.parametrize(
    ("release", "delays_ms"), [("0.2.0", (0.126, 1.943)), ("0.3.0", (0.146, 3.614))]
)
def test_stored_calibration_loads_and_serializes_to_the_same_json(release, delays_ms):
    rig_path = FIXTURE_DIRECTORY / release / "rig.toml"
    rig = read_rig_file(rig_path)
    calibration = load_calibration(rig_path, f"{rig.output} to {rig.input} at 480x270p25")
    assert (calibration.median_ms, calibration.p99_ms) == delays_ms
    assert calibration.dropped_count == calibration.repeated_count == calibration.pixel_error == 0
    assert calibration.format_json() == get_calibration_path(rig_path).read_text()


@pytest.mark.parametrize("release", RELEASES)
def test_stored_calibration_matches_the_configuration_of_its_rig(gstreamer, release):
    from appliance.latency.runner import describe_configuration, get_rig_devices

    rig_path = FIXTURE_DIRECTORY / release / "rig.toml"
    devices = get_rig_devices(read_rig_file(rig_path))
    configuration = describe_configuration(devices, RigVideoMode(480, 270, 25))
    assert load_calibration(rig_path, configuration).configuration == configuration


@pytest.mark.parametrize(("release", "median_ms"), [("0.2.0", 5.358), ("0.3.0", 6.352)])
def test_stored_result_loads_and_serializes_to_the_same_json(release, median_ms):
    text = (FIXTURE_DIRECTORY / release / "latency.json").read_text()
    result = LatencyResult.model_validate_json(text)
    assert (result.format, result.rig_type, result.video_mode) == (1, "software", "1024x576p25")
    assert result.delays_ms["video"].median == median_ms
    assert result.pixels.bounds_xyxy == (0, 230, 160, 278)
    assert result.format_json() == text
