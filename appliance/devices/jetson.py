"""A Jetson's monitor, through NVIDIA's own GStreamer elements."""

from appliance.common.errors import DeviceError
from appliance.devices import drm, kernel, kms
from appliance.devices.device_info import DeviceInfo
from appliance.devices.fragment import PipelineFragment
from appliance.devices.scaling import build_scaling_elements


def list_sinks() -> list[DeviceInfo]:
    """Return the Jetson's monitor, or nothing on other hardware."""
    monitor = _find_monitor()
    return [kms.describe_monitor("jetson", monitor.connector, monitor)] if monitor else []


def prepare_sink(_argument: str) -> PipelineFragment:
    """Return the fragment that displays on the Jetson's monitor. The name takes no argument."""
    monitor = _find_monitor()
    if monitor is None:
        raise DeviceError("no monitor on a Jetson's output")
    mode = kms.rank_modes(monitor.modes)[0]
    # Without `set_mode` the sink switches to the monitor's largest mode, and draws in a corner of
    # it. With it, the sink selects the mode as kmssink does. Neither NVIDIA element reads a YUV
    # frame's colour matrix or range, so they receive RGB.
    return PipelineFragment(
        f"{build_scaling_elements(mode.width, mode.height, 'BGRx')} ! nvvidconv ! "
        "video/x-raw(memory:NVMM),format=BGRx ! nvdrmvideosink set_mode=true sync=false",
        monitor.check_health,
        kms.get_refresh_warning(mode),
    )


def _find_monitor() -> drm.Monitor | None:
    # An NVIDIA card in a PC has the same driver, but not these elements.
    board_path = kernel.PROC / "device-tree/compatible"
    if not board_path.exists() or b"nvidia,tegra" not in board_path.read_bytes():
        return None
    monitors = (monitor for monitor in drm.list_monitors() if monitor.driver == "nvidia-drm")
    return next(monitors, None)
