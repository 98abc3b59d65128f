"""V4L2 capture devices.

A USB grabber scales its input to a selectable mode. An HDMI bridge delivers its input's own mode.
"""

import subprocess
from contextlib import suppress
from pathlib import Path

from appliance.common.errors import DeviceError
from appliance.devices import kernel, v4l2_driver
from appliance.devices.device_info import DeviceInfo, DeviceMode
from appliance.devices.fragment import PipelineFragment, quote_property_value

MIN_SMOOTH_FPS = 24
EDID_TIMEOUT_S = 30
CONVERSIONS = {"MJPEG": "MJPEG is decoded in software", "BGRx": "BGRx is repacked"}


def list_sources() -> list[DeviceInfo]:
    """Return the capture devices, best first."""
    candidates = []
    for node in sorted(kernel.DEV.glob("video*")):
        with suppress(OSError), kernel.open_device(node) as descriptor:
            if not v4l2_driver.list_formats(descriptor):
                continue
            name, label = f"v4l2:{_find_stable_path(node)}", v4l2_driver.read_card_name(descriptor)
            try:
                is_bridge, modes = _query_modes(descriptor)
            except DeviceError:  # a bridge without a signal: the tower may be switched off
                is_bridge, modes = True, ()
            conversion = CONVERSIONS.get(modes[0].format, "") if modes else ""
            # A bridge's signal is almost certainly the tower's, but a grabber could be a webcam.
            mode_preference = _compute_mode_preference(modes[0]) if modes else ()
            preference = (bool(modes), is_bridge, mode_preference)
            candidates.append((preference, DeviceInfo(name, label, modes, conversion)))
    candidates.sort(key=lambda candidate: candidate[0], reverse=True)
    return [device for _, device in candidates]


def prepare_source(path: str) -> PipelineFragment:
    """Configure the device at `path`, and return the fragment that captures its best mode."""
    node = Path(path)
    with kernel.open_device(node) as descriptor:
        input_index = v4l2_driver.find_input_without_edid(descriptor)
        if input_index is not None:
            _load_edid(node, input_index)
        if timings := v4l2_driver.query_timings(descriptor):
            v4l2_driver.S_DV_TIMINGS.send_to(descriptor, timings)
        is_bridge, modes = _query_modes(descriptor)
    if not modes:
        raise DeviceError("the capture device has no usable mode")
    mode = modes[0]

    def check_health() -> None:
        with kernel.open_device(node) as descriptor:
            timings = v4l2_driver.query_timings(descriptor)
        if timings and v4l2_driver.parse_timings(timings) != mode._replace(format=""):
            raise DeviceError("the HDMI mode changed")

    description = f"v4l2src device={quote_property_value(node)} ! {_build_caps(mode, is_bridge)}"
    if mode.format == "MJPEG":
        # Otherwise decodebin prefers a hardware decoder, whose frames may stay in GPU memory.
        description += " ! jpegdec"
    fps = round(mode.rate)
    warning = f"Capture at {fps} frames/s" if fps < MIN_SMOOTH_FPS else ""
    return PipelineFragment(description, check_health, warning)


def _compute_mode_preference(mode: DeviceMode) -> tuple[object, ...]:
    """Return a sort key. MJPEG is preferred only where raw video is slow, as it is over USB 2."""
    return (
        min(round(mode.rate), MIN_SMOOTH_FPS),
        mode.size_preference,
        -abs(round(mode.rate) - v4l2_driver.PREFERRED_FPS),
        -list(v4l2_driver.GSTREAMER_FORMATS.values()).index(mode.format),
        mode.rate,
    )


def _build_caps(mode: DeviceMode, is_bridge: bool) -> str:
    fields = f",width={mode.width},height={mode.height}"
    if mode.format == "MJPEG":
        media_type = "image/jpeg"
    else:
        media_type, fields = "video/x-raw", f",format={mode.format}{fields}"
    if mode.interlaced:
        # Without an interlace-mode, v4l2src creates caps for single fields that it cannot parse.
        interleaved = f"{media_type}{fields},interlace-mode=interleaved"
        alternate = f"{media_type}(format:Interlaced){fields},interlace-mode=alternate"
        return f"capsfilter caps={quote_property_value(f'{interleaved}; {alternate}')}"
    if not is_bridge:
        fields += f",framerate={mode.rate.numerator}/{mode.rate.denominator}"
    return media_type + fields


def _query_modes(descriptor: int) -> tuple[bool, tuple[DeviceMode, ...]]:
    """Return whether the device is a bridge, and its modes, best first."""
    if timings := v4l2_driver.query_timings(descriptor):
        mode = v4l2_driver.parse_timings(timings)
        return True, tuple(
            mode._replace(format=v4l2_driver.GSTREAMER_FORMATS[fourcc])
            for fourcc in v4l2_driver.list_formats(descriptor)
        )
    modes = v4l2_driver.list_grabber_modes(descriptor)
    return False, tuple(sorted(modes, key=_compute_mode_preference, reverse=True))


def _find_stable_path(node: Path) -> Path:
    """Return a udev link to `node` that is stable across reboots, or else `node` itself."""
    for directory in ("v4l/by-id", "v4l/by-path"):
        for link in sorted(kernel.DEV.glob(f"{directory}/*")):
            if link.resolve() == node:
                return link
    return node


def _load_edid(node: Path, input_index: int) -> None:
    """Give the input an EDID. Without one the tower detects no monitor, and sends no signal."""
    command = ["v4l2-ctl", "--device", str(node), "--set-edid", f"pad={input_index},type=hdmi"]
    try:
        subprocess.run(command, check=True, capture_output=True, timeout=EDID_TIMEOUT_S)
    except (OSError, subprocess.SubprocessError) as error:
        raise DeviceError("v4l2-ctl could not load an EDID") from error
