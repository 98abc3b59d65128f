"""Redirection of what C libraries print on file descriptor 2, bypassing `sys.stderr`."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

STDERR_DESCRIPTOR = 2

# The descriptor is process-wide, so two overlapping redirections would restore the wrong target.
_REDIRECTION_LOCK = threading.RLock()


@contextmanager
def redirect_native_stderr(target_descriptor: int) -> Iterator[None]:
    """Send the process's standard error to `target_descriptor` until the context exits."""
    with _REDIRECTION_LOCK:
        original_descriptor = os.dup(STDERR_DESCRIPTOR)
        try:
            os.dup2(target_descriptor, STDERR_DESCRIPTOR)
            yield
        finally:
            os.dup2(original_descriptor, STDERR_DESCRIPTOR)
            os.close(original_descriptor)


def write_native_stderr(data: bytes) -> None:
    """Write `data` to the real standard error, after any other thread's redirection has ended."""
    with _REDIRECTION_LOCK:
        os.write(STDERR_DESCRIPTOR, data)
