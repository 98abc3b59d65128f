"""Separation of the endoscope's picture from panels of any colour, for redaction.

`picture_area` errs towards a large area, because a polyp outside it is missed. This module errs
towards a small one, because a name inside it is stored. All masks have `THUMBNAIL_WH` cells.
"""

from itertools import pairwise
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from appliance.video.frame import Pixels
from appliance.video.picture_area import KERNEL, MIN_SCREEN_FRACTION, compute_foreground_mask

Mask = NDArray[np.bool_]

MAX_FLAT_GRADIENT = 3  # in 8-bit levels, over 3 × 3 cells
MIN_STEP = 14  # in 8-bit levels: the contrast of a drawn edge
MIN_GLARE_LEVEL, MIN_WHITE_STEP = 240, 100  # glare fades steeply, so white needs a larger step
MIN_PANEL_FRACTION = 0.015  # of the screen
MIN_SHARP_OUTLINE_FRACTION = 0.8  # glare and shadow are flat too, but they fade into the mucosa
MIN_STRAIGHT_EDGE_FRACTION = 0.8  # of the screen's height or width
MIN_TISSUE_FRACTION = 0.75  # of cells with texture and the colours of mucosa or stool
TEXT_LINE_KERNEL = np.ones((7, 7), np.uint8)  # larger than a line of text


class ScreenLayout(NamedTuple):
    """The cells of the `picture`, which has none if it was not found, and those of `panels`."""

    picture: Mask
    panels: Mask


def _compute_channel_maximum(rgb: Pixels) -> Pixels:
    """Return the largest of the three channels of `rgb`, for each pixel."""
    red, green, blue = cv2.split(rgb)
    return np.asarray(cv2.max(cv2.max(red, green), blue), np.uint8)


def dilate_mask(mask: Mask, columns: int, rows: int) -> Mask:
    """Return `mask` extended by `columns` to the left and right, and by `rows` up and down."""
    kernel = np.ones((2 * rows + 1, 2 * columns + 1), np.uint8)
    return np.asarray(cv2.dilate(mask.view(np.uint8), kernel) > 0)


def _find_flat_panels(thumbnail: Pixels, gradient: Pixels, foreground: Mask) -> Mask:
    """Return the large flat regions that have a sharp outline and adjoin the screen's margin."""
    is_flat = (gradient <= MAX_FLAT_GRADIENT).view(np.uint8)
    _, labels, statistics, _ = cv2.connectedComponentsWithStats(is_flat, connectivity=4)
    is_large = np.asarray(statistics)[:, cv2.CC_STAT_AREA] >= MIN_PANEL_FRACTION * gradient.size
    centre_label = labels[labels.shape[0] // 2, labels.shape[1] // 2]  # a red-out is flat too
    nearby_step = cv2.dilate(gradient, KERNEL)
    near_margin = dilate_mask(~foreground, 2, 2)
    near_margin[[0, -1]] = near_margin[:, [0, -1]] = True
    panels = np.zeros(gradient.shape, bool)
    for label in set(np.flatnonzero(is_large).tolist()) - {0, int(centre_label)}:
        region = np.asarray(labels == label)
        extended = dilate_mask(region, 1, 1)
        is_white = min(cv2.mean(thumbnail, region.view(np.uint8))[:3]) >= MIN_GLARE_LEVEL
        is_sharp = nearby_step[extended & ~region] >= (MIN_WHITE_STEP if is_white else MIN_STEP)
        if is_sharp.mean() >= MIN_SHARP_OUTLINE_FRACTION and near_margin[extended].any():
            panels |= extended
    return panels


def _find_picture_columns(thumbnail: Pixels, foreground: Mask, is_tissue: Mask) -> slice:
    """Divide the screen at straight vertical edges, and return the columns of the picture.

    These are the part with the most `foreground`, and any part in which most cells are `is_tissue`.
    """
    steps = _compute_channel_maximum(np.asarray(cv2.absdiff(thumbnail[:, 2:], thumbnail[:, :-2])))
    is_edge = (steps >= MIN_STEP).mean(axis=0) >= MIN_STRAIGHT_EDGE_FRACTION
    edges = [-1, *(np.flatnonzero(is_edge) + 1).tolist(), thumbnail.shape[1]]
    spans = [slice(left + 1, right) for left, right in pairwise(edges) if right > left + 1]
    kept = [max(spans, key=lambda span: np.count_nonzero(foreground[:, span]))]
    kept += [span for span in spans if is_tissue[:, span].mean() >= MIN_TISSUE_FRACTION]
    return slice(min(span.start for span in kept), max(span.stop for span in kept))


def _compute_largest_hull(mask: Mask) -> Mask:
    """Return the convex hull of the largest region of `mask`, or nothing if that is too small."""
    opened = cv2.morphologyEx(mask.view(np.uint8), cv2.MORPH_OPEN, TEXT_LINE_KERNEL)
    contours, _ = cv2.findContours(opened, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    hull = np.zeros(mask.shape, np.uint8)
    if contours:
        points = cv2.convexHull(max(contours, key=cv2.contourArea))
        if cv2.contourArea(points) >= MIN_SCREEN_FRACTION * mask.size:
            cv2.fillConvexPoly(hull, points, (1,))
    return hull.view(bool)


def find_screen_layout(thumbnail: Pixels) -> ScreenLayout:
    """Return the layout of the screen whose RGB `thumbnail` has `THUMBNAIL_WH` pixels.

    A panel is recognised by its shape: it is flat with a sharp outline, or a straight edge across
    the screen separates it from the picture.
    """
    gradients = np.asarray(cv2.morphologyEx(thumbnail, cv2.MORPH_GRADIENT, KERNEL), np.uint8)
    gradient = _compute_channel_maximum(gradients)
    foreground = compute_foreground_mask(thumbnail) > 0
    panels = _find_flat_panels(thumbnail, gradient, foreground)
    foreground &= ~panels
    red, green, blue = cv2.split(thumbnail)
    is_tissue = foreground & (gradient > MAX_FLAT_GRADIENT) & (red > green) & (green > blue)
    columns = _find_picture_columns(thumbnail, foreground, is_tissue)
    transposed = np.asarray(cv2.transpose(thumbnail), np.uint8)
    rows = _find_picture_columns(transposed, foreground.T, is_tissue.T)
    is_beyond_edge = np.ones_like(panels)
    is_beyond_edge[rows, columns] = False
    picture = _compute_largest_hull(foreground & ~is_beyond_edge)
    # A cell on the outline is partly margin.
    return ScreenLayout(~dilate_mask(~picture, 1, 1), panels | is_beyond_edge)
