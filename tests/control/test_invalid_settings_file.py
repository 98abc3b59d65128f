"""A daemon that starts with an invalid settings file, and writes its display to files."""

from contextlib import closing

import numpy as np

from appliance.settings.parsing import read_settings
from tests.support.appliance_harness import NOISE_SOURCE, ApplianceHarness

COLOUR_BARS_RGB = 191 * np.array(
    [[1, 1, 1], [1, 1, 0], [0, 1, 1], [0, 1, 0], [1, 0, 1], [1, 0, 0], [0, 0, 1], [0, 0, 0]]
)


def has_colour_bars(frame_directory):
    frames = (np.fromfile(path, np.uint8) for path in frame_directory.iterdir())
    complete_frames = (frame.reshape(240, 320, 3) for frame in frames if frame.size == 230400)
    return any(np.abs(frame[20, 20::40] - COLOUR_BARS_RGB).max() < 12 for frame in complete_frames)


def test_invalid_file_is_kept_and_test_pattern_is_displayed(gstreamer, tmp_path):
    frame_directory = tmp_path / "frames"
    frame_directory.mkdir()
    sink = (
        "gst:videoconvert ! video/x-raw,format=RGB"
        f" ! multifilesink location={frame_directory}/%d max-files=3"
    )
    overrides = {"video.source": NOISE_SOURCE, "video.sink": sink, "sound.device": "none"}

    with closing(ApplianceHarness(tmp_path, "volume = loud", overrides)) as appliance:
        assert "Bad settings: using defaults" in appliance.run_ctl("status")["faults"]
        appliance.run_ctl("set", "sound.volume=0.5")
        assert not any("Bad settings" in notice for notice in appliance.run_ctl("status")["notes"])
        backup_path = appliance.state_directory / "settings-set-aside.toml"
        assert backup_path.read_text() == "volume = loud"
        assert appliance.saved_settings == read_settings(None, ["sound.volume=0.5"])

        # The list makes a false result end the wait; only a deleted frame file is retried.
        assert appliance.daemon.wait_until(lambda: [has_colour_bars(frame_directory)]) == [False]
        appliance.run_ctl_between_procedures("test-picture", "--seconds", 100)
        appliance.daemon.wait_until(lambda: has_colour_bars(frame_directory))
        appliance.run_ctl("procedure", "start")
        appliance.daemon.wait_until(lambda: not has_colour_bars(frame_directory))
