"""One supervised device: the one that a setting names, or with `auto` the one that has worked."""

import time
from collections.abc import Callable
from typing import Generic, NamedTuple

from appliance.common.concurrency import ResourceT, SupervisedResource
from appliance.common.errors import DeviceError
from appliance.devices.catalogue import DeviceRole, list_device_names, prepare_device
from appliance.devices.fragment import PipelineFragment

MIN_WORKING_UPTIME_S = 1.5
CANDIDATE_TIMEOUT_S = 4.0  # without a signal, `auto` tries the next source after this time

FragmentFactory = Callable[[], PipelineFragment]


class DeviceCondition(NamedTuple):
    """The state of the device in `role`: `text` is its name if `is_working`, else its error."""

    role: str
    text: str
    is_working: bool


class DeviceSelector:
    """Resolves `auto` to a device name, preferring `known_name` from an earlier run.

    Attributes:
        working_name: The device that has worked in this run, or an empty string.
        is_searching: Whether the selected device is unproven and there are others to try.
    """

    def __init__(self, known_name: str) -> None:
        self.working_name = ""
        self.is_searching = False
        self._known_name = known_name
        self._attempt_count = 0

    def select_device(self, present_names: list[str], in_procedure: bool) -> str:
        """Return the next of `present_names` to open. While `in_procedure`, it never switches."""
        self.is_searching = False
        if self.working_name and in_procedure:
            return self.working_name
        preferred_name = self.working_name or self._known_name
        if preferred_name in present_names:
            return preferred_name
        if not present_names:
            raise DeviceError("none found")
        self.is_searching = len(present_names) > 1
        name = present_names[self._attempt_count % len(present_names)]
        self._attempt_count += 1
        return name


class DevicePort(Generic[ResourceT]):
    """Keeps the device for `role` open, across unplugging and changes of settings.

    Args:
        role: The device's role.
        setting: Its configured name, or `auto`. A change of the attribute reopens the device.
        known_name: The device that `auto` selected in an earlier run, or an empty string.
        open_device: Opens a device, given its name and the factory of its pipeline fragment.

    Attributes:
        name: The device that is open or being opened.
        warning: The device's line for the status strip, or an empty string.
    """

    def __init__(
        self,
        role: DeviceRole,
        setting: str,
        known_name: str,
        open_device: Callable[[str, FragmentFactory], ResourceT],
    ) -> None:
        self.role = role
        self.setting = setting
        self.name = ""
        self.warning = ""
        self.selector = DeviceSelector(known_name)
        self._open_device = open_device
        self._opened_setting = setting
        self._opened_s = 0.0
        self._in_procedure = False
        self.supervisor = SupervisedResource(self._open_selected_device)

    @property
    def condition(self) -> DeviceCondition:
        """The device's error or name. The text is empty during the first attempt to open it."""
        if error := self.supervisor.error:
            return DeviceCondition(self.role, error, is_working=False)
        name = self.name if self.supervisor.resource else ""
        return DeviceCondition(self.role, name, is_working=True)

    @property
    def is_working(self) -> bool:
        """Whether the currently configured device has been open for `MIN_WORKING_UPTIME_S`."""
        if not self.supervisor.resource or self.setting != self._opened_setting:
            return False
        return time.monotonic() - self._opened_s > MIN_WORKING_UPTIME_S

    def poll_device(self, in_procedure: bool, has_signal: bool = True) -> None:
        """Reopen the device if its setting changed, or update the selection for `auto`.

        `has_signal` is False for a source that is open but delivers no video. While `in_procedure`,
        `auto` keeps a device that has worked.
        """
        self._in_procedure = in_procedure
        if not (device := self.supervisor.resource):
            return
        uptime_s = time.monotonic() - self._opened_s
        if self.setting != self._opened_setting:
            self.supervisor.request_reopen(device, "")
        elif not has_signal:
            if self.selector.is_searching and uptime_s > CANDIDATE_TIMEOUT_S:
                self.supervisor.request_reopen(device, "no picture")
        elif uptime_s > MIN_WORKING_UPTIME_S:
            self.supervisor.error = ""
            self.selector.is_searching = False
            self.selector.working_name = self.name if self.setting == "auto" else ""

    def _open_selected_device(self) -> ResourceT:
        name = self._opened_setting = self.setting
        if name == "auto":
            name = self.selector.select_device(list_device_names(self.role), self._in_procedure)
        self.name = name
        self.warning = ""
        device = self._open_device(name, self._create_fragment)
        self._opened_s = time.monotonic()
        return device

    def _create_fragment(self) -> PipelineFragment:
        fragment = prepare_device(self.role, self.name)
        self.warning = fragment.warning
        return fragment
