"""The exceptions that are reported to the user, and helpers that format their messages."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError

MAX_LISTED_ERRORS = 10


class EndowatchError(Exception):
    """The base class of expected failures. The message is one line that names the cause.

    The command line prints the message without a traceback and exits with status 2.
    """


class InputError(EndowatchError):
    """A file, option, setting or model is invalid."""


class DeviceError(EndowatchError):
    """A device or child process is missing or has failed. The message fits the status strip."""


class StorageError(EndowatchError):
    """A disk is full, read-only, failing or not responding."""


class OperationTimeoutError(EndowatchError):
    """An operation did not finish within its timeout."""


class ProcessCrashedError(EndowatchError):
    """A child process exited before it returned its result."""


def get_error_reason(error: BaseException) -> str:
    """Return the message of `error`; for an `OSError`, without the error number and path."""
    return getattr(error, "strerror", None) or str(error)


def format_validation_error(error: "ValidationError") -> str:
    """Return the first failure in `error` as `field.path: message`."""
    failure = error.errors()[0]
    location = ".".join(map(str, failure["loc"]))
    return f"{location}: {failure['msg']}" if location else failure["msg"]


def join_error_messages(messages: Sequence[str]) -> str:
    """Return one line with the first of `messages` and up to `MAX_LISTED_ERRORS` others."""
    first, *others = messages
    if not others:
        return first
    listed = "; ".join(others[:MAX_LISTED_ERRORS])
    if len(others) > MAX_LISTED_ERRORS:
        listed += "; ..."
    return f"{first} (and {len(others)} more: {listed})"
