"""The boxes of one video: ground-truth labels, or the markers of a detection system."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np

from appliance.common.arrays import BoolArray, FloatArray, IntArray, StringArray
from appliance.common.errors import InputError
from appliance.common.input_limits import MAX_FRAMES

if TYPE_CHECKING:
    from appliance.records.events import Record

# Where a system's markers were measured. These strings appear in CSV and JSON files.
MarkerKind = Literal["raw", "debounced offline", "seen on screen"]
NO_BOX = (np.nan,) * 4


class FrameTimestamps(NamedTuple):
    """Unique frame numbers in ascending order, and the time of each."""

    frame: IntArray
    time_ms: FloatArray


class LesionInterval(NamedTuple):
    """An interval in which `lesion` is visible, from `first` to `last` inclusive.

    The bounds are in milliseconds if `in_ms` is true, and otherwise frame numbers. `row_number`
    locates the interval in its table.
    """

    lesion: str
    first: float
    last: float
    in_ms: bool
    row_number: int


class AnnotationRow(NamedTuple):
    """One box. The fields correspond to the columns of `Annotations`."""

    frame: int
    xyxy: Sequence[float]
    name: str = ""
    score: float = np.nan
    label: str = ""


@dataclass(frozen=True, eq=False)
class Annotations:
    """Five columns with one row per box, and metadata that is None if the source lacks it.

    Attributes:
        source: The file or directory that was read.
        frame: The frame number of each box.
        xyxy: The corners of each box, or NaN if only presence is known.
        name: The lesion or track of each box, or an empty string.
        score: The confidence of each box, or NaN.
        label: The class of each box, or an empty string.
        covered_frames: The frames that were labelled or analysed, in ascending order.
        image_names: For a CVAT export of images, the file name of each of `covered_frames`.
        intervals: Lesion intervals that have not been expanded into rows yet.
        timestamps: The frame times that the source records.
        fps: The frame rate that the source states.
        size_wh: The resolution that the source states.
        is_normalized: Whether coordinates are fractions of the image size instead of pixels.
        has_ambiguous_base: Whether the format leaves open if frames count from 0 or from 1.
        is_multi_video: Whether the source names the video of each box.
        kind: Where the markers were measured.
        read_records: For a journal, a function that reads the procedure's records.
        warnings: Assumptions that the reader made about the source.
    """

    source: Path
    frame: IntArray
    xyxy: FloatArray
    name: StringArray
    score: FloatArray
    label: StringArray
    covered_frames: IntArray | None = None
    image_names: tuple[str, ...] = ()
    intervals: tuple[LesionInterval, ...] = ()
    timestamps: FrameTimestamps | None = None
    fps: float | None = None
    size_wh: tuple[int, int] | None = None
    is_normalized: bool = False
    has_ambiguous_base: bool = False
    is_multi_video: bool = False
    kind: MarkerKind = "raw"
    read_records: "Callable[[], Iterator[Record]] | None" = None
    warnings: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for frames in (self.frame, self.covered_frames):
            if frames is not None and len(frames):
                check_frame_range(self.source, frames.min(), frames.max())
        is_inverted = (self.xyxy[:, 2:] < self.xyxy[:, :2]).any(axis=1)
        is_invalid = is_inverted | np.isinf(self.xyxy).any(axis=1)
        if is_invalid.any():
            box = ",".join(f"{edge:g}" for edge in self.xyxy[is_invalid][0])
            raise InputError(
                f"{self.source}: the box {box} on frame {self.frame[is_invalid][0]} ends before it"
                " starts; boxes are x1,y1,x2,y2"
            )

    @classmethod
    def from_rows(
        cls, source: Path, rows: Sequence[AnnotationRow], **metadata: Any
    ) -> "Annotations":
        """Return the annotations of `source` with `rows`. `metadata` sets the other attributes."""
        frame, xyxy, name, score, label = zip(*rows, strict=True) if rows else [()] * 5
        return cls(
            source,
            np.array(frame, np.int64),
            np.array(xyxy, float).reshape(len(rows), 4),
            np.array(name, object),
            np.array(score, float),
            np.array(label, object),
            **metadata,
        )

    @property
    def has_box(self) -> BoolArray:
        """For each row, whether it has coordinates."""
        return np.asarray(~np.isnan(self.xyxy[:, 0]))

    def select_rows(self, rows: BoolArray | IntArray) -> "Annotations":
        """Return a copy with only `rows`, which is a mask or an array of indices."""
        return replace(
            self,
            frame=self.frame[rows],
            xyxy=self.xyxy[rows],
            name=self.name[rows],
            score=self.score[rows],
            label=self.label[rows],
        )

    def rebase_frames(self, first_frame: int | None) -> "Annotations":
        """Return a copy that counts from 0, if the base is ambiguous and `first_frame` is given.

        A source that lists all its frames and has a frame 0 counts from 0, whatever `first_frame`.
        """
        if self.covered_frames is not None and 0 in self.covered_frames[:1]:
            first_frame = 0
        if first_frame is None or not self.has_ambiguous_base:
            return self
        covered_frames = None if self.covered_frames is None else self.covered_frames - first_frame
        return replace(
            self,
            frame=self.frame - first_frame,
            covered_frames=covered_frames,
            has_ambiguous_base=False,
        )


# The key is the video's name, or an empty string if the source does not name the video.
AnnotationsByVideo = dict[str, Annotations]


def check_frame_range(source: Path, first_frame: int, last_frame: int) -> None:
    """Raise `InputError` for `source` if `first_frame` is negative or `last_frame` too large."""
    if first_frame < 0:
        raise InputError(f"{source} has a frame before the first; does it count from 0, not 1?")
    if last_frame > MAX_FRAMES:
        raise InputError(f"{source}: frame {last_frame} is over the limit of {MAX_FRAMES:,} frames")


def parse_finite(text: str | float | None) -> float:
    """Return `text` as a finite number.

    Anything else raises `ValueError`, which `load_annotations` reports with the file's name.
    """
    if text is None or not math.isfinite(value := float(text)):
        raise ValueError(f"expected a number, not {text!r}")
    return value
