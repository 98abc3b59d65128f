"""A monitor driven directly through kernel mode setting (KMS), without a desktop."""

from appliance.common.errors import DeviceError
from appliance.devices import drm
from appliance.devices.device_info import DeviceInfo, DeviceMode
from appliance.devices.fragment import PipelineFragment, quote_property_value
from appliance.devices.scaling import build_scaling_elements

MIN_SMOOTH_FPS = 50
ASPECT_TOLERANCE = 0.02
BUILT_IN_CONNECTORS = ("eDP", "LVDS", "DSI")


def list_sinks() -> list[DeviceInfo]:
    """Return the connected monitors, with built-in panels last."""
    return [
        describe_monitor(f"kms:{monitor.connector}", monitor.driver, monitor)
        for monitor in _list_monitors()
    ]


def prepare_sink(connector: str) -> PipelineFragment:
    """Return the fragment that displays on `connector`, or on the best monitor if that is empty."""
    monitors = (monitor for monitor in _list_monitors() if connector in ("", monitor.connector))
    monitor = next(monitors, None)
    if monitor is None:
        raise DeviceError(f"no monitor on {connector}" if connector else "no monitor")
    mode = rank_modes(monitor.modes)[0]
    # Every display controller accepts BGRx. With mode setting, a frame costs one page flip. Without
    # it, kmssink waits for two blanking periods and shows half of the frames.
    return PipelineFragment(
        f"{build_scaling_elements(mode.width, mode.height, 'BGRx')} ! "
        f"kmssink driver-name={quote_property_value(monitor.driver)} "
        f"connector-id={monitor.connector_id} force-modesetting=true sync=false",
        monitor.check_health,
        get_refresh_warning(mode),
    )


def rank_modes(modes: tuple[DeviceMode, ...]) -> tuple[DeviceMode, ...]:
    """Return the selectable ones of a monitor's `modes`, best first.

    kmssink selects the first mode of a given size, whatever its rate, so only those are selectable.
    A monitor stretches a mode whose aspect ratio differs from that of its first mode.
    """
    first_by_size = {(mode.width, mode.height): mode for mode in reversed(modes)}
    native_aspect = modes[0].width / modes[0].height

    def compute_preference(mode: DeviceMode) -> tuple[object, ...]:
        has_native_aspect = abs(mode.width / mode.height / native_aspect - 1) < ASPECT_TOLERANCE
        return min(_get_fps(mode), MIN_SMOOTH_FPS), has_native_aspect, mode.size_preference

    return tuple(sorted(first_by_size.values(), key=compute_preference, reverse=True))


def get_refresh_warning(mode: DeviceMode) -> str:
    """Return the status strip's warning if `mode` is too slow, and otherwise an empty string."""
    fps = _get_fps(mode)
    return f"Monitor at {fps} frames/s" if fps < MIN_SMOOTH_FPS else ""


def describe_monitor(name: str, label: str, monitor: drm.Monitor) -> DeviceInfo:
    """Return `monitor` as a device with the given `name` and `label`."""
    modes = rank_modes(monitor.modes)
    conversion = f"scaled to {modes[0].width}x{modes[0].height} and converted to RGB"
    return DeviceInfo(name, label, modes, conversion)


def _get_fps(mode: DeviceMode) -> int:
    return round(mode.rate / 2 if mode.interlaced else mode.rate)


def _list_monitors() -> list[drm.Monitor]:
    return sorted(
        drm.list_monitors(), key=lambda monitor: monitor.connector.startswith(BUILT_IN_CONNECTORS)
    )
