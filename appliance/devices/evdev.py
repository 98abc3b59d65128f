"""Key presses from a foot pedal or keypad, through the kernel's evdev interface."""

import errno
import fcntl
import os
import stat
import struct
from pathlib import Path

from appliance.common.errors import DeviceError

INPUT_EVENT = struct.Struct("llHHi")  # struct input_event: seconds, microseconds, type, code, value
EV_KEY, KEY_PRESSED = 1, 1  # a release has the value 0, and an auto-repeat 2
EVIOCGRAB = 0x40044590
MAX_EVENTS_PER_READ = 64
# The status strip and the journal show these messages.
ABSENT_MESSAGE, WRONG_TYPE_MESSAGE = "not plugged in", "not an input device"


class DeviceBusyError(DeviceError):
    """Another process has exclusive access to the input device."""


class KeyEventReader:
    """Reads `path`: an event device, or a named pipe to which a program writes the same events.

    The constructor and the methods raise `DeviceError` if it is absent or of another type.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        try:
            mode = path.stat().st_mode
            if not (stat.S_ISFIFO(mode) or stat.S_ISCHR(mode)):
                raise DeviceError(WRONG_TYPE_MESSAGE)
            # A terminal named by mistake must not become the controlling terminal: its hang-up
            # would kill this process.
            flags = os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY
            self._file = os.fdopen(os.open(path, flags), "rb", buffering=0)
        except FileNotFoundError as error:
            raise DeviceError(ABSENT_MESSAGE) from error
        except OSError as error:
            raise DeviceError(error.strerror) from error
        if stat.S_ISCHR(mode):
            self._grab_device()

    def read_pressed_keys(self) -> list[int]:
        """Return the codes of the keys that were pressed since the last call, without blocking."""
        try:
            data = self._file.read(INPUT_EVENT.size * MAX_EVENTS_PER_READ) or b""
            events = list(INPUT_EVENT.iter_unpack(data))
        except (OSError, ValueError) as error:  # ValueError: closed after `check_health` failed
            raise DeviceError(ABSENT_MESSAGE) from error
        except struct.error as error:
            raise DeviceError(WRONG_TYPE_MESSAGE) from error
        return [
            code
            for _, _, event_type, code, value in events
            if event_type == EV_KEY and value == KEY_PRESSED
        ]

    def check_health(self) -> None:
        """Raise `DeviceError` if the path no longer refers to the open device."""
        if not self._path.exists():
            raise DeviceError(ABSENT_MESSAGE)
        if not os.path.samestat(self._path.stat(), os.fstat(self._file.fileno())):
            raise DeviceError(ABSENT_MESSAGE)

    def close(self) -> None:
        """Close the device."""
        self._file.close()

    def _grab_device(self) -> None:
        """Take exclusive access, so that key presses do not also reach the console."""
        try:
            fcntl.ioctl(self._file, EVIOCGRAB, 1)
        except OSError as error:
            self.close()
            if error.errno == errno.EBUSY:
                raise DeviceBusyError("in use") from error
            raise DeviceError(WRONG_TYPE_MESSAGE) from error
