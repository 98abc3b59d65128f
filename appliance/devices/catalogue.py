"""The device backends, which resolve a setting such as `v4l2:/dev/video0` to a fragment."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Literal, NamedTuple

from appliance.common.errors import DeviceError
from appliance.devices import alsa, decklink, jetson, kms, v4l2, window
from appliance.devices.device_info import DeviceInfo
from appliance.devices.fragment import PipelineFragment

DeviceRole = Literal["source", "sink", "speaker"]
ROLE_LABELS: dict[DeviceRole, str] = {
    "source": "capture device",
    "sink": "monitor",
    "speaker": "speaker",
}


class DeviceBackend(NamedTuple):
    """One type of device.

    Attributes:
        list_devices: Returns the devices that are present, best first.
        prepare_device: Takes the part of a device's name after the colon, and returns its fragment.
    """

    list_devices: Callable[[], list[DeviceInfo]]
    prepare_device: Callable[[str], PipelineFragment]


CUSTOM_PIPELINE = DeviceBackend(list_devices=list, prepare_device=PipelineFragment)
# Each role's backends by name prefix, in the order that `auto` prefers. The backend with the empty
# prefix receives any other name in full.
DEVICE_BACKENDS: dict[DeviceRole, dict[str, DeviceBackend]] = {
    "source": {
        "decklink": DeviceBackend(decklink.list_sources, decklink.prepare_source),
        "v4l2": DeviceBackend(v4l2.list_sources, v4l2.prepare_source),
        "gst": CUSTOM_PIPELINE,
    },
    "sink": {
        # First, because a running desktop has exclusive use of the monitor.
        "window": DeviceBackend(window.list_sinks, window.prepare_sink),
        "jetson": DeviceBackend(jetson.list_sinks, jetson.prepare_sink),
        "kms": DeviceBackend(kms.list_sinks, kms.prepare_sink),
        "decklink": DeviceBackend(decklink.list_sinks, decklink.prepare_sink),
        "gst": CUSTOM_PIPELINE,
    },
    "speaker": {
        "": DeviceBackend(alsa.list_speakers, alsa.prepare_speaker),
        "gst": CUSTOM_PIPELINE,
    },
}


def list_devices(role: DeviceRole) -> list[DeviceInfo]:
    """Return the devices that are present for `role`, best first."""
    backends = DEVICE_BACKENDS[role].values()
    return [device for backend in backends for device in backend.list_devices()]


def list_device_names(role: DeviceRole) -> list[str]:
    """Return the names of `list_devices(role)`, which are stable across reboots."""
    return [device.name for device in list_devices(role)]


def prepare_device(role: DeviceRole, name: str) -> PipelineFragment:
    """Configure the device `name` for `role`, and return its fragment.

    This may block. It raises `DeviceError` if the device is absent.
    """
    backends = DEVICE_BACKENDS[role]
    prefix, _, argument = name.partition(":")
    if prefix not in backends:
        prefix, argument = "", name
    if prefix not in backends:
        raise DeviceError(f"unknown device {name}")
    with _translate_os_errors(role):
        fragment = backends[prefix].prepare_device(argument)

    def check_health() -> None:
        with _translate_os_errors(role):
            fragment.check_health()

    return replace(fragment, check_health=check_health)


@contextmanager
def _translate_os_errors(role: DeviceRole) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError as error:
        raise DeviceError(f"the {ROLE_LABELS[role]} is unplugged") from error
    except OSError as error:
        raise DeviceError(f"{ROLE_LABELS[role]}: {error.strerror}") from error
