"""Reading of a screen recording's markers: the implementation of `endowatch read-markers`."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

from appliance.common.boxes import Box
from appliance.common.errors import InputError
from appliance.endotest.progress import ProgressTracker, ignore_progress
from appliance.endotest.screen.alignment import AlignmentTrace, find_offset, map_to_raw_frames
from appliance.endotest.screen.colours import parse_colour
from appliance.endotest.screen.extraction import (
    detect_marker_colour,
    extract_screen_markers,
    find_static_box,
)
from appliance.records.frame_events import DisplayedFrame
from appliance.video.file_source import VideoFile
from appliance.video.frame import Frame

MAX_COLOUR_SAMPLES = 300  # frames
ASSUMED_DURATION_S = 600  # for a container that states no duration
DEFAULT_COLOUR = "green"


@dataclass(frozen=True, kw_only=True)
class ScreenReadOptions:
    """The options of `read_screen_markers`.

    Attributes:
        colour: The markers' colour, in a form that `parse_colour` accepts. None detects it.
        raw_path: The labelled video, to whose frames and pixels the markers are mapped.
        offset_ms: How much later the recording shows a raw frame. None estimates it.
        ignored_areas: Areas of the screen whose boxes are not markers.
    """

    colour: str | None = None
    raw_path: Path | None = None
    offset_ms: int | None = None
    ignored_areas: tuple[Box, ...] = ()

    def __post_init__(self) -> None:
        if self.offset_ms is not None and not self.raw_path:
            raise InputError("--offset-ms requires --raw")
        if self.colour:
            parse_colour(self.colour)  # fail before any video is decoded


@dataclass(frozen=True)
class ScreenReadSummary:
    """The summary that `read-markers` prints. The attribute names are its JSON keys.

    `offset_ms` is None without a raw video. `match` is the correlation at an estimated offset.
    """

    colour: str
    frames: int
    marked_frames: int
    offset_ms: int | None
    match: float | None
    notes: list[str]


@dataclass(frozen=True)
class ScreenMarkers:
    """The markers of each of `frames`, in the coordinates of `bounds`, and their `summary`.

    If `decode_errors` is not empty, a video is damaged, and `frames` ends at the damage.
    """

    frames: list[DisplayedFrame]
    bounds: Box
    summary: ScreenReadSummary
    decode_errors: list[InputError]


def read_screen_markers(
    path: Path, options: ScreenReadOptions, track_progress: ProgressTracker = ignore_progress
) -> ScreenMarkers:
    """Return the markers in the screen recording at `path`, as `options` specify.

    `track_progress` observes each pass over a video.
    """
    warnings: list[str] = []
    decode_errors: list[InputError] = []
    screen_trace, raw_trace = AlignmentTrace(), AlignmentTrace()
    if options.raw_path:
        title = "Reading the raw video"
        for frame in _decode_frames(options.raw_path, title, track_progress, decode_errors):
            raw_trace.add_frame(frame)
    colour = options.colour or _detect_colour(path, options, track_progress)
    if not colour:
        colour = DEFAULT_COLOUR
        warnings.append(
            f"No marker colour was detected, so {colour} was used. Specify one with --colour."
        )

    remaining_frames = _decode_frames(path, "Reading markers", track_progress, decode_errors)
    first_frame = next(remaining_frames)
    bounds = first_frame.bounds
    frames: Iterator[Frame] = chain([first_frame], remaining_frames)
    if options.raw_path:
        frames = screen_trace.record_frames(frames)
    displayed = list(extract_screen_markers(frames, parse_colour(colour), options.ignored_areas))
    if static_box := find_static_box(displayed):
        area = ",".join(f"{edge:g}" for edge in static_box)
        warnings.append(f"One box never moves. If it is not a marker, specify --ignore {area}.")

    offset_us = correlation = None
    if options.raw_path:
        if options.offset_ms is None:
            offset_us, correlation = find_offset(screen_trace, raw_trace)
        else:
            offset_us = 1000 * options.offset_ms
        displayed = map_to_raw_frames(displayed, screen_trace, raw_trace, offset_us)
        bounds = raw_trace.screen
        if not displayed:
            raise InputError(
                f"at an offset of {offset_us / 1000:g} ms, {path} covers no frame of"
                f" {options.raw_path}"
            )
        if len(displayed) < len(raw_trace.times_us):
            warnings.append(
                f"{path} covers only frames {displayed[0].frame} to {displayed[-1].frame} of"
                f" {options.raw_path}."
            )
    summary = ScreenReadSummary(
        colour=colour,
        frames=len(displayed),
        marked_frames=sum(1 for frame in displayed if frame.markers),
        offset_ms=None if offset_us is None else round(offset_us / 1000),
        match=correlation,
        notes=warnings,
    )
    return ScreenMarkers(displayed, bounds, summary, decode_errors)


def _decode_frames(
    path: Path, title: str, track_progress: ProgressTracker, decode_errors: list[InputError]
) -> Iterator[Frame]:
    """Yield the frames of `path`. An error after the first frame is added to `decode_errors`."""
    with VideoFile(path) as video:
        frames = iter(
            track_progress(video, title, video.duration_s, lambda frame: frame.time_us / 1e6)
        )
        yield next(frames)
        try:
            yield from frames
        except InputError as error:
            decode_errors.append(error)


def _detect_colour(
    path: Path, options: ScreenReadOptions, track_progress: ProgressTracker
) -> str | None:
    with VideoFile(path) as video:
        frame_count = (video.duration_s or ASSUMED_DURATION_S) * video.fps
    stride = max(2, round(frame_count / MAX_COLOUR_SAMPLES))
    frames = _decode_frames(path, "Detecting the colour", track_progress, decode_errors=[])
    return detect_marker_colour(islice(frames, 0, None, stride), options.ignored_areas)
