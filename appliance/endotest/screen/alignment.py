"""Temporal and spatial alignment of a screen recording with the raw video that it shows."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import cv2
import numpy as np

from appliance.common.arrays import FloatArray
from appliance.common.boxes import Box
from appliance.common.errors import InputError
from appliance.records.frame_events import DisplayedFrame
from appliance.video.frame import Frame, Pixels
from appliance.video.picture_area import find_picture_area

THUMBNAIL_WH = (32, 18)
SUBSAMPLED_HEIGHT = 180
GRID_WH = (4, 4)  # cells over the picture area
AREA_INTERVAL_FRAMES = 10
DEFAULT_PERIOD_US = 40_000
MIN_FRAME_COUNT = 10
MIN_OVERLAP_FRACTION = 0.3  # of the shorter recording
MIN_CORRELATION = 0.6
SAME_LAYOUT_IOU = 0.9


@dataclass
class AlignmentTrace:
    """The data of a video that alignment needs.

    Attributes:
        screen: The bounds of a frame.
        times_us: The timestamp of each frame.
        thumbnails: A small luminance image of each frame.
        areas: The picture area of some of the frames.
    """

    screen: Box = field(default_factory=lambda: Box(0, 0, 1, 1))
    times_us: list[int] = field(default_factory=list)
    thumbnails: list[Pixels] = field(default_factory=list)
    areas: list[Box] = field(default_factory=list)

    def add_frame(self, frame: Frame) -> None:
        """Append `frame` to the trace."""
        self.screen = frame.bounds
        self.times_us.append(frame.time_us)
        step = max(1, frame.height // SUBSAMPLED_HEIGHT)
        channels = frame.layout[0].channels
        luminance = frame.planes[0][::step, ::step, channels.index("Y" if "Y" in channels else "G")]
        thumbnail = cv2.resize(luminance, THUMBNAIL_WH, interpolation=cv2.INTER_AREA)
        self.thumbnails.append(np.asarray(thumbnail, np.uint8))
        if frame.number % AREA_INTERVAL_FRAMES == 0 and (area := find_picture_area(frame)):
            self.areas.append(area)

    def record_frames(self, frames: Iterable[Frame]) -> Iterator[Frame]:
        """Yield each of `frames` after adding it to the trace."""
        for frame in frames:
            self.add_frame(frame)
            yield frame

    @property
    def area(self) -> Box:
        """The median picture area, or the whole screen if none was found."""
        return Box(*np.median(self.areas, axis=0).tolist()) if self.areas else self.screen

    @property
    def period_us(self) -> float:
        """The mean frame period."""
        return self.times_us[-1] / max(len(self.times_us) - 1, 1) or DEFAULT_PERIOD_US

    def compute_changes(self, step_us: float, lag_steps: int) -> FloatArray:
        """Return each grid cell's luminance change over `lag_steps`, sampled every `step_us`."""
        x1, y1, x2, y2 = map(round, map_box(self.area, self.screen, Box(0, 0, *THUMBNAIL_WH)))
        crops = (thumbnail[y1:y2, x1:x2].astype(np.float32) for thumbnail in self.thumbnails)
        grids = [cv2.resize(crop, GRID_WH, interpolation=cv2.INTER_AREA).ravel() for crop in crops]
        sample_times_us = np.arange(step_us / 2, self.times_us[-1] + self.period_us, step_us)
        frame_indices = np.searchsorted(self.times_us, sample_times_us, "right") - 1
        samples = np.array(grids, float)[frame_indices]
        changes = samples[lag_steps:] - samples[:-lag_steps]
        # The square root prevents one cut or flash from dominating the correlation.
        return np.asarray(np.sign(changes) * np.sqrt(np.abs(changes)))


def map_box(box: Box, source: Box, target: Box) -> Box:
    """Return `box` under the scaling and translation that maps `source` onto `target`."""
    scale_x, scale_y = target.width / source.width, target.height / source.height
    return Box(
        float((box.x1 - source.x1) * scale_x + target.x1),
        float((box.y1 - source.y1) * scale_y + target.y1),
        float((box.x2 - source.x1) * scale_x + target.x1),
        float((box.y2 - source.y1) * scale_y + target.y1),
    )


def _cross_correlate(a: FloatArray, b: FloatArray) -> FloatArray:
    """Return the sum over columns, for each delay of `a` from 1 - len(b) to len(a) - 1."""
    fft_size = 1 << (len(a) + len(b)).bit_length()
    spectrum = sum(
        np.fft.rfft(a_column, fft_size) * np.fft.rfft(b_column, fft_size)
        for a_column, b_column in zip(a.T, b[::-1].T, strict=True)
    )
    return np.asarray(np.fft.irfft(spectrum, fft_size)[: len(a) + len(b) - 1])


def find_offset(screen: AlignmentTrace, raw: AlignmentTrace) -> tuple[int, float]:
    """Return the delay of `screen` against `raw` in microseconds, and its correlation, up to 1.

    Recordings that are too short, or that do not correlate, raise `InputError`.
    """
    if min(len(screen.times_us), len(raw.times_us)) < MIN_FRAME_COUNT:
        raise InputError(f"a recording of fewer than {MIN_FRAME_COUNT} frames cannot be aligned")
    step_us = min(screen.period_us, raw.period_us) / 2
    lag_steps = round(max(screen.period_us, raw.period_us) / step_us)
    screen_changes = screen.compute_changes(step_us, lag_steps)
    raw_changes = raw.compute_changes(step_us, lag_steps)
    # At each delay, normalize by the energy of the overlapping parts only.
    screen_power = (screen_changes**2).sum(axis=1, keepdims=True)
    raw_power = (raw_changes**2).sum(axis=1, keepdims=True)
    screen_ones, raw_ones = np.ones_like(screen_power), np.ones_like(raw_power)
    screen_energy = _cross_correlate(screen_power, raw_ones) + 1
    raw_energy = _cross_correlate(screen_ones, raw_power) + 1
    normalized = _cross_correlate(screen_changes, raw_changes) / np.sqrt(screen_energy * raw_energy)
    min_overlap = MIN_OVERLAP_FRACTION * min(len(screen_changes), len(raw_changes))
    correlations = np.where(_cross_correlate(screen_ones, raw_ones) >= min_overlap, normalized, 0)
    if correlations.max() < MIN_CORRELATION:
        raise InputError(
            "the two recordings do not show the same video (best correlation"
            f" {correlations.max():.2f}); if they do, and one has a cut or another speed, split"
            " them or specify --offset-ms"
        )
    delay_steps = int(correlations.argmax()) + 1 - len(raw_changes)
    return round(delay_steps * step_us), float(correlations.max())


def map_to_raw_frames(
    screen_frames: Sequence[DisplayedFrame],
    screen: AlignmentTrace,
    raw: AlignmentTrace,
    offset_us: int,
) -> list[DisplayedFrame]:
    """Return the markers of `screen_frames` on each frame of `raw` that `screen` covers.

    The boxes are in the raw video's pixels. `offset_us` is the delay of `screen` against `raw`.
    """
    source, target = screen.screen, raw.screen
    if map_box(screen.area, source, target).compute_iou(raw.area) < SAME_LAYOUT_IOU:
        source, target = screen.area, raw.area
    midpoints_us = np.add(raw.times_us, offset_us + raw.period_us / 2)
    is_covered = (midpoints_us >= 0) & (midpoints_us < screen.times_us[-1] + screen.period_us)
    screen_indices = np.searchsorted(screen.times_us, midpoints_us, "right") - 1
    raw_frames = []
    for raw_index in np.flatnonzero(is_covered).tolist():
        markers = [
            marker._replace(box=map_box(marker.box, source, target).round_coordinates())
            for marker in screen_frames[screen_indices[raw_index]].markers
        ]
        raw_frames.append(DisplayedFrame(raw_index, raw.times_us[raw_index], markers, alert=False))
    return raw_frames
