"""Blackmagic DeckLink SDI cards, which have their own driver and no V4L2 node."""

from appliance.common.errors import DeviceError
from appliance.devices import kernel
from appliance.devices.device_info import FULL_HD_WH, DeviceInfo
from appliance.devices.fragment import PipelineFragment
from appliance.devices.scaling import build_scaling_elements

FRAME_INTERVAL_NS = 1_000_000_000 // 60


def list_sources() -> list[DeviceInfo]:
    """Return the DeckLink devices as inputs."""
    return _list_devices("10-bit video is converted to 8 bits")


def list_sinks() -> list[DeviceInfo]:
    """Return the DeckLink devices as outputs."""
    return _list_devices("scaled to 1920x1080p60 and converted to UYVY")


def prepare_source(device_number: str) -> PipelineFragment:
    """Return the fragment that captures from `device_number`."""
    _require_device(device_number)
    # By default the element queues five frames, and generates frames when there is no signal.
    return PipelineFragment(
        f"decklinkvideosrc device-number={device_number} mode=auto buffer-size=1 "
        "drop-no-signal-frames=true"
    )


def prepare_sink(device_number: str) -> PipelineFragment:
    """Return the fragment that displays on `device_number`."""
    _require_device(device_number)
    # The sink accepts only caps with its mode's frame rate. They are overwritten, because videorate
    # would delay each frame. The card plays a frame at its timestamp, which must be in the future.
    return PipelineFragment(
        f"{build_scaling_elements(*FULL_HD_WH, 'UYVY')},colorimetry=bt709 ! "
        'capssetter caps="video/x-raw,framerate=60/1,interlace-mode=progressive" ! '
        f"decklinkvideosink device-number={device_number} mode=1080p60 "
        f"ts-offset={2 * FRAME_INTERVAL_NS} sync=false"
    )


def _count_devices() -> int:
    return sum(node.name.startswith(("io", "dv")) for node in kernel.DEV.glob("blackmagic/*"))


def _list_devices(conversion: str) -> list[DeviceInfo]:
    return [
        DeviceInfo(f"decklink:{number}", "DeckLink", conversion=conversion)
        for number in range(_count_devices())
    ]


def _require_device(device_number: str) -> None:
    if device_number not in map(str, range(_count_devices())):
        raise DeviceError(f"no DeckLink device {device_number}")
