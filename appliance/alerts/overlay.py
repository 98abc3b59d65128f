"""Drawing of markers, directly in the frame's native pixel format."""

from functools import cache

from appliance.common.boxes import Box
from appliance.video.colour import get_from_rgb_matrix
from appliance.video.frame import PLANE_LAYOUTS, ColourMatrix, Frame, Pixels

Rgb = tuple[int, int, int]

MARKER_COLOURS: dict[str, Rgb] = {
    "green": (0, 255, 0),
    "cyan": (0, 255, 255),
    "blue": (40, 110, 255),
    "white": (255, 255, 255),
}
MAX_ROW_CELLS = 8192


@cache
def _get_colour_rows(
    colour: Rgb, format: str, matrix: ColourMatrix, full_range: bool
) -> list[Pixels]:
    """Return a long row of `colour` per plane: copying rows is much faster than broadcasting."""
    rows = []
    for layout in PLANE_LAYOUTS[format]:
        cell = get_from_rgb_matrix(layout.channels, matrix, full_range) @ (*colour, 1)
        rows.append(cell.round().clip(0, 255).astype("uint8")[None].repeat(MAX_ROW_CELLS, 0))
    return rows


def fill_box(frame: Frame, box: Box, colour: Rgb) -> None:
    """Fill `box` in `frame` with `colour`."""
    rows = _get_colour_rows(colour, frame.format, frame.matrix, frame.full_range)
    for cells, row in zip(frame.crop_planes(box), rows, strict=True):
        cells[:] = row[: cells.shape[1]]


def get_line_width(frame: Frame) -> int:
    """Return the marker line width for `frame`: 6 pixels at 1080 lines.

    It is even, like every coordinate drawn, so that no chroma sample is half covered.
    """
    return 2 * max(1, round(frame.height / 360))


def compute_marker_sides(frame: Frame, lesion: Box) -> list[Box]:
    """Return the four sides of the marker: outside `lesion`, except at the edges of `frame`."""
    line_width = get_line_width(frame)
    x1, y1, x2, y2 = lesion.expand_by(2 * line_width)
    x1, y1 = max(0, int(x1)) & ~1, max(0, int(y1)) & ~1
    x2, y2 = min(frame.width, (int(x2) + 1) & ~1), min(frame.height, (int(y2) + 1) & ~1)
    return [
        Box(x1, y1, x2, y1 + line_width),
        Box(x1, y2 - line_width, x2, y2),
        Box(x1, y1, x1 + line_width, y2),
        Box(x2 - line_width, y1, x2, y2),
    ]


def draw_marker(frame: Frame, lesion: Box, colour: Rgb) -> None:
    """Draw a marker of `colour` around `lesion` in `frame`."""
    for side in compute_marker_sides(frame, lesion):
        fill_box(frame, side, colour)
