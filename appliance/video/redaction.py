"""The redaction step, through which every pixel passes before it is stored or written.

It blanks everything except the endoscope's picture, and text over that picture. The live display
and the analyses never use it.
"""

from collections import deque
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Generic, TypeVar

import cv2
import numpy as np

from appliance.common.boxes import Box
from appliance.video.colour import get_from_rgb_matrix
from appliance.video.frame import Frame, Pixels
from appliance.video.picture_area import THUMBNAIL_WH
from appliance.video.redaction_layout import Mask, ScreenLayout, find_screen_layout
from appliance.video.redaction_text import (
    IMAGE_WH,
    StrokeImage,
    find_constant_text,
    find_distinct_text,
    measure_strokes,
)
from appliance.video.resize import crop_and_resize

SAMPLE_INTERVAL_US = 150_000
MAX_INTERVAL_BYTES = 48 << 20  # bounds the delayed frames' memory at high rates and resolutions
LOOKAHEAD_SAMPLES = 4  # also the number of samples in which faint text must be constant
DISTINCT_TEXT_SAMPLES = 3
# For how many samples a cell stays picture or text after it was last recognised as such.
PICTURE_HOLD_SAMPLES, DISTINCT_HOLD_SAMPLES, CONSTANT_HOLD_SAMPLES = 12, 2, 20

ContextT = TypeVar("ContextT")


class Redaction:
    """Blanks the cells that are set in `blanked`, a grid that spans the frame."""

    def __init__(self, blanked: Mask) -> None:
        self.blanked = blanked
        self._masks: dict[tuple[int, int], Pixels] = {}

    def blank_frame(self, frame: Frame) -> None:
        """Overwrite the blanked part of `frame` with black, in its native pixel format."""
        for plane, layout in zip(frame.planes, frame.layout, strict=True):
            to_native = get_from_rgb_matrix(layout.channels, frame.matrix, frame.full_range)
            mask = self._get_mask(plane.shape[1], plane.shape[0])
            cv2.copyTo(_get_uniform_plane(plane.shape, tuple(to_native[:, 3])), mask, plane)

    def copy_frame(self, frame: Frame) -> Frame:
        """Return a redacted copy of `frame`."""
        copy = frame.copy()
        self.blank_frame(copy)
        return copy

    def compute_visible_fraction(self, frame: Frame, box: Box) -> float:
        """Return the fraction of `box` in `frame` that is not blanked."""
        x1, y1, x2, y2 = (max(0, round(edge)) for edge in box)
        blanked = self._get_mask(frame.width, frame.height)[y1:y2, x1:x2]
        return 1 - float(blanked.mean()) if blanked.size else 0.0

    def _get_mask(self, width: int, height: int) -> Pixels:
        if (width, height) not in self._masks:
            cells = self.blanked.view(np.uint8)
            columns = cv2.resize(cells, (width, len(cells)), interpolation=cv2.INTER_NEAREST)
            row_indices = np.arange(height) * len(cells) // height
            self._masks[width, height] = np.asarray(columns[row_indices], np.uint8)
        return self._masks[width, height]


@lru_cache(maxsize=4)
def _get_uniform_plane(shape: tuple[int, ...], cell: tuple[float, ...]) -> Pixels:
    return np.tile(np.round(cell).astype(np.uint8), (*shape[:2], 1))


def _analyse_screen(frame: Frame, fixed_area: Box | None) -> tuple[ScreenLayout, StrokeImage]:
    rgb = crop_and_resize(frame, frame.bounds, IMAGE_WH)
    if fixed_area and fixed_area.is_within(frame.bounds):
        cell_xyxy = np.array(fixed_area) * (THUMBNAIL_WH * 2) / (frame.bounds[2:] * 2)
        (x1, y1), (x2, y2) = np.ceil(cell_xyxy[:2]).astype(int), cell_xyxy[2:].astype(int)
        picture = np.zeros(THUMBNAIL_WH[::-1], bool)
        picture[y1:y2, x1:x2] = True
        layout = ScreenLayout(picture, ~picture)
    else:
        thumbnail = cv2.resize(rgb, THUMBNAIL_WH, interpolation=cv2.INTER_AREA)
        layout = find_screen_layout(np.asarray(thumbnail, np.uint8))
    return layout, measure_strokes(rgb)


def find_still_redaction(frame: Frame, fixed_area: Box | None = None) -> Redaction:
    """Return the redaction of the still image `frame`. `fixed_area` overrides the picture area."""
    layout, strokes = _analyse_screen(frame, fixed_area)
    return Redaction(~layout.picture | layout.panels | find_distinct_text([strokes]))


@dataclass(frozen=True)
class DelayedFrame(Generic[ContextT]):
    """An unchanged `frame`, the caller's `context`, and the `redaction` that its pixels need."""

    frame: Frame
    context: ContextT
    redaction: Redaction


@dataclass
class _Interval(Generic[ContextT]):
    """The frames from sample `index` up to the next, and the `panels` on either sample."""

    index: int
    panels: Mask
    frames: list[tuple[Frame, ContextT]] = field(default_factory=list)
    size_bytes: int = 0


class VideoRedactor(Generic[ContextT]):
    """Finds the redaction of each frame of one video. `fixed_area` overrides the picture area.

    Text is recognised by staying constant, which takes several frames. Frames are therefore delayed
    by `LOOKAHEAD_SAMPLES` samples, so that text is blanked from its first frame.
    """

    def __init__(self, fixed_area: Box | None = None) -> None:
        self._fixed_area = fixed_area
        self._intervals: deque[_Interval[ContextT]] = deque()
        self._strokes: deque[StrokeImage] = deque(maxlen=LOOKAHEAD_SAMPLES)
        self._sample_index = 0
        # For each cell, the index of the last interval in which it counts as picture, or as text.
        self._picture_until = np.zeros(THUMBNAIL_WH[::-1], np.int32)
        self._text_until = np.zeros(THUMBNAIL_WH[::-1], np.int32)

    def add_frame(self, frame: Frame, context: ContextT) -> list[DelayedFrame[ContextT]]:
        """Queue `frame` with the caller's `context`, and return the frames that are now due.

        The pixels of `frame` must not change until it has been returned.
        """
        due_frames = []
        if self._intervals and self._intervals[-1].frames[0][0].bounds != frame.bounds:
            due_frames = self.flush_frames()
        if self._is_sample_due(frame):
            panels = self._add_sample(frame)
            self._intervals.append(_Interval(self._sample_index, panels))
        self._intervals[-1].frames.append((frame, context))
        self._intervals[-1].size_bytes += sum(plane.size for plane in frame.planes)
        if len(self._intervals) > LOOKAHEAD_SAMPLES:
            due_frames += self._release_interval()
        return due_frames

    def flush_frames(self) -> list[DelayedFrame[ContextT]]:
        """Return all queued frames. The next frame starts a new video."""
        if self._intervals and len(self._intervals[-1].frames) > 1:
            self._add_sample(self._intervals[-1].frames[-1][0])
        if 0 < len(self._strokes) < DISTINCT_TEXT_SAMPLES:
            self._hold_text(find_distinct_text(self._strokes), DISTINCT_HOLD_SAMPLES)
        due_frames = []
        while self._intervals:
            due_frames += self._release_interval()
        self._strokes.clear()
        self._picture_until[:] = self._text_until[:] = 0
        return due_frames

    def _is_sample_due(self, frame: Frame) -> bool:
        if not self._intervals or self._intervals[-1].size_bytes >= MAX_INTERVAL_BYTES:
            return True
        return abs(frame.time_us - self._intervals[-1].frames[0][0].time_us) >= SAMPLE_INTERVAL_US

    def _add_sample(self, frame: Frame) -> Mask:
        """Update the picture and text cells from `frame`, and return its panels."""
        layout, strokes = _analyse_screen(frame, self._fixed_area)
        self._sample_index += 1
        self._strokes.append(strokes)
        self._picture_until[layout.picture] = self._sample_index + PICTURE_HOLD_SAMPLES
        if self._intervals:  # a panel can have appeared on any frame since the previous sample
            self._intervals[-1].panels |= layout.panels
        images = list(self._strokes)
        if len(images) >= DISTINCT_TEXT_SAMPLES:
            distinct_text = find_distinct_text(images[-DISTINCT_TEXT_SAMPLES:])
            self._hold_text(distinct_text, DISTINCT_HOLD_SAMPLES)
        if len(images) == LOOKAHEAD_SAMPLES:
            self._hold_text(find_constant_text(images, layout.picture), CONSTANT_HOLD_SAMPLES)
        return layout.panels

    def _hold_text(self, text: Mask, sample_count: int) -> None:
        self._text_until[text] = self._text_until[text].clip(self._sample_index + sample_count)

    def _release_interval(self) -> list[DelayedFrame[ContextT]]:
        interval = self._intervals.popleft()
        is_picture = self._picture_until >= interval.index
        redaction = Redaction(~is_picture | interval.panels | (self._text_until >= interval.index))
        return [DelayedFrame(frame, context, redaction) for frame, context in interval.frames]
