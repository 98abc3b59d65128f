"""Checks of GStreamer and of the devices that the daemon would use."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from appliance.common.errors import DeviceError
from appliance.devices import kernel
from appliance.devices.catalogue import ROLE_LABELS, DeviceRole, list_devices, prepare_device
from appliance.devices.device_info import DeviceInfo
from appliance.devices.evdev import DeviceBusyError, KeyEventReader
from appliance.diagnostics.finding import Finding

MAX_LISTED_MODES = 8
GSTREAMER_PACKAGES = {  # keyed by an element that only this package provides
    "appsink": "gstreamer1.0-plugins-base",
    "v4l2src": "gstreamer1.0-plugins-good",
    "kmssink": "gstreamer1.0-plugins-bad",
    "alsasink": "gstreamer1.0-alsa",
}
BINDING_PACKAGES = "python3-gi python3-gst-1.0 gir1.2-gst-plugins-base-1.0"


class _RoleCheck(NamedTuple):
    node_pattern: str  # relative to /dev
    setting_key: str
    missing_remedy: str
    slow_remedy: str = ""


ROLE_CHECKS: dict[DeviceRole, _RoleCheck] = {
    "source": _RoleCheck(
        "video*",
        "video.source",
        "Connect the capture device, switch the tower on, and check the cable between them. "
        "A DeckLink card needs Blackmagic's Desktop Video driver.",
        "Connect the capture device to a USB 3 port, without a hub.",
    ),
    "sink": _RoleCheck(
        "dri/card*",
        "video.sink",
        "Connect the second monitor and switch it on. "
        "A Jetson needs nvidia-l4t-gstreamer, and a reboot after the installer has run.",
        "Use a monitor and a cable that support 1920x1080 at 50 Hz or more.",
    ),
    "speaker": _RoleCheck(
        "snd/controlC*",
        "sound.device",
        "Connect a speaker to USB or the headphone jack, or use a monitor that has one.",
    ),
}


def check_gstreamer() -> Finding:
    """Return whether GStreamer, its Python bindings and the required plugins are installed."""
    try:
        from appliance.devices.gstreamer import Gst
    except DeviceError:
        remedy = (
            f"sudo apt-get install {BINDING_PACKAGES}; "
            "a virtual environment needs system site packages."
        )
        return Finding("gstreamer", "problem", "Python cannot import it", remedy)
    missing_packages = [
        package
        for element, package in GSTREAMER_PACKAGES.items()
        if not Gst.ElementFactory.find(element)
    ]
    if not hasattr(Gst.MapInfo, "__enter__"):
        missing_packages.append("python3-gst-1.0")
    if missing_packages:
        remedy = "sudo apt-get install " + " ".join(missing_packages)
        return Finding("gstreamer", "problem", "packages are missing", remedy)
    return Finding("gstreamer", "ok", Gst.version_string())


def check_device(role: DeviceRole, setting: str, last_used_name: str) -> Iterator[Finding]:
    """Yield the findings for the device that `setting` selects for `role`.

    "auto" prefers `last_used_name`, as the daemon does. The device is prepared but not started,
    because the running daemon may hold it.
    """
    topic, check = ROLE_LABELS[role], ROLE_CHECKS[role]
    for node in sorted(kernel.DEV.glob(check.node_pattern)):
        if not os.access(node, os.R_OK | os.W_OK):
            remedy = f"Run this with sudo, or add your user to the group {node.group()}."
            yield Finding(topic, "warning", f"{node} cannot be opened", remedy)
    devices = list_devices(role)
    names = [device.name for device in devices]
    details = tuple(line for device in devices for line in _describe_device(device))
    if setting == "none" or (role != "speaker" and setting.startswith(("file:", "phantom"))):
        remedy = f"For live use, set {check.setting_key} to auto."
        yield Finding(topic, "warning", f"{check.setting_key} is {setting}", remedy, details)
    elif setting != "auto":
        remedy = f"{check.missing_remedy} Or set {check.setting_key} to auto."
        yield _check_named_device(role, setting, remedy, details)
    elif names:
        name = last_used_name if last_used_name in names else names[0]
        yield _check_named_device(role, name, check.missing_remedy, details)
    else:
        yield Finding(topic, "problem", "none found", check.missing_remedy)


def check_pedal(setting: str) -> Iterator[Finding]:
    """Yield the finding, if any, for the value `setting` of `pedal.device`.

    A pedal is optional and cannot be distinguished from a keyboard, so candidates are only listed.
    """
    candidates = tuple(map(str, sorted(kernel.DEV.glob("input/by-id/*-event-*"))))
    if setting == "none":
        if candidates:
            yield Finding("pedal", "ok", "none is set; pedal.device can be one of", "", candidates)
        return
    try:
        KeyEventReader(Path(setting)).close()
    except DeviceBusyError:
        pass  # the running daemon holds it
    except DeviceError as error:
        remedy = "Connect it, or correct pedal.device. The user must be in the group input."
        yield Finding("pedal", "warning", f"{setting}: {error}", remedy, candidates)
        return
    yield Finding("pedal", "ok", setting)


def _describe_device(device: DeviceInfo) -> Iterator[str]:
    yield f"{device.name} ({device.label})"
    if device.modes:
        modes = ", ".join(map(str, device.modes[:MAX_LISTED_MODES]))
        if len(device.modes) > MAX_LISTED_MODES:
            modes += f" and {len(device.modes) - MAX_LISTED_MODES} more"
        yield f"  modes, best first: {modes}"
    if device.modes or device.conversion:
        yield f"  conversion: {device.conversion or 'none'}"


def _check_named_device(
    role: DeviceRole, name: str, missing_remedy: str, details: tuple[str, ...]
) -> Finding:
    topic, check = ROLE_LABELS[role], ROLE_CHECKS[role]
    try:
        fragment = prepare_device(role, name)
    except DeviceError as error:
        return Finding(topic, "problem", f"{name}: {error}", missing_remedy, details)
    details += (f"pipeline: {fragment.description}",)
    try:
        _validate_pipeline(role, fragment.description)
    except DeviceError as error:
        remedy = (
            f"Correct {check.setting_key}, or install the driver or GStreamer plugin that it needs."
        )
        return Finding(topic, "problem", f"{name}: {error}", remedy, details)
    if fragment.warning:
        return Finding(topic, "warning", f"{name}: {fragment.warning}", check.slow_remedy, details)
    return Finding(topic, "ok", name, "", details)


def _validate_pipeline(role: DeviceRole, description: str) -> None:
    from appliance.devices.gstreamer import GstPipeline

    pipeline = GstPipeline(
        f"{description} ! appsink" if role == "source" else f"appsrc ! {description}"
    )
    if role == "speaker":  # only ALSA can validate a device name
        try:
            pipeline.open_devices()
        except DeviceError as error:
            if "used by another application" not in str(error):
                raise
        pipeline.close()
