"""Frames with reference grades, to which alpha and the thresholds are fitted.

docs/cleansing.md describes the input formats.
"""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from appliance.cleansing.grader import PreprocessedFrame, preprocess_frame
from appliance.cleansing.input_tables import (
    MAX_ROWS,
    get_scene_name,
    is_missing_grade,
    parse_grade,
    read_input_table,
    resolve_image_path,
)
from appliance.cleansing.lookup_table import classify_by_index, compute_colour_indices
from appliance.cleansing.profile import GRADE_NAMES, CameraType
from appliance.common.errors import InputError
from appliance.video.image_files import find_images, read_image
from appliance.video.picture_area import get_still_image_area
from appliance.video.scene import SceneFunction

RANGE_SEPARATOR = re.compile(r"(?<=\w)\s*(?:-|\u2013|\bto\b)\s*")


class GradedFrame(NamedTuple):
    """An image file for which every grade from `min_grade` to `max_grade` counts as correct."""

    path: Path
    scene: str
    min_grade: int
    max_grade: int


class GradedExample(NamedTuple):
    """A graded `frame`, its preprocessed `image`, and its usable pixels' lookup table indices."""

    frame: GradedFrame
    image: PreprocessedFrame
    colour_indices: NDArray[np.uint32]

    def compute_index_fraction(self, t0: float) -> float:
        """Return the clean fraction according to the colour index with the threshold `t0`."""
        bgra = self.colour_indices.view(np.uint8).reshape(-1, 4)
        blue, green, red, _ = bgra.T.astype(np.int16, "C")
        return float(np.count_nonzero(classify_by_index(red, green, blue, t0)) / len(red))


def _read_grade_directories(directory: Path) -> list[GradedFrame]:
    frames = []
    for subdirectory in sorted(directory.iterdir()):
        grade = parse_grade(subdirectory.name)
        if grade is not None and subdirectory.is_dir():
            image_paths = find_images([subdirectory])
            frames += [GradedFrame(path, str(path), grade, grade) for path in image_paths]
    if not frames:
        names = ", ".join(GRADE_NAMES)
        raise InputError(f"{directory} has no subdirectories named 0 to 3, or {names}")
    if len(frames) > MAX_ROWS:
        raise InputError(f"{directory} has {len(frames):,} frames; the limit is {MAX_ROWS:,}")
    return frames


def read_graded_frames(path: Path, image_directory: Path | None = None) -> list[GradedFrame]:
    """Return the frames in `path`: a CSV file, or a directory with one subdirectory per grade.

    File names in a CSV file are relative to `image_directory`, by default the file's directory.
    """
    if path.is_dir():
        return _read_grade_directories(path)
    table = read_input_table(path, "file", "grade")
    frames = []
    for row_index, text in enumerate(table.get_strings("grade")):
        if is_missing_grade(text):
            continue
        bounds = RANGE_SEPARATOR.split(text, maxsplit=1)
        grades = [grade for grade in map(parse_grade, bounds) if grade is not None]
        if len(grades) < len(bounds):
            reason = "is not 0 to 3, a grade name, or a range such as 2 to 3"
            table.reject_row(row_index, "grade", reason)
        image_path = resolve_image_path(table, row_index, "file", image_directory or path.parent)
        scene = get_scene_name(table, row_index)
        frames.append(GradedFrame(image_path, scene, min(grades), max(grades)))
    return frames


def load_examples(
    frames: Iterable[GradedFrame], camera: CameraType, classify_scene: SceneFunction
) -> Iterator[GradedExample]:
    """Yield an example for each of `frames` that `classify_scene` and `camera`'s filters accept."""
    for graded_frame in frames:
        frame = read_image(graded_frame.path)
        area = get_still_image_area(frame)
        image = preprocess_frame(frame, area, camera, classify_scene(frame, area))
        if not image.rejection_reason:
            colour_indices = compute_colour_indices(image.rgb)
            yield GradedExample(graded_frame, image, colour_indices[image.usable_mask > 0])
