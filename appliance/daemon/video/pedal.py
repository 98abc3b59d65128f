"""Reads the configured foot pedal or keypad, and reopens it after any failure."""

from functools import partial
from pathlib import Path

from appliance.common.concurrency import SupervisedResource
from appliance.common.errors import DeviceError
from appliance.daemon.video.device_port import DeviceCondition
from appliance.devices.evdev import KeyEventReader
from appliance.procedure.commands import PedalPress
from appliance.settings.key_bindings import KEY_CODES, get_key_name, parse_key_bindings
from appliance.settings.schema import PedalSettings

DEBOUNCE_US = 400_000  # a foot that trembles on the switch counts as one press
MAX_BACKOFF_S = 1.0
NO_DEVICE = "none"


class PedalReader:
    """Converts the key events of the device in `settings` into pedal presses.

    Attributes:
        supervisor: Keeps the device open. It is None if no device is configured.
    """

    def __init__(self, settings: PedalSettings) -> None:
        self.supervisor: SupervisedResource[KeyEventReader] | None = None
        self._device_path = NO_DEVICE
        self._was_configured = False
        self._last_press_us: dict[int, int] = {}
        self.apply_settings(settings)

    @property
    def error(self) -> str:
        """Why the configured device is not open, or an empty string."""
        if self.supervisor is None or self.supervisor.resource:
            return ""
        return self.supervisor.error

    @property
    def condition(self) -> DeviceCondition:
        """The error or the path. The text is `none` after a removal, and empty before any pedal."""
        if error := self.error:
            return DeviceCondition("pedal", error, is_working=False)
        if self.supervisor is None:
            is_reportable = self._was_configured
        else:
            is_reportable = self.supervisor.resource is not None
        return DeviceCondition("pedal", self._device_path if is_reportable else "", is_working=True)

    def apply_settings(self, settings: PedalSettings) -> None:
        """Use the key bindings of `settings`, and switch to its device if that is different."""
        self._bindings = parse_key_bindings(settings.keys)
        if settings.device == self._device_path:
            return
        if self.supervisor:
            self.supervisor.request_stop()
        self.supervisor = None
        self._device_path = settings.device
        if settings.device != NO_DEVICE:
            self._was_configured = True
            open_device = partial(KeyEventReader, Path(settings.device))
            self.supervisor = SupervisedResource(open_device, MAX_BACKOFF_S)

    def read_presses(self, now_us: int) -> list[PedalPress]:
        """Return the debounced presses since the last call, timed at `now_us`."""
        presses = []
        for code in self._read_key_codes():
            if code == KEY_CODES["NUMLOCK"] and code not in self._bindings:
                continue  # many keypads send it before and after each digit
            if now_us - self._last_press_us.get(code, -DEBOUNCE_US) >= DEBOUNCE_US:
                presses.append(PedalPress(now_us, get_key_name(code), self._bindings.get(code)))
            self._last_press_us[code] = now_us
        return presses

    def _read_key_codes(self) -> list[int]:
        if self.supervisor is None or (reader := self.supervisor.resource) is None:
            return []
        try:
            return reader.read_pressed_keys()
        except DeviceError as error:
            self.supervisor.request_reopen(reader, str(error))
            return []
