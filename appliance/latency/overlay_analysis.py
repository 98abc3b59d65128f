"""Extraction of the markers, and of all other changed pixels, from the received frames."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, tee

import numpy as np

from appliance.common.arrays import BoolArray, IntArray
from appliance.common.boxes import Box
from appliance.endotest.screen.colours import MUCOSA_RGB, parse_colour
from appliance.endotest.screen.extraction import detect_marker_colour, extract_screen_markers
from appliance.latency.capture_data import LatencyCapture
from appliance.latency.frame_diff import FrameDiff, FrameDiffStore, view_macropixels
from appliance.latency.stimulus import Stimulus
from appliance.records.frame_events import Marker
from appliance.video.convert import convert_rgb_to_frame
from appliance.video.frame import Frame

# These two are fractions of the screen height.
LINE_HALF_WIDTH = 0.01
MAX_MARKER_OVERHANG = 0.03  # How far a marker may extend beyond the picture area.
MIN_LINE_HALF_WIDTH_PX = 3
COLOUR_SAMPLE_COUNT = 6
COLOUR_SAMPLE_STRIDE = 10
DEFAULT_MARKER_COLOUR = "green"


@dataclass(frozen=True, eq=False)
class OverlayAnalysis:
    """What the appliance drew. The markers and the pixel counts are indexed by arrival.

    The counts and `changed_mask` exclude the marker lines and the ignored areas.
    """

    marker_colour: str
    markers: list[list[Marker]]
    changed_in_picture_area: IntArray
    changed_in_margin: IntArray
    changed_mask: BoolArray  # The macropixels that changed in any frame of the test sequence.


def _create_mucosa_frame(width: int, height: int) -> Frame:
    return convert_rgb_to_frame(np.full((height, width, 3), MUCOSA_RGB, np.uint8), "YUYV")


def _compute_outside_mask(diff: FrameDiff, boxes: Iterable[Box]) -> BoolArray:
    is_outside = np.ones(len(diff.indices), bool)
    for box in boxes:
        is_outside &= ~diff.compute_box_mask(box)
    return is_outside


class _OverlayRenderer:
    """Draws a diff on uniform mucosa, so that no video content can be mistaken for a marker."""

    def __init__(self, stimulus: Stimulus, ignored_areas: Sequence[Box]) -> None:
        self.empty_frame = _create_mucosa_frame(2, 2)  # Small, so that searching it is fast.
        self._background = _create_mucosa_frame(*stimulus.mode.size_wh)
        self._area = stimulus.area
        self._marker_bounds = stimulus.area.expand_by(MAX_MARKER_OVERHANG * stimulus.mode.height)
        self._ignored_areas = ignored_areas

    def render_overlay(self, diff: FrameDiff) -> Frame:
        """Return `diff` as a frame, or `empty_frame` if the picture area is unchanged."""
        is_included = _compute_outside_mask(diff, self._ignored_areas)
        if not (is_included & diff.compute_box_mask(self._area)).any():
            return self.empty_frame
        is_included &= diff.compute_box_mask(self._marker_bounds)
        frame = self._background.copy()
        macropixels = view_macropixels(frame.planes[0]).ravel()
        macropixels[diff.indices[is_included]] = diff.values[is_included]
        return frame


def _iterate_marker_lines(markers: Sequence[Marker], half_width: float) -> Iterator[Box]:
    """Yield the four sides of each marker. Its interior must be unchanged too."""
    for marker in markers:
        x1, y1, x2, y2 = marker.box
        for line in ((x1, y1, x2, y1), (x1, y2, x2, y2), (x1, y1, x1, y2), (x2, y1, x2, y2)):
            yield Box(*line).expand_by(half_width)


def _detect_colour(
    diffs: FrameDiffStore, capture: LatencyCapture, renderer: _OverlayRenderer
) -> str:
    test_diffs = (
        diff
        for diff, number in zip(diffs, capture.received_numbers, strict=True)
        if number >= capture.test_frame_numbers.start
    )
    frames = map(renderer.render_overlay, islice(test_diffs, 0, None, COLOUR_SAMPLE_STRIDE))
    changed_frames = (frame for frame in frames if frame is not renderer.empty_frame)
    return (
        detect_marker_colour(islice(changed_frames, COLOUR_SAMPLE_COUNT)) or DEFAULT_MARKER_COLOUR
    )


def analyse_overlay(
    diffs: FrameDiffStore,
    capture: LatencyCapture,
    stimulus: Stimulus,
    marker_colour: str | None,
    ignored_areas: Sequence[Box],
) -> OverlayAnalysis:
    """Return the markers and other changes in `diffs`, the frames of `capture` of `stimulus`.

    `marker_colour` is detected if it is None. Changes within `ignored_areas` are not counted. Only
    one frame is in memory at a time.
    """
    renderer = _OverlayRenderer(stimulus, ignored_areas)
    marker_colour = marker_colour or _detect_colour(diffs, capture, renderer)
    line_half_width = max(MIN_LINE_HALF_WIDTH_PX, LINE_HALF_WIDTH * stimulus.mode.height)
    diffs_to_count, diffs_to_render = tee(diffs)
    overlays = map(renderer.render_overlay, diffs_to_render)
    displayed_frames = extract_screen_markers(overlays, parse_colour(marker_colour))

    markers, area_counts, margin_counts = [], [], []
    changed_mask = np.zeros(stimulus.mode.plane_shape[:2], bool)
    numbers = capture.received_numbers.tolist()
    for number, diff, displayed in zip(numbers, diffs_to_count, displayed_frames, strict=True):
        marker_lines = _iterate_marker_lines(displayed.markers, line_half_width)
        is_unexpected = _compute_outside_mask(diff, (*ignored_areas, *marker_lines))
        is_in_area = diff.compute_box_mask(stimulus.area)
        markers.append(displayed.markers)
        # Each macropixel counts as two pixels.
        area_counts.append(2 * (np.count_nonzero(is_unexpected & is_in_area) + diff.unstored_count))
        margin_counts.append(2 * np.count_nonzero(is_unexpected & ~is_in_area))
        if number in capture.test_frame_numbers:
            changed_mask.ravel()[diff.indices[is_unexpected]] = True
    return OverlayAnalysis(
        marker_colour, markers, np.array(area_counts), np.array(margin_counts), changed_mask
    )
