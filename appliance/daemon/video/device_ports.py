"""The appliance's source, display, speaker and pedal, each reopened after any failure."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from appliance.alerts.tones import ToneMixer
from appliance.common.concurrency import SupervisedResource
from appliance.daemon.video.dependencies import VideoDependencies
from appliance.daemon.video.device_port import DeviceCondition, DevicePort
from appliance.daemon.video.pedal import PedalReader
from appliance.settings.schema import Settings


class DevicePorts:
    """Opens the devices that `settings` name, with the factories in `dependencies`.

    `known_devices` gives the device that `auto` prefers for each role. The speaker plays `mixer`.
    """

    def __init__(
        self,
        settings: Settings,
        known_devices: Mapping[str, str],
        mixer: ToneMixer,
        dependencies: VideoDependencies,
    ) -> None:
        video = settings.video
        self.source = DevicePort(
            "source", video.source, known_devices.get("source", ""), dependencies.open_source
        )
        self.sink = DevicePort(
            "sink", video.sink, known_devices.get("sink", ""), dependencies.open_sink
        )
        open_speaker = partial(dependencies.open_speaker, mixer)
        self.speaker = DevicePort(
            "speaker", settings.sound.device, known_devices.get("speaker", ""), open_speaker
        )
        self.pedal = PedalReader(settings.pedal)
        self._ports: tuple[DevicePort[Any], ...] = (self.source, self.sink, self.speaker)
        self._has_signal = False

    @property
    def supervisors(self) -> list[SupervisedResource[Any] | None]:
        """The supervisor of each device. That of the pedal is None if there is no pedal."""
        return [*(port.supervisor for port in self._ports), self.pedal.supervisor]

    def get_discovered_devices(self) -> dict[str, str]:
        """Return the devices that `auto` selected and that have worked, by role."""
        names: dict[str, str] = {port.role: port.selector.working_name for port in self._ports}
        return {role: name for role, name in names.items() if name}

    def get_working_devices(self) -> dict[str, str]:
        """Return the devices that are open as configured and stable, by role."""
        return {port.role: port.name for port in self._ports if port.is_working}

    def get_errors(self) -> dict[str, str]:
        """Return the error of each failed device, by role."""
        return {role: text for role, text, is_working in self.get_conditions() if not is_working}

    def get_conditions(self) -> list[DeviceCondition]:
        """Return the condition of each device that is open or has failed."""
        conditions = [*(port.condition for port in self._ports), self.pedal.condition]
        return [condition for condition in conditions if condition.text]

    def get_notices(self) -> tuple[str, ...]:
        """Return the devices' warnings and errors for the status strip."""
        notices = [port.warning for port in self._ports if port.warning]
        if self.speaker.supervisor.error:
            notices.append("No sound")
        if (error := self.source.supervisor.error) and not self._has_signal:
            notices.append(f"Source: {error}")
        if error := self.pedal.error:
            notices.append(f"Pedal: {error}")
        return tuple(notices)

    def apply_settings(self, settings: Settings) -> None:
        """Select the devices that `settings` name. The next `poll_devices` reopens changed ones."""
        self.source.setting = settings.video.source
        self.sink.setting = settings.video.sink
        self.speaker.setting = settings.sound.device
        self.pedal.apply_settings(settings.pedal)

    def poll_devices(self, in_procedure: bool, has_signal: bool) -> None:
        """Call `DevicePort.poll_device` on each port. `has_signal` applies to the source."""
        self._has_signal = has_signal
        self.source.poll_device(in_procedure, has_signal)
        self.sink.poll_device(in_procedure)
        self.speaker.poll_device(in_procedure)
