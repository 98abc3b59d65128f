"""Generation of the boxes that a set of corners could belong to."""

from collections.abc import Iterator
from itertools import permutations

from appliance.common.boxes import Box
from appliance.endotest.screen.corners import Corner

CORNER_TOLERANCE = 2.5  # pixels of the working image
MAX_ASPECT_RATIO = 6
MIN_ARM_FRACTION = 0.06  # of the side, in a box that lacks a corner


def propose_boxes(corners: list[Corner], min_side: int) -> Iterator[tuple[Box, list[Corner]]]:
    """Yield each box that `corners` support and that is at least `min_side` wide and high.

    Each box is paired with its visible corners. Of several corners at one position, the last
    is used.
    """
    for box, has_three_sides in _pair_corners(corners):
        short_side, long_side = sorted((box.width, box.height))
        if short_side < max(min_side, long_side / MAX_ASPECT_RATIO):
            continue
        matched_corners = {
            (corner.is_right, corner.is_bottom): corner
            for corner in corners
            if abs(corner.x - (box.x2 if corner.is_right else box.x1)) <= CORNER_TOLERANCE
            and abs(corner.y - (box.y2 if corner.is_bottom else box.y1)) <= CORNER_TOLERANCE
        }
        visible_corners = [corner for corner in matched_corners.values() if corner.contrast]
        if len(visible_corners) < 4:
            visible_corners = [
                corner
                for corner in visible_corners
                if corner.horizontal_length / box.width >= MIN_ARM_FRACTION
                and corner.vertical_length / box.height >= MIN_ARM_FRACTION
            ]
        if len(visible_corners) >= 2 and (len(matched_corners) >= 3 or has_three_sides):
            yield box, visible_corners


def _pair_corners(corners: list[Corner]) -> Iterator[tuple[Box, bool]]:
    """Yield the box of each suitable pair, and whether it was built from three complete sides."""
    for first, second in permutations(corners, 2):
        is_left_and_right = not first.is_right and second.is_right
        if is_left_and_right and first.is_bottom != second.is_bottom:
            top, bottom = (second, first) if first.is_bottom else (first, second)
            yield Box(first.x, top.y, second.x, bottom.y), False
            continue
        if not (first.contrast and second.contrast):
            continue
        # A label or the inset may occlude one side with both its corners.
        is_top_and_bottom = not first.is_bottom and second.is_bottom
        if is_left_and_right and first.y == second.y:
            height = min(first.vertical_length, second.vertical_length)
            y1, y2 = (first.y - height, first.y) if first.is_bottom else (first.y, first.y + height)
            yield Box(first.x, y1, second.x, y2), True
        elif is_top_and_bottom and first.x == second.x and first.is_right == second.is_right:
            width = min(first.horizontal_length, second.horizontal_length)
            x1, x2 = (first.x - width, first.x) if first.is_right else (first.x, first.x + width)
            yield Box(x1, first.y, x2, second.y), True
