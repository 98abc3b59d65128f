"""The part of a GStreamer pipeline that accesses one device."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class PipelineFragment:
    """A device that is ready to be opened.

    Attributes:
        description: Its elements, in gst-launch syntax.
        check_health: Detects faults that GStreamer does not report. It is called a few times per
            second, outside the video thread, and raises `DeviceError` to have the device reopened.
        warning: Text for the status strip while the device is in use.
    """

    description: str
    check_health: Callable[[], None] = lambda: None
    warning: str = ""


def quote_property_value(value: object) -> str:
    """Return `value` quoted, so that gst-launch syntax parses it as one property value."""
    escaped = str(value).replace("\\", "\\\\").replace('"', '\\"')
    return f'"{escaped}"'
