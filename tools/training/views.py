"""Geometric augmentation: the views of a still that training samples are rendered from.

Positions and lengths are in unit coordinates, in which the picture area is the square from 0 to 1.
"""

from typing import Any

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from tools.training.samples import TrainingSample, create_rotation

Vector = NDArray[Any]

INSET_COLOURS = ((0, 0, 0), (0, 0, 0), (45, 185, 145))
INSET_PROBABILITY = 0.4
# A polyp keeps its label if this much of it is in view, or if it covers this much of the view.
MIN_VISIBLE_FRACTION, MIN_VIEW_FRACTION = 0.15, 0.015
CLOSE_UP_PROBABILITY = 0.1  # stills are taken from a distance, but video is not
RADIAL_GRID_SIZE = 48


def _add_random_inset(sample: TrainingSample, rng: Generator) -> TrainingSample:
    """In the public sets, an inset at the lower left correlates with "no polyp". Remove the cue."""
    height, width = sample.instance_map.shape
    top, right = int(height * rng.uniform(0.62, 0.78)), int(width * rng.uniform(0.22, 0.38))
    if rng.random() > INSET_PROBABILITY or sample.instance_map[top:, :right].any():
        return sample
    image = sample.image.copy()
    image[top:, :right] = INSET_COLOURS[rng.integers(len(INSET_COLOURS))]
    return TrainingSample(image, sample.instance_map)


def _render_window(
    sample: TrainingSample,
    centre: Vector,
    scale_xy: Vector,
    size_wh: tuple[int, int],
    oblique_probability: float,
    rng: Generator,
) -> TrainingSample:
    """Render the surroundings of `centre` at `scale_xy` pixels per unit, flipped and rotated."""
    angle_deg = 90.0 * rng.integers(4)
    if rng.random() < oblique_probability:
        angle_deg += rng.uniform(-45, 45)
    height, width = sample.instance_map.shape
    to_unit = np.array([[1 / width, 0, -centre[0]], [0, 1 / height, -centre[1]], [0, 0, 1]])
    warp = create_rotation(scale_xy, angle_deg, rng) @ to_unit
    warp[:2, 2] += np.multiply(size_wh, 0.5)
    view = sample.apply_warp(warp, size_wh)
    if not sample.instance_map.any():
        return view
    full_areas = np.bincount(sample.instance_map.ravel()) * abs(np.linalg.det(warp))
    visible_areas = np.bincount(view.instance_map.ravel(), minlength=len(full_areas))
    limits = np.minimum(
        MIN_VISIBLE_FRACTION * full_areas, MIN_VIEW_FRACTION * view.instance_map.size
    )
    is_labelled = visible_areas >= limits
    return TrainingSample(view.image, view.instance_map * is_labelled[view.instance_map])


def _render_square(
    sample: TrainingSample,
    centre: Vector,
    side: float,
    size: int,
    rng: Generator,
    oblique_probability: float = 0,
) -> TrainingSample:
    scale_xy = size / side * np.exp(rng.normal(0, 0.05, 2))
    return _render_window(sample, centre, scale_xy, (size, size), oblique_probability, rng)


def render_random_view(
    sample: TrainingSample, size_wh: tuple[int, int], area_side_px: float, rng: Generator
) -> TrainingSample:
    """Return `sample` shifted and scaled at random, with a picture area of about `area_side_px`."""
    scale_xy = area_side_px * np.exp(rng.uniform(-0.45, 0.45) + rng.normal(0, 0.1, 2))
    if rng.random() < CLOSE_UP_PROBABILITY:
        scale_xy *= 1.5
    centre = 0.5 + area_side_px / scale_xy * rng.uniform(-0.25, 0.25, 2)
    return _render_window(_add_random_inset(sample, rng), centre, scale_xy, size_wh, 0.4, rng)


def render_whole_view(sample: TrainingSample, size: int, rng: Generator) -> TrainingSample:
    """Return about the whole of `sample` at `size`, as the appliance sees it."""
    centre, side = rng.normal(0.5, 0.02, 2), rng.uniform(0.85, 1.05)
    return _render_square(_add_random_inset(sample, rng), centre, side, size, rng)


def render_crop(sample: TrainingSample, box: Vector, size: int, rng: Generator) -> TrainingSample:
    """Return an enlarged crop of `sample` at `size`, a few times as wide as `box`."""
    side = (box[2:] - box[:2]).max() * rng.uniform(1.7, 4.5)
    side = float(np.clip(side, rng.uniform(0.28, 0.62), 1))
    centre = (box[:2] + box[2:]) / 2 + rng.normal(0, 0.08 * side, 2)
    if side > 0.7:
        sample = _add_random_inset(sample, rng)
    return _render_square(sample, centre.clip(side / 2, 1 - side / 2), side, size, rng, 0.25)


def render_negative_crop(
    sample: TrainingSample, boxes: Vector, size: int, rng: Generator
) -> TrainingSample:
    """Return a crop of `sample` at `size` that avoids `boxes` if it can.

    Some sources have only polyp images. These crops give negatives from those sources too.
    """
    sides = rng.uniform(0.3, 0.7, (48, 1))
    lows = rng.random((48, 2)) * (1 - sides)
    highs = lows + sides
    overlaps = (lows[:, None] < boxes[:, 2:] + 0.03) & (highs[:, None] > boxes[:, :2] - 0.03)
    index = np.argmin(np.any(np.all(overlaps, 2), 1))
    return _render_square(sample, (lows[index] + highs[index]) / 2, sides[index, 0], size, rng)


def render_edge_view(
    sample: TrainingSample, box: Vector, size: int, rng: Generator
) -> TrainingSample:
    """Return a view of `sample` at `size` whose border leaves 25 to 90% of `box` visible."""
    axis, centre = rng.integers(2), (box[:2] + box[2:]) / 2
    direction = 1 if (centre[axis] < 0.5) == (rng.random() < 0.85) else -1
    extent = box[axis + 2] - box[axis]
    border = centre[axis] + direction * (0.5 - rng.uniform(0.25, 0.9)) * extent
    available = 1 - border if direction > 0 else border
    side = float(np.clip(available * rng.uniform(0.9, 1.3), 0.45, 1.05))
    margin = min(side / 2, 0.5)
    centre = (centre + rng.uniform(-0.4, 0.4, 2) * side).clip(margin, 1 - margin)
    centre[axis] = border + direction * side / 2
    return _render_square(sample, centre, side, size, rng)


def render_shrunken_view(
    sample: TrainingSample, box: Vector, size: int, rng: Generator
) -> TrainingSample:
    """Return `sample` at `size`, with `box` shrunk by a radial warp, which leaves no seam."""
    centre, diameter = (box[:2] + box[2:]) / 2, (box[2:] - box[:2]).max()
    factor = float(np.clip(diameter / rng.uniform(0.04, 0.13), 1.15, 3.2))
    target_centre = (centre + rng.normal(0, 0.08, 2)).clip(0.04, 0.96)
    axis = (np.arange(RADIAL_GRID_SIZE) + 0.5) / RADIAL_GRID_SIZE
    offsets = np.stack(np.meshgrid(axis, axis), -1) - target_centre
    radii = (np.linalg.norm(offsets, axis=2, keepdims=True) + 1e-6) * factor / max(diameter, 0.01)
    far_slope = rng.uniform(0.7, 1)
    source_xy = centre + offsets * (far_slope + (factor - far_slope) * np.tanh(radii) / radii)
    source_xy = np.rot90(source_xy[:, :: rng.choice((-1, 1))], int(rng.integers(4)))
    source_px = np.ascontiguousarray(source_xy * sample.instance_map.shape[::-1] - 0.5, np.float32)
    map_x, map_y = cv2.split(cv2.resize(source_px, (size, size)))
    sample = _add_random_inset(sample, rng)
    return TrainingSample(
        cv2.remap(sample.image, map_x, map_y, cv2.INTER_LINEAR),
        cv2.remap(sample.instance_map, map_x, map_y, cv2.INTER_NEAREST),
    )


def render_mosaic(samples: list[TrainingSample], size: int, rng: Generator) -> TrainingSample:
    """Return random views of four `samples`, tiled into a square of `size`."""
    left, top = rng.integers(size * 3 // 8, size * 5 // 8 + 1, 2).tolist()
    sizes_wh = [(width, height) for height in (top, size - top) for width in (left, size - left)]
    tiles = [
        render_random_view(sample, size_wh, 1.15 * max(size_wh), rng)
        for sample, size_wh in zip(samples, sizes_wh, strict=True)
    ]

    def join_tiles(arrays: list[NDArray[Any]]) -> NDArray[Any]:
        return np.vstack([np.hstack(arrays[:2]), np.hstack(arrays[2:])])

    instance_maps = [
        (tile.instance_map + np.uint8(60 * index)) * (tile.instance_map > 0)
        for index, tile in enumerate(tiles)
    ]
    return TrainingSample(join_tiles([tile.image for tile in tiles]), join_tiles(instance_maps))
