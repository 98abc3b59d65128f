import pytest

from appliance.common.boxes import Box
from appliance.common.errors import InputError
from appliance.settings.parsing import flatten_settings, override_settings, read_settings
from appliance.settings.schema import Settings
from appliance.settings.serialization import format_toml


def test_assignments_override_file_with_bom_and_crlf(tmp_path):
    path = tmp_path / "settings.toml"
    text = '[detection]\r\npreset = "quiet"\r\nhold_ms = 500\r\n[sound]\r\nvolume = 0.2\r\n'
    path.write_bytes(text.encode("utf-8-sig"))
    assignments = ["sound.volume = 1", "detection.hold_ms=auto", "video.area=[10, 0, 900, 700]"]
    settings = read_settings(path, assignments)
    assert (settings.detection.preset, settings.detection.hold_ms) == ("quiet", None)
    assert (settings.sound.volume, settings.video.area) == (1, Box(10, 0, 900, 700))
    assert override_settings(Settings(), flatten_settings(settings)) == settings


def test_formatted_toml_is_read_back_unchanged(tmp_path):
    values = {"sound.device": 'Ö "a"\\\t\x7f', "video.area": [0, 0, 99, 99], "storage.record": True}
    settings = override_settings(Settings(), values)
    path = tmp_path / "settings.toml"
    path.write_text(format_toml(flatten_settings(settings)), encoding="utf-8")
    assert read_settings(path) == settings


@pytest.mark.parametrize(
    ("assignment", "expected_message"),
    [
        ("preset=quiet", "try detection.preset"),
        ("sound.volum=1", "try sound.volume"),
        ("sound.volume=7", "allowed: 0 to 1"),
        ("sound.volume=nan", "allowed: 0 to 1"),
        ("detection.hold_ms=long", "allowed: 0 to 2000"),
        ("detection.preset=loud", "'sensitive', 'balanced' or 'quiet'"),
        ("video.source=/dev/video0", "v4l2:DEVICE"),
        ("video.area=5,5,1,1", "at least 64 pixels"),
        ("quiet", "KEY=VALUE"),
    ],
)
def test_invalid_setting_error_states_allowed_values(assignment, expected_message):
    with pytest.raises(InputError, match=expected_message):
        read_settings(None, [assignment])
