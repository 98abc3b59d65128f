"""A window on a desktop, for evaluating the appliance without a second monitor."""

import os

from appliance.common.errors import DeviceError
from appliance.devices.device_info import DeviceInfo
from appliance.devices.fragment import PipelineFragment


def list_sinks() -> list[DeviceInfo]:
    """Return the window if a Wayland or X11 desktop is running."""
    display = os.environ.get("WAYLAND_DISPLAY") or os.environ.get("DISPLAY")
    return [DeviceInfo("window", display, conversion="scaled to the window")] if display else []


def prepare_sink(_argument: str) -> PipelineFragment:
    """Return the fragment that displays in a window. The name takes no argument."""
    if not list_sinks():  # autovideosink would discard the frames without an error
        raise DeviceError("no desktop for a window")
    return PipelineFragment("videoconvert ! videoscale ! autovideosink sync=false")
