"""The saved and the requested settings, and the files that hold them."""

import time
from dataclasses import replace

from appliance.common.files import back_up_file, write_atomically
from appliance.daemon.messages import StartupConfigChanged
from appliance.daemon.service.video_client import VideoClient
from appliance.daemon.startup import StartupConfig
from appliance.settings.parsing import flatten_settings
from appliance.settings.recovery_state import load_recovery_state, update_recovery_state
from appliance.settings.schema import Settings
from appliance.settings.serialization import format_toml

STABLE_AFTER_S = 30.0  # a crash after this much uptime does not count towards safe mode


def _serialize_settings(settings: Settings) -> bytes:
    return format_toml(flatten_settings(settings)).encode()


class SettingsStore:
    """Holds the settings of `startup`, and reports every saved change to `video`."""

    def __init__(self, startup: StartupConfig, video: VideoClient) -> None:
        self._startup = startup  # replaced whole, because other threads read it
        self._video = video
        self._started_s = time.monotonic()
        self._last_recovery_update: object = None

    @property
    def saved(self) -> Settings:
        """The settings of the file, or the fallback that replaces them."""
        return self._startup.saved_settings

    @property
    def requested(self) -> Settings:
        """The saved settings with the overrides of `run --set`. Some may not yet be active."""
        return self._startup.settings

    @property
    def fallback_notice(self) -> str:
        """Why the settings file is not in use, or an empty string if it is."""
        return self._startup.fallback_notice

    def save_settings(self, saved: Settings, requested: Settings) -> None:
        """Write `saved` to the settings file, and make `requested` the requested settings."""
        path = self._startup.settings_file
        # It has other contents if it is invalid, has comments, or was edited after the start.
        if path.exists() and path.read_bytes() != _serialize_settings(self.saved):
            back_up_file(path, "set-aside")
        write_atomically(path, _serialize_settings(saved))
        self._startup = replace(
            self._startup,
            saved_settings=saved,
            settings=requested,
            fallback_notice="",
            fallback_reason="",
        )
        self._video.send_message(StartupConfigChanged(self._startup))

    def save_recovery_state(self) -> None:
        """Save the discovered devices, the last good settings and a stable run, if they changed."""
        status = self._video.status
        if not status:
            return
        is_good = status.state.name == "detecting" and not self.fallback_notice
        last_good = flatten_settings(self.saved) if is_good else None
        quick_starts = 0 if time.monotonic() - self._started_s > STABLE_AFTER_S else None
        update = (status.discovered_devices, last_good, quick_starts)
        if update != self._last_recovery_update:
            self._last_recovery_update = update
            directory = self._startup.state_directory
            update_recovery_state(
                directory,
                devices=load_recovery_state(directory).devices | status.discovered_devices,
                last_good=last_good,
                quick_starts=quick_starts,
            )
