"""Marker colour detection and marker tracking over the frames of a screen recording."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import count
from typing import NamedTuple

from appliance.alerts.overlay import Rgb
from appliance.common.boxes import Box
from appliance.endotest.screen.colours import PALETTE, compute_mucosa_distance, create_working_image
from appliance.endotest.screen.marker_finder import ScreenMarker, find_markers
from appliance.records.frame_events import DisplayedFrame, Marker
from appliance.video.frame import Frame, Pixels

SUFFICIENT_POSITION_COUNT = 15
MIN_WHITE_POSITION_COUNT = 4  # icons are white too
WHITE_WEIGHT = 0.5  # compression preserves brightness much better than colour
SAME_POSITION_IOU = 0.8
SAME_BOX_IOU = 0.5
MAX_IGNORED_FRACTION = 0.8  # of a marker's area
MIN_STATIC_FRAME_COUNT = 50


class _ColourCandidate(NamedTuple):
    colour_name: str
    marker: ScreenMarker
    relative_contrast: float


def detect_marker_colour(frames: Iterable[Frame], ignored_areas: Sequence[Box] = ()) -> str | None:
    """Return the name of the `PALETTE` colour with the most marker contrast in `frames`, or None.

    Boxes in `ignored_areas` are excluded. A stationary box counts once, so that an icon cannot
    outweigh the markers.
    """
    markers_by_colour: dict[str, list[ScreenMarker]] = {name: [] for name in PALETTE}
    for frame in frames:
        for colour_name, marker, _ in _find_colour_candidates(frame, ignored_areas):
            known_markers = markers_by_colour[colour_name]
            ious = (marker.box.compute_iou(known.box) for known in known_markers)
            if all(iou < SAME_POSITION_IOU for iou in ious):
                known_markers.append(marker)
        if max(map(len, markers_by_colour.values())) >= SUFFICIENT_POSITION_COUNT:
            break
    if len(markers_by_colour["white"]) < MIN_WHITE_POSITION_COUNT:
        del markers_by_colour["white"]
    best_name = max(
        markers_by_colour,
        key=lambda name: sum(marker.contrast for marker in markers_by_colour[name]),
    )
    return best_name if markers_by_colour[best_name] else None


def extract_screen_markers(
    frames: Iterable[Frame], colour: Rgb, ignored_areas: Sequence[Box] = ()
) -> Iterator[DisplayedFrame]:
    """Yield the markers of `colour` on each of `frames`, except those in `ignored_areas`.

    A box that overlaps a box of the previous frame continues its track.
    """
    new_track_ids = count(1)
    markers: list[Marker] = []
    for frame in frames:
        unmatched_boxes = {marker.track: marker.box for marker in markers}
        markers = []
        image = create_working_image(frame)
        for box, _ in _find_included_markers(image, frame, colour, ignored_areas):
            matches = [
                (box.compute_iou(previous_box), previous_id)
                for previous_id, previous_box in unmatched_boxes.items()
            ]
            iou, track_id = max(matches, default=(0, 0))
            if iou:
                del unmatched_boxes[track_id]
            else:
                track_id = next(new_track_ids)
            markers.append(Marker(track_id, box.round_coordinates(), 1.0))
        yield DisplayedFrame(frame.number, frame.time_us, markers, alert=False)


def find_static_box(displayed_frames: Sequence[DisplayedFrame]) -> Box | None:
    """Return a box that is identical on most `displayed_frames`: probably part of the layout."""
    box_counts = Counter(marker.box for frame in displayed_frames for marker in frame.markers)
    if not box_counts:
        return None
    ((box, frame_count),) = box_counts.most_common(1)
    return box if frame_count > max(len(displayed_frames) / 2, MIN_STATIC_FRAME_COUNT) else None


def _find_included_markers(
    image: Pixels, frame: Frame, colour: Rgb, ignored_areas: Sequence[Box]
) -> list[ScreenMarker]:
    return [
        marker
        for marker in find_markers(image, frame, colour)
        if not any(
            marker.box.compute_intersection_area(area) > MAX_IGNORED_FRACTION * marker.box.area
            for area in ignored_areas
        )
    ]


def _find_colour_candidates(frame: Frame, ignored_areas: Sequence[Box]) -> list[_ColourCandidate]:
    """Return each box under every colour that detects it, but as either white or coloured."""
    image = create_working_image(frame)
    candidates = []
    for colour_name, colour in PALETTE.items():
        weight = WHITE_WEIGHT if colour_name == "white" else 1
        for marker in _find_included_markers(image, frame, colour, ignored_areas):
            relative_contrast = marker.contrast / compute_mucosa_distance(colour) * weight
            candidates.append(_ColourCandidate(colour_name, marker, relative_contrast))
    return [
        candidate
        for candidate in candidates
        if not any(_is_suppressed_by(candidate, other) for other in candidates)
    ]


def _is_suppressed_by(candidate: _ColourCandidate, other: _ColourCandidate) -> bool:
    return (
        (candidate.colour_name == "white") != (other.colour_name == "white")
        and other.relative_contrast > candidate.relative_contrast
        and candidate.marker.box.compute_iou(other.marker.box) > SAME_BOX_IOU
    )
