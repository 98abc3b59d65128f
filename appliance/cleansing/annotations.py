"""Clean and dirty pixel annotations, the training data of the classifiers.

docs/cleansing.md describes the input format.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from appliance.cleansing.colour_cast import remove_cast
from appliance.cleansing.grader import preprocess_frame
from appliance.cleansing.input_tables import get_scene_name, read_input_table, resolve_image_path
from appliance.cleansing.pixel_masks import compute_colour_mask
from appliance.cleansing.profile import CameraType
from appliance.common.arrays import BoolArray, group_indices
from appliance.common.errors import InputError
from appliance.common.tables import InputTable
from appliance.video.frame import Pixels
from appliance.video.image_files import read_image
from appliance.video.picture_area import get_still_image_area

COORDINATE_COLUMNS = ("x1", "y1", "x2", "y2")
MAX_PIXELS_PER_ANNOTATION = 4_000
MIN_PAINT_DOMINANCE = 80  # Of the paint's channel over the other two.
MIN_PAINT_DIFFERENCE = 40  # From the unpainted frame.


class PixelAnnotation(NamedTuple):
    """Pixels of one class from one `scene`. `rgb` has one row per pixel."""

    scene: str
    is_clean: bool
    rgb: Pixels


def _parse_rectangle(table: InputTable, row_index: int, height: int, width: int) -> BoolArray:
    row = table.select_rows(np.array([row_index]))
    coordinates = np.rint([row.parse_numbers(column)[0] for column in COORDINATE_COLUMNS])
    if np.isnan(coordinates).any():
        table.reject_row(row_index, "file", "needs either a mask or all of x1, y1, x2 and y2")
    x1, x2 = sorted(map(int, coordinates[::2]))
    y1, y2 = sorted(map(int, coordinates[1::2]))
    if not (0 <= x1 < x2 <= width and 0 <= y1 < y2 <= height):
        reason = f"is {width}×{height} pixels; {x1},{y1},{x2},{y2} is not a rectangle within it"
        table.reject_row(row_index, "file", reason)
    region = np.zeros((height, width), bool)
    region[y1:y2, x1:x2] = True
    return region


def _read_mask_image(path: Path, frame_rgb: Pixels) -> tuple[Pixels, BoolArray | None]:
    """Return the mask's RGB values, and its opaque region if it is partly transparent."""
    rgb = read_image(path).planes[0][..., ::-1]
    if rgb.shape != frame_rgb.shape:
        raise InputError(
            f"the mask {path} is {rgb.shape[1]}×{rgb.shape[0]} pixels,"
            f" but its frame is {frame_rgb.shape[1]}×{frame_rgb.shape[0]}"
        )
    decoded = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)
    channels = np.atleast_3d(np.asarray(decoded))
    if channels.shape[2] != 4:
        return rgb, None
    alpha = channels[..., 3]
    is_opaque = alpha > alpha.max() / 2
    return rgb, None if is_opaque.all() else is_opaque


def _read_mask_regions(path: Path, label: str, frame_rgb: Pixels) -> dict[str, BoolArray]:
    """Return the region of each label. Without a `label`, green paint is clean and red is dirty."""
    mask_rgb, is_opaque = _read_mask_image(path, frame_rgb)
    if label:
        if is_opaque is not None:
            return {label: is_opaque}
        brightness = mask_rgb.max(axis=2)
        return {label: brightness > brightness.max() / 2}
    paint = mask_rgb.astype(np.int16)
    is_painted = is_opaque
    if is_painted is None:
        is_painted = np.abs(paint - frame_rgb).max(axis=2) > MIN_PAINT_DIFFERENCE
    red, green, blue = paint.transpose(2, 0, 1)
    return {
        "clean": is_painted & (green - np.maximum(red, blue) > MIN_PAINT_DOMINANCE),
        "dirty": is_painted & (red - np.maximum(green, blue) > MIN_PAINT_DOMINANCE),
    }


def _read_regions(
    table: InputTable, row_index: int, image_directory: Path, frame_rgb: Pixels
) -> dict[str, BoolArray]:
    row = table.select_rows(np.array([row_index]))
    label = row.get_strings("label")[0].casefold()
    has_mask = bool(row.get_strings("mask")[0])
    if label not in ("clean", "dirty", ""):
        table.reject_row(row_index, "label", "is neither clean nor dirty")
    if not has_mask:
        if not label:
            table.reject_row(row_index, "file", "needs a label, clean or dirty")
        height, width = frame_rgb.shape[:2]
        return {label: _parse_rectangle(table, row_index, height, width)}
    mask_path = resolve_image_path(table, row_index, "mask", image_directory)
    regions = _read_mask_regions(mask_path, label, frame_rgb)
    if not any(region.any() for region in regions.values()):
        reason = "is blank" if label else "has no label, and no green or red paint"
        table.reject_row(row_index, "mask", reason)
    return regions


def read_pixel_annotations(
    path: Path, camera: CameraType, image_directory: Path | None = None
) -> Iterator[PixelAnnotation]:
    """Yield the annotations in the CSV file `path`, colour-corrected as for a `camera` type.

    File names are relative to `image_directory`, which defaults to the directory of `path`.
    """
    table = read_input_table(path, "file")
    image_directory = image_directory or path.parent
    for row_indices in group_indices(table.get_strings("file")).values():
        frame = read_image(resolve_image_path(table, row_indices[0], "file", image_directory))
        frame_rgb = frame.planes[0][..., ::-1].copy()
        area = get_still_image_area(frame)
        cast_amount = preprocess_frame(frame, area, camera, scene=None).cast_amount
        corrected_rgb = remove_cast(frame_rgb, cast_amount)
        is_usable = compute_colour_mask(frame_rgb) > 0
        for row_index in row_indices:
            regions = _read_regions(table, row_index, image_directory, frame_rgb)
            for label, region in regions.items():
                pixels = corrected_rgb[region & is_usable]
                if not len(pixels):
                    continue
                order = np.random.default_rng(0).permutation(len(pixels))
                sample = pixels[order[:MAX_PIXELS_PER_ANNOTATION]]
                yield PixelAnnotation(get_scene_name(table, row_index), label == "clean", sample)
