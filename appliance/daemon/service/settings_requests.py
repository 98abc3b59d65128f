"""The handlers of the requests that read and change settings, and what a client may set."""

import re
from collections.abc import Collection, Mapping

from appliance.cleansing.profile import BUILTIN_PROFILES
from appliance.control.errors import RequestRejectedError
from appliance.control.requests import (
    DiffSettingsRequest,
    LoadSettingsRequest,
    ResetSettingsRequest,
    SetSettingsRequest,
)
from appliance.control.responses import (
    SettingsChangeResponse,
    SettingsDiffResponse,
    SettingsResponse,
)
from appliance.control.session import RequestOrigin
from appliance.daemon.service.settings_manager import SettingsManager
from appliance.daemon.service.settings_store import SettingsStore
from appliance.daemon.service.video_client import VideoClient
from appliance.detection.model_card import SHIPPED_MODELS
from appliance.settings.parsing import SETTING_FIELDS, flatten_settings, override_settings
from appliance.settings.reference import format_setting_help
from appliance.settings.schema import Settings
from appliance.settings.serialization import (
    AUTO,
    MODEL_KEY,
    SettingChanges,
    SettingValues,
    diff_settings,
    select_setting_keys,
)

# The values that an unprivileged client may set. A GStreamer fragment or a file path could
# access everything that the daemon can: its key, its journal and the video. ALSA plug-ins can
# write files and run commands, and can be nested, so only the safe ALSA names are listed.
UNPRIVILEGED_VALUE_PATTERNS = {
    "video.source": r"(?!gst:|file:).*",
    "video.sink": r"(?!gst:|file:).*",
    "sound.device": r"[\w-]+|(hw|plughw|hdmi|default|sysdefault|front|dmix|iec958):[\w=,-]+",
    "pedal.device": r"none|/dev/input/(by-id/|by-path/)?\w[^/]*",
    "cleansing.profile": "|".join(("none", *BUILTIN_PROFILES)),
}
SETTING_HELP = {key: format_setting_help(key) for key in SETTING_FIELDS}


class SettingsRequestHandler:
    """Reads settings from `store` and `video`, and changes them through `manager`."""

    def __init__(self, store: SettingsStore, manager: SettingsManager, video: VideoClient) -> None:
        self._store = store
        self._manager = manager
        self._video = video

    def get_settings(self) -> SettingsResponse:
        """Return the active, pending and saved settings, without disk access."""
        status = self._video.status
        requested = flatten_settings(self._store.requested)
        active = flatten_settings(status.settings) if status else requested
        pending = diff_settings(active, requested) if status and status.settings_pending else {}
        overridden = diff_settings(flatten_settings(self._store.saved), requested)
        return SettingsResponse(
            values=active,
            pending={key: new for key, (_, new) in pending.items()},
            saved={key: old for key, (old, _) in overridden.items()},
            help=SETTING_HELP,
        )

    def diff_settings(self, request: DiffSettingsRequest) -> SettingsDiffResponse:
        """Return what loading the values of `request` would change."""
        return SettingsDiffResponse(changes=self._diff_from_saved(request.values))

    def set_settings(
        self, request: SetSettingsRequest, origin: RequestOrigin
    ) -> SettingsChangeResponse:
        """Apply the values of `request` for `origin`, and return the outcome."""
        saved_model = flatten_settings(self._store.saved)[MODEL_KEY]
        allowed_models = (saved_model, AUTO, *map(str, SHIPPED_MODELS))
        if request.values.get(MODEL_KEY, saved_model) not in allowed_models:
            raise RequestRejectedError(
                f"{MODEL_KEY} can be set to auto, large or small; a file is installed only by"
                " `ctl model`, which checks it"
            )
        return self._change_settings(request.values, request.values, request.force, origin)

    def load_settings(
        self, request: LoadSettingsRequest, origin: RequestOrigin
    ) -> SettingsChangeResponse:
        """Replace the settings with those of `request` for `origin`, and return the outcome."""
        values = {key: new for key, (_, new) in self._diff_from_saved(request.values).items()}
        return self._change_settings(values, SETTING_FIELDS, request.force, origin)

    def reset_settings(
        self, request: ResetSettingsRequest, origin: RequestOrigin
    ) -> SettingsChangeResponse:
        """Restore the defaults that `request` names for `origin`, and return the outcome."""
        keys = select_setting_keys(SETTING_FIELDS, request.keys)
        if keys == [MODEL_KEY]:
            raise RequestRejectedError("to restore the shipped model, use `ctl model --shipped`")
        values = {key: new for key, (_, new) in self._diff_from_saved({}).items() if key in keys}
        return self._change_settings(values, keys, request.force, origin)

    def _diff_from_saved(self, values: Mapping[str, object]) -> SettingChanges:
        """Compare the saved settings with the defaults plus `values`, except for the model."""
        target = flatten_settings(override_settings(Settings(), values))
        del target[MODEL_KEY]  # a model is a file on one appliance, so it is never copied
        return diff_settings(flatten_settings(self._store.saved), target)

    def _change_settings(
        self, values: SettingValues, named_keys: Collection[str], force: bool, origin: RequestOrigin
    ) -> SettingsChangeResponse:
        if not origin.privileged:
            self._check_unprivileged_values(values)
        return self._manager.change_settings(values, origin.name, named_keys if force else ())

    def _check_unprivileged_values(self, values: SettingValues) -> None:
        saved = flatten_settings(self._store.saved)
        requested = flatten_settings(self._store.requested)
        for key, pattern in UNPRIVILEGED_VALUE_PATTERNS.items():
            value = values.get(key, saved[key])
            is_new = value not in (saved[key], requested[key])
            if is_new and not re.fullmatch(pattern, str(value)):
                raise RequestRejectedError(
                    f"on this connection, {key} can name only a device or a shipped profile;"
                    " files, `gst:` and ALSA plug-ins are set by root on the appliance"
                )
