"""The control server for serial ports and the local socket. It never blocks on I/O."""

import math
import os
import select
import socket
import struct
import termios
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import serial
from serial.tools.list_ports_linux import SysFS

from appliance.common.concurrency import start_thread
from appliance.control import runtime_paths
from appliance.control.framing import BAUD_RATE, MAX_LINE_BYTES
from appliance.control.session import ControlSession, RequestBackend, RequestOrigin

PORT_SCAN_INTERVAL_S = 1.0
THROTTLED_POLL_INTERVAL_S = 0.05
MAX_SOCKET_CLIENTS = 8
READ_SIZE_BYTES = 4096
# The rate limit is several times the capacity of a serial line, and a few percent of a CPU core.
MAX_COST_BYTES_PER_S = 64 << 10
MAX_BURST_BYTES = 4 * MAX_LINE_BYTES
_PEER_CREDENTIALS = struct.Struct("iII")  # struct ucred: pid, uid, gid


def find_serial_ports() -> list[str]:
    """Return the ports in `ENDOWATCH_SERIAL` if it is set, else the gadget port and adapters."""
    configured = os.environ.get("ENDOWATCH_SERIAL")
    if configured is not None:
        return [name for name in configured.split(os.pathsep) if name]
    names = [
        str(path) for kind in ("GS", "USB", "ACM") for path in Path("/dev").glob(f"tty{kind}*")
    ]
    # The host side of a gadget port is for a client, even if it is on this computer.
    return [name for name in names if "ACM" not in name or not _is_gadget_host_port(name)]


def _is_gadget_host_port(name: str) -> bool:
    try:
        port = SysFS(name)
    except (OSError, TypeError, ValueError):  # it was unplugged during the query, so skip it
        return True
    return (port.vid, port.pid) == runtime_paths.GADGET_USB_ID


def _get_socket_origin(client: socket.socket) -> RequestOrigin:
    credentials = client.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _PEER_CREDENTIALS.size)
    _, user_id, _ = _PEER_CREDENTIALS.unpack(credentials)
    return RequestOrigin("the local socket", remote=False, privileged=user_id in (0, os.getuid()))


class _Connection:
    """Moves bytes between a non-blocking `endpoint` and its `session`, with a rate limit."""

    def __init__(self, endpoint: serial.Serial | socket.socket, session: ControlSession) -> None:
        self.endpoint = endpoint
        self.session = session
        self._last_refill_s = self._last_read_s = time.monotonic()

    def fileno(self) -> int:
        return self.endpoint.fileno()

    def update_rate_limit(self) -> bool:
        """Credit the elapsed time against the session's cost. Return whether it may be read."""
        now_s = time.monotonic()
        credit_bytes = int((now_s - self._last_refill_s) * MAX_COST_BYTES_PER_S)
        self.session.cost_bytes = max(0, self.session.cost_bytes - credit_bytes)
        self._last_refill_s = now_s
        return self.session.cost_bytes < MAX_BURST_BYTES

    def transfer_bytes(self, readable: bool) -> None:
        """Read if `readable`, then write. Raises `OSError` if the peer has disconnected."""
        if readable:
            with suppress(BlockingIOError):
                data = os.read(self.fileno(), READ_SIZE_BYTES)
                if not data:
                    raise ConnectionResetError
                self.session.receive_bytes(data, idle_s=time.monotonic() - self._last_read_s)
                self._last_read_s = time.monotonic()
        self.session.poll_response()
        if output := self.session.output_buffer:
            with suppress(BlockingIOError):
                del output[: os.write(self.fileno(), output)]


class ControlServer:
    """Runs a `ControlSession` with `backend` on every serial port and socket connection."""

    def __init__(self, backend: RequestBackend) -> None:
        self._backend = backend
        self._serial_connections: dict[str, _Connection] = {}
        self._socket_connections: list[_Connection] = []
        self._listener: socket.socket | None = None
        self._wakeup_reader, self._wakeup_writer = socket.socketpair()
        self._wakeup_writer.setblocking(False)
        self._last_scan_s = -math.inf

    def bind_socket(self, path: Path) -> None:
        """Listen on the Unix socket `path`, unless the server already listens.

        Call this from another thread than `run`, because `path` may be on a disk that hangs.
        """
        if self._listener:
            return
        path.unlink(missing_ok=True)
        with (
            socket.socket(socket.AF_UNIX) as listener,
            runtime_paths.open_socket_address(path) as address,
        ):
            listener.bind(address)
            path.chmod(0o666)  # any user may connect; changes need the passphrase
            listener.listen()
            listener.setblocking(False)
            self._listener = listener.dup()
        self._wake_server()

    def run(self, is_running: Callable[[], bool]) -> None:
        """Serve all connections while `is_running()` is true."""
        while is_running():
            if time.monotonic() - self._last_scan_s >= PORT_SCAN_INTERVAL_S:
                self._open_new_ports()
            self._poll_connections()

    def _poll_connections(self) -> None:
        connections = [*self._serial_connections.values(), *self._socket_connections]
        unthrottled = [connection for connection in connections if connection.update_rate_limit()]
        readers: list[_Connection | socket.socket] = [*unthrottled, self._wakeup_reader]
        if self._listener:
            readers.append(self._listener)
        writers = [connection for connection in connections if connection.session.output_buffer]
        is_throttling = len(unthrottled) < len(connections)
        timeout_s = THROTTLED_POLL_INTERVAL_S if is_throttling else PORT_SCAN_INTERVAL_S
        readable, _, _ = select.select(readers, writers, [], timeout_s)
        if self._wakeup_reader in readable:
            self._wakeup_reader.recv(READ_SIZE_BYTES)
        for connection in connections:
            try:
                connection.transfer_bytes(readable=connection in readable)
            except OSError:
                self._close_connection(connection)
        if self._listener and self._listener in readable:
            self._accept_client(self._listener)

    def _wake_server(self) -> None:
        with suppress(BlockingIOError):
            self._wakeup_writer.send(b"!")

    def _create_connection(
        self, endpoint: serial.Serial | socket.socket, origin: RequestOrigin
    ) -> _Connection:
        return _Connection(endpoint, ControlSession(self._backend, origin, self._wake_server))

    def _open_new_ports(self) -> None:
        self._last_scan_s = time.monotonic()
        for name in set(find_serial_ports()) - set(self._serial_connections):
            # pyserial sets raw mode. The default mode would echo, and translate line endings.
            with suppress(OSError, termios.error):
                port = serial.Serial(name, BAUD_RATE, timeout=0, exclusive=True)
                self._serial_connections[name] = self._create_connection(port, RequestOrigin(name))

    def _accept_client(self, listener: socket.socket) -> None:
        with suppress(OSError):
            client, _ = listener.accept()
            client.setblocking(False)
            connection = self._create_connection(client, _get_socket_origin(client))
            self._socket_connections.append(connection)
        if len(self._socket_connections) > MAX_SOCKET_CLIENTS:
            self._close_connection(self._socket_connections[0])

    def _close_connection(self, connection: _Connection) -> None:
        self._serial_connections = {
            name: other
            for name, other in self._serial_connections.items()
            if other is not connection
        }
        if connection in self._socket_connections:
            self._socket_connections.remove(connection)
        # Closing a serial port that has unsent bytes blocks for 30 s.
        start_thread(connection.endpoint.close)
