"""Driver queries by ioctl: those that GStreamer lacks, or that are too frequent for a program."""

import fcntl
import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

DEV, SYS, PROC = Path("/dev"), Path("/sys"), Path("/proc")
IOC_SIZE_SHIFT, IOC_SIZE_MASK = 16, 0x3FFF  # a request code contains the size of its structure


class IoctlRequest(NamedTuple):
    """The ioctl `code` of a 64-bit kernel.

    `input_format` and `output_format` are `struct` formats for the start of its structure.
    """

    code: int
    input_format: str
    output_format: str

    def send_to(self, descriptor: int, *values: object) -> tuple[Any, ...]:
        """Call the ioctl on `descriptor` with the input `values`, and return the output values."""
        structure = bytearray((self.code >> IOC_SIZE_SHIFT) & IOC_SIZE_MASK)
        struct.pack_into("=" + self.input_format, structure, 0, *values)
        fcntl.ioctl(descriptor, self.code, structure)
        return struct.unpack_from("=" + self.output_format, structure)


@contextmanager
def open_device(path: Path) -> Iterator[int]:
    """Yield a file descriptor for the device node `path`.

    Hold it only briefly: a device that is reconnected while open gets a new node number.
    """
    descriptor = os.open(path, os.O_RDWR | os.O_NONBLOCK | os.O_NOCTTY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def decode_c_string(buffer: bytes) -> str:
    """Return the text in `buffer` before its first NUL byte."""
    return buffer.partition(b"\0")[0].decode(errors="replace")
