"""The client's transports, a serial port and a Unix socket, and their discovery."""

import socket
import sys
from pathlib import Path
from typing import Protocol

import serial

from appliance.control import runtime_paths
from appliance.control.framing import BAUD_RATE

READ_TIMEOUT_S = 0.05
WRITE_TIMEOUT_S = 10.0


class Transport(Protocol):
    """A byte stream to an appliance. Reads and writes raise `OSError` after a disconnection."""

    bytes_per_s: float  # the lowest expected throughput

    def read(self) -> bytes:
        """Return the bytes that have arrived, waiting up to `READ_TIMEOUT_S` for the first."""

    def write(self, data: bytes) -> None:
        """Send all of `data`."""

    def close(self) -> None:
        """Release the port or socket."""


class SerialTransport:
    """A `Transport` on the serial port `name`, opened exclusively."""

    bytes_per_s = BAUD_RATE / 10

    def __init__(self, name: str) -> None:
        self._port = serial.Serial(
            name, BAUD_RATE, timeout=READ_TIMEOUT_S, write_timeout=WRITE_TIMEOUT_S, exclusive=True
        )

    def read(self) -> bytes:
        """Return the bytes that have arrived, or none after the read timeout."""
        return self._port.read(self._port.in_waiting or 1)

    def write(self, data: bytes) -> None:
        """Send all of `data`."""
        self._port.write(data)

    def close(self) -> None:
        """Close the port."""
        self._port.close()


class SocketTransport:
    """A `Transport` on the daemon's Unix socket at `path`."""

    bytes_per_s = 1e7

    def __init__(self, path: Path) -> None:
        self._socket = socket.socket(socket.AF_UNIX)
        self._socket.settimeout(WRITE_TIMEOUT_S)
        try:
            with runtime_paths.open_socket_address(path) as address:
                self._socket.connect(address)
        except OSError:
            self._socket.close()
            raise

    def read(self) -> bytes:
        """Return the bytes that have arrived, or none after the read timeout."""
        self._socket.settimeout(READ_TIMEOUT_S)
        try:
            data = self._socket.recv(1 << 16)
        except TimeoutError:
            return b""
        if not data:
            raise ConnectionResetError("the daemon has stopped")
        return data

    def write(self, data: bytes) -> None:
        """Send all of `data`."""
        self._socket.settimeout(WRITE_TIMEOUT_S)
        self._socket.sendall(data)

    def close(self) -> None:
        """Close the socket."""
        self._socket.close()


def open_transport(name: str) -> Transport:
    """Open `name`: a serial port, the daemon's socket, or the directory of that socket."""
    if sys.platform != "win32":
        path = Path(name)
        if path.is_dir():
            path /= runtime_paths.SOCKET_NAME
        if path.name == runtime_paths.SOCKET_NAME or path.is_socket():
            return SocketTransport(path)
    return SerialTransport(name)


def find_local_sockets() -> list[str]:
    """Return the paths of the control sockets that exist at the default locations."""
    if sys.platform != "linux":
        return []
    paths = (
        runtime_paths.get_socket_path(runtime_paths.get_default_state_directory()),
        runtime_paths.INSTALLED_RUNTIME_DIRECTORY / runtime_paths.SOCKET_NAME,
    )
    return [str(path) for path in dict.fromkeys(paths) if path.is_socket()]


def find_usb_ports() -> list[str]:
    """Return the USB gadget ports if there are any, otherwise all USB serial ports.

    Other ports are skipped, because opening a Bluetooth port can take many seconds. A gadget
    port identifies an appliance, so unrelated devices need not be probed.
    """
    from serial.tools.list_ports import comports

    ports = [port for port in comports() if port.vid is not None]
    gadgets = [port for port in ports if (port.vid, port.pid) == runtime_paths.GADGET_USB_ID]
    return sorted(port.device for port in gadgets or ports)
