"""Detection of the markers that a system drew on one frame."""

from typing import NamedTuple

import numpy as np

from appliance.alerts.overlay import Rgb
from appliance.common.boxes import Box
from appliance.endotest.screen.colours import (
    MUCOSA_RESPONSE,
    PALETTE,
    compute_colour_response,
    compute_grey_response,
    compute_inset_threshold,
    compute_mucosa_distance,
    is_achromatic,
)
from appliance.endotest.screen.corners import (
    MAX_LINE_WIDTH,
    Corner,
    compute_line_contrast,
    find_corners,
)
from appliance.endotest.screen.proposals import CORNER_TOLERANCE, propose_boxes
from appliance.video.frame import Frame, Pixels

# Lengths are in pixels of the working image.
MIN_SIDE = 12
MIN_ACHROMATIC_SIDE = 18  # glare, letters and icons are white too
ARM_SAMPLES = slice(3, 7)  # distances from a corner, which may be rounded

WHITE = PALETTE["white"]
MIN_TINT = 6  # the colour response above that of grey
MIN_WHITE_FRACTION = 0.6  # of the distance from mucosa to white


class ScreenMarker(NamedTuple):
    """A `box` on the screen, and the `contrast` of its lines."""

    box: Box
    contrast: float


class _BoxCandidate(NamedTuple):
    """A proposed box. The best candidate sorts first.

    Smaller boxes are preferred, because two adjacent markers also form a third, larger box.
    """

    broken_arm_count: int
    missing_corner_count: int
    area: float
    box: Box
    corners: list[Corner]
    contrast: float
    line_response: float


def find_markers(image: Pixels, frame: Frame, colour: Rgb) -> list[ScreenMarker]:
    """Return the markers of `colour` in `image`, the working image of `frame`.

    The boxes are in the pixels of `frame`, and follow the centres of their lines.
    """
    response = compute_colour_response(image, frame, colour)
    contrast = compute_line_contrast(response)
    is_occluded = response - contrast > compute_inset_threshold(colour)
    corners = find_corners(response, contrast, is_occluded)
    min_side = MIN_ACHROMATIC_SIDE if is_achromatic(colour) else MIN_SIDE
    candidates = [
        _measure_candidate(box, box_corners, response, contrast)
        for box, box_corners in propose_boxes(corners, min_side)
    ]
    accepted: list[_BoxCandidate] = []
    for candidate in sorted(candidates):
        if (
            _has_unused_corners(candidate, accepted)
            and _is_marker(candidate, colour, response, contrast)
            and not _is_white_icon(candidate, colour, image, frame)
        ):
            accepted.append(candidate)
    scale = frame.height / len(image)
    markers = []
    for candidate in accepted:
        box = _exclude_label(candidate, response)
        scaled_box = Box(*(scale * float(edge) for edge in box))
        markers.append(ScreenMarker(scaled_box, candidate.contrast))
    return markers


def _compute_interior_median(box: Box, image: Pixels) -> float:
    interior = box.expand_by(-min(box.width, box.height) / 3.5).round_coordinates()
    x1, y1, x2, y2 = map(int, interior)
    return float(np.median(image[y1:y2, x1:x2]))


def _sample_arms(box: Box, image: Pixels) -> Pixels:
    """Return a row of samples for each of the eight arms of `box`, except those off the screen."""
    x1, x2 = (min(int(x), image.shape[1] - 1) for x in (box.x1, box.x2))
    y1, y2 = (min(int(y), image.shape[0] - 1) for y in (box.y1, box.y2))
    arms = []
    for rows, side_indices, first, last in ((image, (y1, y2), x1, x2), (image.T, (x1, x2), y1, y2)):
        for side_index in side_indices:
            if 0 < side_index < len(rows) - 1:
                side = rows[side_index - 1 : side_index + 2, first : last + 1].max(axis=0)
                arms += [side[ARM_SAMPLES], side[::-1][ARM_SAMPLES]]
    return np.array(arms, np.uint8).reshape(-1, ARM_SAMPLES.stop - ARM_SAMPLES.start)


def _measure_candidate(
    box: Box, corners: list[Corner], response: Pixels, contrast: Pixels
) -> _BoxCandidate:
    corner_contrast = float(np.median([corner.contrast for corner in corners]))
    arm_responses = _sample_arms(box, response)
    line_response = float(np.median(arm_responses)) if arm_responses.size else 0
    # An arm inside a label or the inset has no contrast, but it has the line's colour.
    has_contrast = _sample_arms(box, contrast) > corner_contrast / 2
    has_colour = arm_responses > line_response - corner_contrast / 4
    is_complete = (has_contrast | has_colour).all(axis=1)
    return _BoxCandidate(
        broken_arm_count=int((~is_complete).sum()),
        missing_corner_count=4 - len(corners),
        area=box.area,
        box=box,
        corners=corners,
        contrast=corner_contrast,
        line_response=line_response,
    )


def _has_unused_corners(candidate: _BoxCandidate, accepted: list[_BoxCandidate]) -> bool:
    """Reject the additional boxes that the lines of crossing or labelled markers form."""
    expanded_box = candidate.box.expand_by(CORNER_TOLERANCE)
    has_neighbour = any(expanded_box.compute_intersection_area(other.box) for other in accepted)
    unused_corners = set(candidate.corners).difference(*(other.corners for other in accepted))
    return len(unused_corners) >= (3 if has_neighbour else 2)


def _is_tinted(candidate: _BoxCandidate, colour: Rgb) -> bool:
    return candidate.line_response > compute_grey_response(colour) + MIN_TINT


def _is_marker(candidate: _BoxCandidate, colour: Rgb, response: Pixels, contrast: Pixels) -> bool:
    # A marker encloses mucosa: neither glare or letters, nor the inset.
    if _compute_interior_median(candidate.box, contrast) > candidate.contrast / 5:
        return False
    if _compute_interior_median(candidate.box, response) > compute_inset_threshold(colour):
        return False
    if is_achromatic(colour):
        return candidate.broken_arm_count <= 1 and candidate.missing_corner_count <= 1
    if candidate.broken_arm_count > 3:
        return False
    # Glare has the contrast of a faint blue or green line, but it is grey.
    could_be_glare = candidate.missing_corner_count > 0 or candidate.area < (2 * MIN_SIDE) ** 2
    return not could_be_glare or _is_tinted(candidate, colour)


def _is_white_icon(candidate: _BoxCandidate, colour: Rgb, image: Pixels, frame: Frame) -> bool:
    """After compression a thin coloured line can be as grey as a white icon, but not as bright."""
    if is_achromatic(colour) or _is_tinted(candidate, colour):
        return False
    white_samples = _sample_arms(candidate.box, compute_colour_response(image, frame, WHITE))
    threshold = MUCOSA_RESPONSE + MIN_WHITE_FRACTION * compute_mucosa_distance(WHITE)
    return bool(np.median(white_samples) > threshold)


def _exclude_label(candidate: _BoxCandidate, response: Pixels) -> Box:
    """Return the box without a filled label of its own width, which was detected as its top."""
    box = candidate.box
    x1, y1, x2, y2 = map(int, box)
    top_rows = response[y1 + 1 : min(y2, y1 + 2 * MAX_LINE_WIDTH), x1 + 3 : x2 - 3]
    threshold = candidate.line_response - candidate.contrast / 4
    label_height = int(np.argmax(np.percentile(top_rows, 70, axis=1) < threshold))
    return box._replace(y1=box.y1 + label_height) if label_height > MAX_LINE_WIDTH / 2 else box
