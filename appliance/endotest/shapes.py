"""Axis-aligned bounds of rotated shapes."""

import math
from collections.abc import Sequence

from appliance.common.boxes import Box


def compute_rotated_bounds(
    xyxy: Sequence[float], angle_deg: float, is_ellipse: bool = False
) -> Box:
    """Return the bounds of the box `xyxy` after rotation by `angle_deg` about its centre.

    If `is_ellipse` is true, they are the bounds of the ellipse inscribed in `xyxy`.
    """
    x1, y1, x2, y2 = xyxy
    if not angle_deg or x2 < x1 or y2 < y1:  # an inverted box is rejected by `Annotations`
        return Box(x1, y1, x2, y2)
    angle = math.radians(angle_deg)
    cos, sin = abs(math.cos(angle)), abs(math.sin(angle))
    radius_x, radius_y = (x2 - x1) / 2, (y2 - y1) / 2
    if is_ellipse:
        half_width = math.hypot(radius_x * cos, radius_y * sin)
        half_height = math.hypot(radius_x * sin, radius_y * cos)
    else:
        half_width, half_height = radius_x * cos + radius_y * sin, radius_x * sin + radius_y * cos
    x, y = x1 + radius_x, y1 + radius_y
    return Box(x - half_width, y - half_height, x + half_width, y + half_height)
