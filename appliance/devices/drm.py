"""Discovery of monitors through the kernel's DRM interface. Names follow drm/drm_mode.h."""

import struct
from array import array
from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

from appliance.common.errors import DeviceError
from appliance.devices import kernel
from appliance.devices.device_info import DeviceMode
from appliance.devices.kernel import IoctlRequest

VERSION = IoctlRequest(0xC0406400, "16xQQ", "")
GETRESOURCES = IoctlRequest(0xC04064A0, "16xQ16xI", "40xI")
GETCONNECTOR = IoctlRequest(0xC05064A7, "8xQ16xI12xI", "32xI16xII")

MODE_INFO = struct.Struct("=4xH8xH8xII36x")  # width, height, refresh rate, flags
FLAG_INTERLACE = 0x10
MAX_NAME_BYTES = MAX_CONNECTORS = MAX_MODES = 256
CONNECTOR_TYPES = (
    *("Unknown", "VGA", "DVI-I", "DVI-D", "DVI-A", "Composite", "SVIDEO", "LVDS", "Component"),
    *("DIN", "DP", "HDMI-A", "HDMI-B", "TV", "eDP", "Virtual", "DSI", "DPI"),
)


class Monitor(NamedTuple):
    """A connected monitor.

    Attributes:
        driver: The name of the display driver.
        connector: The connector's name, such as "HDMI-A-1".
        connector_id: The connector's DRM object ID.
        modes: The modes in the kernel's order. The monitor's preferred mode is first.
        status_path: The sysfs file that reports whether it is connected.
    """

    driver: str
    connector: str
    connector_id: int
    modes: tuple[DeviceMode, ...]
    status_path: Path

    def check_health(self) -> None:
        """Raise `DeviceError` if it is unplugged. The driver would still accept frames."""
        if not _is_connected(self.status_path):
            raise DeviceError("the monitor is unplugged")


def list_monitors() -> list[Monitor]:
    """Return the connected monitors of all graphics cards."""
    monitors: list[Monitor] = []
    for card in sorted(kernel.DEV.glob("dri/card*")):
        if any(map(_is_connected, kernel.SYS.glob(f"class/drm/{card.name}-*/status"))):
            with suppress(OSError), kernel.open_device(card) as descriptor:
                monitors += _list_card_monitors(card.name, descriptor)
    return monitors


def _is_connected(status_path: Path) -> bool:
    try:
        return status_path.read_text().strip() != "disconnected"
    except OSError:  # a dock's connectors disappear with the dock
        return False


def _list_card_monitors(card_name: str, descriptor: int) -> Iterator[Monitor]:
    name_buffer = array("B", bytes(MAX_NAME_BYTES))
    VERSION.send_to(descriptor, MAX_NAME_BYTES, name_buffer.buffer_info()[0])
    driver = kernel.decode_c_string(name_buffer.tobytes())
    connector_ids = array("I", [0] * MAX_CONNECTORS)
    (count,) = GETRESOURCES.send_to(descriptor, connector_ids.buffer_info()[0], MAX_CONNECTORS)
    for connector_id in connector_ids[:count]:
        modes, connector_type, type_number = _read_connector(descriptor, connector_id)
        if modes and connector_type < len(CONNECTOR_TYPES):
            connector = f"{CONNECTOR_TYPES[connector_type]}-{type_number}"
            status_path = kernel.SYS / f"class/drm/{card_name}-{connector}/status"
            if _is_connected(status_path):
                yield Monitor(driver, connector, connector_id, modes, status_path)


def _read_connector(descriptor: int, connector_id: int) -> tuple[tuple[DeviceMode, ...], int, int]:
    """Return a connector's modes, its type, and its number among the connectors of that type."""
    mode_buffer = array("B", bytes(MAX_MODES * MODE_INFO.size))
    arguments = mode_buffer.buffer_info()[0], MAX_MODES, connector_id
    mode_count, connector_type, type_number = GETCONNECTOR.send_to(descriptor, *arguments)
    if not mode_count:
        # A request for zero modes forces a probe, which is necessary if no console has probed.
        GETCONNECTOR.send_to(descriptor, 0, 0, connector_id)
        mode_count, connector_type, type_number = GETCONNECTOR.send_to(descriptor, *arguments)
    modes = tuple(
        DeviceMode(width, height, Fraction(rate), bool(flags & FLAG_INTERLACE))
        for width, height, rate, flags in list(MODE_INFO.iter_unpack(mode_buffer))[:mode_count]
    )
    return modes, connector_type, type_number
