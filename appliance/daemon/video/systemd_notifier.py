"""Notifications for systemd, whose watchdog kills the daemon if the frame loop stops."""

import os
import socket
from contextlib import suppress


class SystemdNotifier:
    """Implements `sd_notify`. It does nothing unless `NOTIFY_SOCKET` is set."""

    def __init__(self) -> None:
        address = os.environ.get("NOTIFY_SOCKET", "")
        self._address = "\0" + address[1:] if address.startswith("@") else address
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK)

    def send_state(self, state: str) -> None:
        """Send `state`, such as `READY=1`, without blocking. Errors are ignored."""
        if self._address:
            with suppress(OSError):
                self._socket.sendto(state.encode(), self._address)
