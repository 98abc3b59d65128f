"""A video frame in its source's native pixel format."""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from appliance.common.boxes import Box

Pixels = NDArray[np.uint8]
FieldOrder = Literal["progressive", "top-first", "bottom-first"]
ColourMatrix = Literal["bt601", "bt709", "bt2020"]


class PlaneLayout(NamedTuple):
    """The layout of one plane, in cells: the smallest groups of bytes that repeat.

    `channels` has one letter per byte of a cell. A cell covers `cell_width` × `cell_height` pixels.
    """

    channels: str
    cell_width: int = 1
    cell_height: int = 1


PLANE_LAYOUTS: dict[str, tuple[PlaneLayout, ...]] = {
    "YUYV": (PlaneLayout("YUYV", 2),),
    "UYVY": (PlaneLayout("UYVY", 2),),
    "NV12": (PlaneLayout("Y"), PlaneLayout("UV", 2, 2)),
    "I420": (PlaneLayout("Y"), PlaneLayout("U", 2, 2), PlaneLayout("V", 2, 2)),
    "I422": (PlaneLayout("Y"), PlaneLayout("U", 2), PlaneLayout("V", 2)),
    "I444": (PlaneLayout("Y"), PlaneLayout("U"), PlaneLayout("V")),
    "BGR": (PlaneLayout("BGR"),),
    "RGB": (PlaneLayout("RGB"),),
}


@dataclass(frozen=True, eq=False)
class Frame:
    """One video frame or still image.

    Attributes:
        format: The pixel format, a key of `PLANE_LAYOUTS`.
        planes: Arrays of rows × cells × channels, with the source's strides.
        number: The frame's index in its video, from 0.
        time_us: The timestamp in microseconds.
        matrix: The colour matrix of a YUV format.
        full_range: Whether YUV levels use 0 to 255 rather than the limited range.
        field_order: The interlacing that the source reports.
        pixel_aspect: The width and height of one pixel, as a ratio.
    """

    format: str
    planes: tuple[Pixels, ...]
    number: int = 0
    time_us: int = 0
    matrix: ColourMatrix = "bt709"
    full_range: bool = False
    field_order: FieldOrder = "progressive"
    pixel_aspect: tuple[int, int] = (1, 1)

    @property
    def layout(self) -> tuple[PlaneLayout, ...]:
        """The layout of each plane."""
        return PLANE_LAYOUTS[self.format]

    @property
    def width(self) -> int:
        """The width in pixels."""
        return int(self.planes[0].shape[1]) * self.layout[0].cell_width

    @property
    def height(self) -> int:
        """The height in pixels."""
        return int(self.planes[0].shape[0])

    @property
    def bounds(self) -> Box:
        """The box that covers the whole frame."""
        return Box(0, 0, self.width, self.height)

    def copy(self) -> "Frame":
        """Return a copy that shares no memory with this frame."""
        return replace(self, planes=tuple(plane.copy() for plane in self.planes))

    def empty_like(self) -> "Frame":
        """Return a frame with the same properties and uninitialized pixels."""
        return replace(self, planes=tuple(np.empty(plane.shape, np.uint8) for plane in self.planes))

    def copy_to(self, canvas: "Frame") -> None:
        """Copy the pixels to `canvas`, which must have the same format and size."""
        for target, plane in zip(canvas.planes, self.planes, strict=True):
            target[:] = plane

    def crop_planes(self, box: Box) -> list[Pixels]:
        """Return a view of each plane that holds all cells that `box` intersects."""
        x1, y1, x2, y2 = (max(0, int(edge)) for edge in box)
        # -(-a // b) is integer division that rounds up.
        return [
            plane[y1 // height : -(-y2 // height), x1 // width : -(-x2 // width)]
            for plane, (_, width, height) in zip(self.planes, self.layout, strict=True)
        ]
