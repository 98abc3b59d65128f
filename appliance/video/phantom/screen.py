"""The video processor's screen around the picture area, in a native pixel format."""

from dataclasses import replace

import cv2
import numpy as np

from appliance.common.boxes import Box
from appliance.video.colour import get_from_rgb_matrix
from appliance.video.convert import convert_rgb_to_frame
from appliance.video.frame import Frame, Pixels

PICTURE_ASPECT = 1.15
CORNER_FRACTION = 0.17  # of the picture area's height
BACKGROUND_COLOUR, TEXT_COLOUR = (14, 14, 16), (215, 215, 215)
INSET_COLOUR, SCOPE_COLOUR = (40, 180, 140), (70, 84, 88)
CAPTION = ("DRAWN PHANTOM", "No patient", "", "White light", "Enh: A3   Iris: auto")
# The endoscope's shape in the scope-position inset, in fractions of the inset's size.
SCOPE_PATH = ((0.5, 0.95), (0.52, 0.72), (0.74, 0.66), (0.76, 0.2), (0.5, 0.32), (0.26, 0.22))


def create_octagon_mask(width: int, height: int) -> Pixels:
    """Return a `width` × `height` mask that is 255 inside the octagonal field of view."""
    corner = CORNER_FRACTION * height
    xs = (corner, width - corner, width, width, width - corner, corner, 0, 0)
    ys = (0, 0, corner, height - corner, height, height, height - corner, corner)
    mask = np.zeros((height, width), np.uint8)
    cv2.fillConvexPoly(mask, np.column_stack([xs, ys]).astype(np.int32), (255,))
    return mask


def _render_background(width: int, height: int, area: Box) -> Pixels:
    rgb = np.full((height, width, 3), BACKGROUND_COLOUR, np.uint8)
    unit = min(area.x1 / 16, height / 30)
    font, thickness = cv2.FONT_HERSHEY_SIMPLEX, max(1, round(unit / 18))
    for row, text in enumerate(CAPTION):
        origin = (round(unit), round(unit * (2 + 1.4 * row)))
        cv2.putText(rgb, text, origin, font, unit / 34, TEXT_COLOUR, thickness, cv2.LINE_AA)
    top_left, inset_size = np.array([unit, height - 10 * unit]), 9 * unit
    corners = top_left.astype(int).tolist(), (top_left + inset_size).astype(int).tolist()
    cv2.rectangle(rgb, *corners, INSET_COLOUR, cv2.FILLED)
    path = np.array(SCOPE_PATH)
    for _ in range(4):  # Chaikin's corner cutting gives a smooth curve
        cuts = np.stack([3 * path[:-1] + path[1:], path[:-1] + 3 * path[1:]], 1) / 4
        path = np.vstack([path[0], cuts.reshape(-1, 2), path[-1]])
    points = ((top_left + inset_size * path) * 16).astype(np.int32)  # 4 fractional bits
    cv2.polylines(rgb, [points], False, SCOPE_COLOUR, round(unit / 3), cv2.LINE_AA, 4)
    return rgb


class ProcessorScreen:
    """A screen of `size_wh` pixels in the pixel `format`. `area` is its picture area."""

    def __init__(self, size_wh: tuple[int, int], format: str) -> None:
        width, height = size_wh
        # All are even, so that the picture area consists of whole cells in every format.
        area_height = 2 * round(min(0.48 * height, 0.36 * width / PICTURE_ASPECT))
        area_width = 2 * round(area_height * PICTURE_ASPECT / 2)
        x, y = 2 * round(0.48 * width) - area_width, (height - area_height) // 4 * 2
        self.area = Box(x, y, x + area_width, y + area_height)
        rgb = _render_background(width + width % 2, height + height % 2, self.area)
        padded = convert_rgb_to_frame(rgb, format)
        planes = padded.crop_planes(Box(0, 0, width, height))
        self._background = replace(padded, planes=tuple(planes))
        mask = create_octagon_mask(area_width, area_height)
        self._plane_masks = [
            mask[:: layout.cell_height, :: layout.cell_width].copy() for layout in padded.layout
        ]

    def compose_frame(self, image: Pixels) -> Frame:
        """Return a new frame that shows the RGB `image` in the picture area."""
        frame = self._background.copy()
        # Converting colours before enlarging is several times cheaper than after.
        names = "RGB" if "R" in frame.layout[0].channels else "YUV"
        converted = cv2.transform(image, get_from_rgb_matrix(names, frame.matrix, frame.full_range))
        channels = dict(zip(names, cv2.split(converted), strict=True))
        for layout, cells, mask in zip(
            frame.layout, frame.crop_planes(self.area), self._plane_masks, strict=True
        ):
            row_count, column_count = mask.shape
            components = {}
            for name in set(layout.channels):
                per_cell = layout.channels.count(name)  # packed 4:2:2 has two Y samples per cell
                enlarged = cv2.resize(channels[name], (column_count * per_cell, row_count))
                enlarged = enlarged.reshape(row_count, column_count, per_cell)
                components[name] = list(cv2.split(enlarged))
            plane = cv2.merge([components[name].pop(0) for name in layout.channels])
            cv2.copyTo(plane, mask, cells)
        return frame
