"""The description of a device that discovery provides, before the device is opened."""

from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

FULL_HD_WH = (1920, 1080)


class DeviceMode(NamedTuple):
    """A video mode. `rate` is in frames per second, or in fields per second if `interlaced`.

    `format` is GStreamer's name for the pixel format, or empty for a monitor.
    """

    width: int
    height: int
    rate: Fraction
    interlaced: bool = False
    format: str = ""

    def __str__(self) -> str:
        scan, rate = "i" if self.interlaced else "p", round(float(self.rate), 2)
        return f"{self.width}x{self.height}{scan}{rate:g} {self.format}".strip()

    @property
    def size_preference(self) -> tuple[bool, int]:
        """A sort key that is highest for full HD. More pixels cost time, and do not help."""
        pixel_count = self.width * self.height
        if self.width <= FULL_HD_WH[0] and self.height <= FULL_HD_WH[1]:
            return True, pixel_count
        return False, -pixel_count


@dataclass(frozen=True)
class DeviceInfo:
    """A device that is present.

    Attributes:
        name: Its name, as written in the settings.
        label: Its description for the user.
        modes: Its video modes. The first is the one that is used.
        conversion: A description of any conversion applied to its frames.
    """

    name: str
    label: str
    modes: tuple[DeviceMode, ...] = ()
    conversion: str = ""
