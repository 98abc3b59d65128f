"""A message channel between two of the daemon's processes."""

import pickle
import select
import socket
from collections.abc import Iterator

from appliance.common.errors import DeviceError

MAX_MESSAGE_BYTES = 128 << 10
PEER_STOPPED = "stopped"


class Channel:
    """Sends and receives pickled objects on `endpoint`, a `SOCK_SEQPACKET` socket.

    Only `wait_for_messages` blocks, and a message arrives complete or not at all, so a stalled
    or killed peer cannot delay the video process. Sending and receiving raise `DeviceError`
    after the peer has closed its endpoint.
    """

    def __init__(self, endpoint: socket.socket) -> None:
        endpoint.setblocking(False)
        self._socket = endpoint

    def fileno(self) -> int:
        """Return the socket's file descriptor, for `select`."""
        return self._socket.fileno()

    def send(self, message: object) -> bool:
        """Send `message`. Return False, and send nothing, if the peer's buffer is full."""
        try:
            self._socket.send(pickle.dumps(message))
        except BlockingIOError:
            return False
        except OSError as error:
            raise DeviceError(PEER_STOPPED) from error
        return True

    def receive(self) -> Iterator[object]:
        """Yield every message that has already arrived."""
        while True:
            try:
                data = self._socket.recv(MAX_MESSAGE_BYTES)
            except BlockingIOError:
                return
            except OSError:
                data = b""
            if not data:
                raise DeviceError(PEER_STOPPED)
            yield pickle.loads(data)

    def has_messages(self) -> bool:
        """Return whether a message has arrived or the peer has closed its endpoint."""
        readable, _, _ = select.select([self._socket], [], [], 0)
        return bool(readable)

    def wait_for_messages(self, timeout_s: float | None = None) -> list[object]:
        """Wait up to `timeout_s` (None: indefinitely) and return all messages that arrived."""
        select.select([self._socket], [], [], timeout_s)
        return list(self.receive())

    def close(self) -> None:
        """Close this endpoint."""
        self._socket.close()
