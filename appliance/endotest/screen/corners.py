"""Detection of the corners where two drawn lines meet, in rectangles and in corner brackets.

Lengths are in pixels of the working image. Contrast is the colour response above the surroundings.
"""

from collections.abc import Iterator
from typing import NamedTuple, cast

import cv2
import numpy as np

from appliance.common.arrays import BoolArray, FloatArray
from appliance.video.frame import Pixels

MAX_LINE_WIDTH = 15
MIN_LINE_LENGTH = 7
MAX_CORNER_GAP = 8  # between a line's end and the line that it meets, as at a rounded corner
OCCLUSION_MARGIN = 3
MIN_PIXEL_CONTRAST = 12
MIN_LINE_CONTRAST = 22
# These limits bound the run time on a screen that is full of text or tables.
MAX_LINES = 60
MAX_CORNERS = 60
# The columns of an array of lines. `POSITION` is the coordinate across the line.
START, END, POSITION, CONTRAST = range(4)


class Corner(NamedTuple):
    """A corner of a box at `x`, `y`.

    Attributes:
        is_right: Whether it is on the box's right side.
        is_bottom: Whether it is on the box's bottom side.
        contrast: That of its fainter arm, or 0 for a corner that is inferred from an occluded line.
        horizontal_length: The length of its horizontal arm.
        vertical_length: The length of its vertical arm.
    """

    x: float
    y: float
    is_right: bool
    is_bottom: bool
    contrast: float = 0
    horizontal_length: float = 0
    vertical_length: float = 0


def compute_line_contrast(response: Pixels) -> Pixels:
    """Return the contrast of thin structures in `response`. Filled areas, like an inset, give 0."""
    kernel = np.ones((MAX_LINE_WIDTH, MAX_LINE_WIDTH), np.uint8)
    return cast(Pixels, cv2.morphologyEx(response, cv2.MORPH_TOPHAT, kernel))


def find_corners(response: Pixels, contrast: Pixels, is_occluded: BoolArray) -> list[Corner]:
    """Return the corners in `response`, in ascending order of contrast.

    `contrast` is `compute_line_contrast(response)`. `is_occluded` marks the pixels on which a line
    would be invisible.
    """
    horizontal_lines = _find_lines(response, contrast, is_vertical=False)
    if not len(horizontal_lines):
        return []
    vertical_lines = _find_lines(response, contrast, is_vertical=True)
    horizontal_arms = _measure_arms(horizontal_lines, vertical_lines)
    vertical_arms = _measure_arms(vertical_lines, horizontal_lines).T
    visible_corners = []
    for row, column in np.argwhere(horizontal_arms * vertical_arms):
        horizontal_line, vertical_line = horizontal_lines[row], vertical_lines[column]
        dx, dy = horizontal_arms[row, column], vertical_arms[row, column]
        corner = Corner(
            x=vertical_line[POSITION],
            y=horizontal_line[POSITION],
            is_right=dx < 0,
            is_bottom=dy < 0,
            contrast=min(horizontal_line[CONTRAST], vertical_line[CONTRAST]),
            horizontal_length=abs(dx),
            vertical_length=abs(dy),
        )
        visible_corners.append(corner)
    visible_corners.sort(key=lambda corner: corner.contrast)
    # An occluded line may be either of two opposite sides of a box.
    inferred_corners = []
    for is_far_side in (False, True):
        for x, y, is_far_end in _find_occluded_ends(horizontal_lines, is_occluded):
            inferred_corners.append(Corner(x, y, is_right=is_far_end, is_bottom=is_far_side))
        for y, x, is_far_end in _find_occluded_ends(vertical_lines, is_occluded.T):
            inferred_corners.append(Corner(x, y, is_right=is_far_side, is_bottom=is_far_end))
    return inferred_corners[:MAX_CORNERS] + visible_corners[-MAX_CORNERS:]


def _find_lines(response: Pixels, contrast: Pixels, is_vertical: bool) -> FloatArray:
    """Return the strongest lines in one direction, as rows of start, end, position and contrast."""

    def create_kernel(length: int, width: int) -> Pixels:
        return np.ones((length, width) if is_vertical else (width, length), np.uint8)

    ridge = cv2.morphologyEx(response, cv2.MORPH_TOPHAT, create_kernel(1, MAX_LINE_WIDTH))
    ridge = cv2.morphologyEx(ridge, cv2.MORPH_OPEN, create_kernel(3, 1))
    # A line has no contrast where another line meets it, so it is extended across the junction.
    ridge = cv2.min(cv2.dilate(ridge, create_kernel(MAX_LINE_WIDTH, 1)), contrast)
    ridge = cv2.morphologyEx(ridge, cv2.MORPH_OPEN, create_kernel(MIN_LINE_LENGTH, 1))
    # Threshold at half the local maximum, so that colour bleeding joins nothing to a line.
    half_maximum = cv2.dilate(ridge, create_kernel(MIN_LINE_LENGTH, MIN_LINE_LENGTH)) // 2
    mask = cv2.compare(ridge, np.maximum(half_maximum, MIN_PIXEL_CONTRAST), cv2.CMP_GE)
    lines = []
    for contour in cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]:
        x, y, width, height = cv2.boundingRect(contour)
        patch = cast(Pixels, ridge[y : y + height, x : x + width])
        line = _measure_line(patch.T, y, x) if is_vertical else _measure_line(patch, x, y)
        if line:
            lines.append(line)
    lines.sort(key=_compute_line_strength, reverse=True)
    return np.array(lines[:MAX_LINES], float).reshape(-1, 4)


def _compute_line_strength(line: tuple[float, ...]) -> float:
    return line[CONTRAST] * min(line[END] - line[START], 4 * MIN_LINE_LENGTH)


def _measure_line(patch: Pixels, start: int, position: int) -> tuple[float, ...] | None:
    """Return the line along the rows of `patch`, whose origin is `start`, `position`, if any."""
    if patch.shape[1] < MIN_LINE_LENGTH or patch.max() < MIN_LINE_CONTRAST:
        return None
    profile = patch.mean(axis=1)
    peak_row = int(profile.argmax())
    contrast = float(np.median(patch[peak_row]))
    if contrast < MIN_LINE_CONTRAST:
        return None
    nearby_rows = np.arange(
        max(peak_row - MAX_CORNER_GAP, 0), min(peak_row + MAX_CORNER_GAP + 1, len(profile))
    )
    weights = np.maximum(profile[nearby_rows] - profile[peak_row] / 2, 0)
    centre = float(np.average(nearby_rows, weights=weights))
    columns = np.flatnonzero(patch[peak_row] >= contrast / 2)  # excludes adjoining mucosal folds
    return start + columns[0], start + columns[-1] + 1, position + centre + 0.5, contrast


def _measure_arms(lines: FloatArray, crossing_lines: FloatArray) -> FloatArray:
    """For each pair, return the line's signed length from the crossing line, if it ends there."""
    start_offsets = lines[:, [START]] - crossing_lines[:, POSITION]
    end_offsets = lines[:, [END]] - crossing_lines[:, POSITION]
    is_start_nearer = abs(start_offsets) < abs(end_offsets)
    near_offsets = np.where(is_start_nearer, start_offsets, end_offsets)
    far_offsets = np.where(is_start_nearer, end_offsets, start_offsets)
    is_arm = (abs(near_offsets) < MAX_CORNER_GAP) & (abs(far_offsets) > 1.5 * abs(near_offsets) + 2)
    return np.where(is_arm, far_offsets, 0.0)


def _find_occluded_ends(
    lines: FloatArray, is_occluded: BoolArray
) -> Iterator[tuple[float, float, bool]]:
    """Yield each end of `lines` at an occlusion or at the image's edge.

    An item is the coordinate along the line, that across it, and whether it is the far end.
    """
    for start, end, position, _ in lines:
        ends = ((start, start - OCCLUSION_MARGIN, False), (end, end + OCCLUSION_MARGIN - 1, True))
        for coordinate, probe, is_far_end in ends:
            if not 0 <= probe < is_occluded.shape[1] or is_occluded[int(position), int(probe)]:
                yield coordinate, position, is_far_end
