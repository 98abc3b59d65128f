"""The settings that the daemon starts with."""

import pytest

from appliance.common.errors import InputError
from appliance.daemon.startup import load_startup_config, prepare_startup
from appliance.settings.recovery_state import update_recovery_state


def test_invalid_settings_file_falls_back_to_the_last_good_settings_with_a_notice(tmp_path):
    update_recovery_state(tmp_path, last_good={"sound.volume": 0.2})
    (tmp_path / "settings.toml").write_text("[sound]\nvolume = 11")
    startup = load_startup_config(tmp_path, None, ["overlay.colour=cyan"])
    assert (startup.settings.sound.volume, startup.settings.overlay.colour) == (0.2, "cyan")
    assert startup.saved_settings.overlay.colour == "green"
    assert "last good" in startup.fallback_notice
    assert "sound.volume" in startup.fallback_reason


def test_three_quick_crashes_select_the_defaults_but_power_cuts_do_not(tmp_path):
    def get_startup_volume():
        return load_startup_config(tmp_path, None, []).settings.sound.volume

    (tmp_path / "settings.toml").write_text("[sound]\nvolume = 0.2")
    assert [get_startup_volume() for _ in range(4)] == [0.2, 0.2, 0.2, 0.7]
    update_recovery_state(tmp_path, boot="an earlier boot")
    assert get_startup_volume() == 0.2


def test_second_daemon_on_one_state_directory_is_rejected(tmp_path):
    prepare_startup(tmp_path, None, [])
    with pytest.raises(InputError, match="another Endowatch"):
        prepare_startup(tmp_path, None, [])
