"""ALSA speakers: on USB, in the monitor, or on the headphone jack."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from appliance.common.errors import DeviceError
from appliance.devices import kernel
from appliance.devices.device_info import DeviceInfo
from appliance.devices.fragment import PipelineFragment, quote_property_value
from appliance.devices.kernel import IoctlRequest

# From sound/asound.h.
CARD_INFO = IoctlRequest(0x81785501, "", "8x16s16s32s")
ELEM_READ = IoctlRequest(0xC4C85512, "16x44s", "72xq")

BUFFER_US, PERIOD_US = 40_000, 10_000  # alsasink's default buffer would delay each tone by 200 ms
HDA_DRIVERS = ("HDA-Intel", "tegra-hda")
ANALOGUE_JACKS = ("Headphone Jack", "Front Headphone Jack", "Line Out Jack")
IGNORED_CARDS = ("APE",)  # a Jetson's audio router, which is connected only to header pins
USB_RANK, HDMI_RANK, ANALOGUE_RANK = 0, 1, 2


class AlsaOutput(NamedTuple):
    """A playback device.

    Attributes:
        rank: Its order of preference. The lowest is the best.
        name: Its ALSA name.
        label: Its description for the user.
        control_node: Its card's control device.
        jacks: The names of the controls that can report whether something is plugged in.
    """

    rank: int
    name: str
    label: str
    control_node: Path
    jacks: tuple[str, ...]

    def is_plugged_in(self) -> bool:
        """Return whether a jack is in use, or True if the card has no jack detection.

        An empty jack accepts samples without any error.
        """
        jack_states = []
        with kernel.open_device(self.control_node) as descriptor:
            for jack in self.jacks:
                with suppress(FileNotFoundError):
                    jack_states.append(ELEM_READ.send_to(descriptor, jack.encode())[0])
        return not jack_states or any(jack_states)


def list_speakers() -> list[DeviceInfo]:
    """Return the outputs that are plugged in, best first."""
    speakers = []
    for output in sorted(_list_outputs()):
        with suppress(OSError):
            if output.is_plugged_in():
                speakers.append(DeviceInfo(output.name, output.label))
    return speakers


def prepare_speaker(name: str) -> PipelineFragment:
    """Return the fragment for the ALSA device `name`, which need not be one that is listed."""
    output = next((output for output in _list_outputs() if output.name == name), None)

    def check_health() -> None:
        if output and not output.is_plugged_in():
            raise DeviceError("the speaker is unplugged")

    check_health()
    return PipelineFragment(
        f"alsasink device={quote_property_value(name)} buffer-time={BUFFER_US} "
        f"latency-time={PERIOD_US} sync=false",
        check_health,
    )


def _list_outputs() -> Iterator[AlsaOutput]:
    for control_node in sorted(kernel.DEV.glob("snd/controlC*")):
        with suppress(OSError):
            yield from _list_card_outputs(control_node)


def _list_card_outputs(control_node: Path) -> Iterator[AlsaOutput]:
    """Names contain the card's ID, because its number depends on the order of discovery."""
    with kernel.open_device(control_node) as descriptor:
        card_id, driver, label = map(kernel.decode_c_string, CARD_INFO.send_to(descriptor))
    if card_id in IGNORED_CARDS:
        return
    streams = _list_playback_streams(control_node.name.removeprefix("controlC"))
    hdmi_numbers = [number for number, title in streams if "HDMI" in title]
    for index, number in enumerate(hdmi_numbers):
        # Only ALSA's `hdmi` device enables the digital output, and only HDA cards have one.
        if driver in HDA_DRIVERS:
            name = f"hdmi:CARD={card_id},DEV={index}"
        else:
            name = f"plughw:CARD={card_id},DEV={number}"
        jacks = (f"HDMI/DP,pcm={number} Jack",)
        yield AlsaOutput(HDMI_RANK, name, f"{label}, monitor", control_node, jacks)
    if other_numbers := [number for number, _ in streams if number not in hdmi_numbers]:
        rank = USB_RANK if driver == "USB-Audio" else ANALOGUE_RANK
        name = f"plughw:CARD={card_id},DEV={other_numbers[0]}"
        yield AlsaOutput(rank, name, label, control_node, ANALOGUE_JACKS)


def _list_playback_streams(card_number: str) -> list[tuple[int, str]]:
    """Return the device number and title of each playback stream of a card, by number."""
    listing = (kernel.PROC / "asound/pcm").read_text(errors="replace")
    pattern = rf"^0*{card_number}-(\d+): (.*?) : .*playback \d"
    matches = re.findall(pattern, listing, re.MULTILINE)
    return sorted((int(number), title) for number, title in matches)
