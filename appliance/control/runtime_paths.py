"""The locations of the daemon's state directory, journal and control socket."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

SOCKET_NAME = "control.sock"
INSTALLED_STATE_DIRECTORY = Path("/var/lib/endowatch")
INSTALLED_RUNTIME_DIRECTORY = Path("/run/endowatch")
GADGET_USB_ID = (0x0525, 0xA4A7)  # the vendor and product ID of Linux's USB serial gadget
MAX_SOCKET_ADDRESS_BYTES = 100


def get_default_state_directory() -> Path:
    """Return systemd's `STATE_DIRECTORY` if it is set, otherwise the user's XDG directory."""
    state_home = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state")
    return Path(os.environ.get("STATE_DIRECTORY") or state_home / "endowatch")


def get_journal_directory(state_directory: Path) -> Path:
    """Return the directory of the journal in `state_directory`."""
    return state_directory / "journal"


def get_socket_path(state_directory: Path) -> Path:
    """Return the socket's path: in `RUNTIME_DIRECTORY` if set, otherwise in `state_directory`."""
    return Path(os.environ.get("RUNTIME_DIRECTORY") or state_directory) / SOCKET_NAME


@contextmanager
def open_socket_address(socket_path: Path) -> Iterator[str]:
    """Yield an address for `socket_path` that is short enough for `bind` and `connect`.

    A longer path is reached through a file descriptor of its directory.
    """
    if len(bytes(socket_path)) <= MAX_SOCKET_ADDRESS_BYTES:
        yield str(socket_path)
        return
    descriptor = os.open(socket_path.parent, os.O_RDONLY)
    try:
        yield f"/proc/self/fd/{descriptor}/{socket_path.name}"
    finally:
        os.close(descriptor)
