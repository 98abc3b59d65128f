"""Detection of the picture area: the endoscope's part of the video processor's screen."""

from typing import NamedTuple

import cv2
import numpy as np

from appliance.common.boxes import Box
from appliance.video.frame import Frame, Pixels
from appliance.video.resize import crop_and_resize
from appliance.video.signal import is_blank

THUMBNAIL_WH = (192, 128)
MIN_BRIGHTNESS = 48  # above the greys that video processors use as a background
MIN_RED_EXCESS = 7  # red minus blue; unlit mucosa is still redder than a background
MIN_SCREEN_FRACTION = 0.12
ANY_ASPECT_SCREEN_FRACTION = 0.6  # an area of this size is accepted with any aspect ratio
MIN_COMPONENT_FRACTION = 0.2  # of the largest component; a freeze thumbnail is much smaller
MIN_ASPECT, MAX_ASPECT = 0.7, 1.9
KERNEL = np.ones((3, 3), np.uint8)

DETECTION_INTERVAL_US = 200_000
SHRINK_DELAY_US = 4_000_000
EDGE_TOLERANCE_FRACTION = 0.012  # of the screen's height
SAME_AREA_IOU = 0.96


def compute_foreground_mask(thumbnail: Pixels) -> Pixels:
    """Return a mask of the RGB `thumbnail`: 0 on dark background, text and insets, else 1."""
    red, green, blue = cv2.split(thumbnail)
    green_or_blue = cv2.max(green, blue)
    is_bright = cv2.max(red, green_or_blue) > MIN_BRIGHTNESS
    foreground = is_bright | (cv2.subtract(red, blue) > MIN_RED_EXCESS)
    # The scope-position inset and message bars are saturated green or blue, and perfectly uniform.
    # Mucosa under dye or narrow-band light can be as green or blue, but is never uniform.
    is_saturated = cv2.subtract(green_or_blue, red) > 80
    is_uniform = cv2.morphologyEx(green, cv2.MORPH_GRADIENT, KERNEL) <= 2
    panels = cv2.morphologyEx((is_saturated & is_uniform).view(np.uint8), cv2.MORPH_OPEN, KERNEL)
    foreground &= ~(is_saturated & (cv2.dilate(panels, KERNEL, iterations=8) > 0))
    return np.asarray(cv2.morphologyEx(foreground.view(np.uint8), cv2.MORPH_OPEN, KERNEL), np.uint8)


def find_picture_area(frame: Frame) -> Box | None:
    """Return the picture area of `frame`, or None if it is too dark to show a plausible one."""
    mask = compute_foreground_mask(crop_and_resize(frame, frame.bounds, THUMBNAIL_WH))
    _, _, statistics, _ = cv2.connectedComponentsWithStats(mask, connectivity=4)
    components = np.asarray(statistics)[1:]  # row 0 is the background
    if not len(components):
        return None
    sizes = components[:, cv2.CC_STAT_AREA]
    x, y, width, height, _ = components[sizes >= MIN_COMPONENT_FRACTION * sizes.max()].T
    thumbnail_xyxy = np.array([x.min(), y.min(), (x + width).max(), (y + height).max()])
    screen_wh = frame.width, frame.height
    area = Box(*(thumbnail_xyxy / (THUMBNAIL_WH * 2) * (screen_wh * 2)).tolist())
    has_usual_aspect = MIN_ASPECT <= area.width / area.height <= MAX_ASPECT
    min_fraction = MIN_SCREEN_FRACTION if has_usual_aspect else ANY_ASPECT_SCREEN_FRACTION
    return area.round_coordinates() if area.area / frame.bounds.area >= min_fraction else None


def get_still_image_area(frame: Frame, fixed: Box | None = None) -> Box:
    """Return the area to analyse in the still image `frame`: `fixed`, if that is given and fits."""
    return PictureAreaTracker(fixed).update_area(frame)


def _have_similar_edges(first: Box, second: Box, tolerance: float) -> bool:
    return all(abs(a - b) <= tolerance for a, b in zip(first, second, strict=True))


class _ShrinkCandidate(NamedTuple):
    area: Box
    since_us: int


class PictureAreaTracker:
    """Tracks the picture area of a video. `fixed` overrides it in frames that contain that box.

    The area grows immediately, because pixels outside it are not analysed. It shrinks only to
    bounds that are stable for `SHRINK_DELAY_US`, as after a change of endoscope.
    """

    def __init__(self, fixed: Box | None = None) -> None:
        self._fixed_area = fixed
        self._screen: Box | None = None
        self._area: Box | None = None
        self._last_detection_us = 0
        self._shrink_candidate: _ShrinkCandidate | None = None

    @property
    def is_area_known(self) -> bool:
        """False while no area has been found, and the whole screen is used instead."""
        return self._area is not None

    def update_area(self, frame: Frame) -> Box:
        """Process `frame`, the next of the video, and return the area to analyse in it."""
        screen = frame.bounds
        if screen != self._screen:
            self._screen, self._area, self._shrink_candidate = screen, None, None
        if self._fixed_area and self._fixed_area.is_within(screen):
            self._area = self._fixed_area
            return self._fixed_area
        if self._area is None or frame.time_us - self._last_detection_us >= DETECTION_INTERVAL_US:
            self._last_detection_us = frame.time_us
            if not is_blank(frame) and (detected := find_picture_area(frame)):
                tolerance = EDGE_TOLERANCE_FRACTION * screen.height
                self._merge_detected_area(detected, tolerance, frame.time_us)
        return self._area or screen

    def _merge_detected_area(self, detected: Box, tolerance: float, now_us: int) -> None:
        if self._area is None:
            self._area = detected
        union = self._area.compute_union(detected)
        if not _have_similar_edges(self._area, union, tolerance):
            self._area = union
        candidate = self._shrink_candidate
        if self._area.compute_iou(detected) > SAME_AREA_IOU:
            self._shrink_candidate = None
        elif candidate is None or not _have_similar_edges(candidate.area, detected, tolerance):
            self._shrink_candidate = _ShrinkCandidate(detected, now_us)
        elif now_us - candidate.since_us >= SHRINK_DELAY_US:
            self._area, self._shrink_candidate = detected, None
