"""Video with exact labels, rendered by moving a window over a labelled still."""

from collections.abc import Iterator

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from appliance.common.boxes import Box
from appliance.video.frame import Frame
from tools.training import artefacts
from tools.training.samples import LoadedStill

FPS = 25
SIZE = 320
WINDOW_SIDE = 0.6  # of the picture area
MIN_VISIBLE_FRACTION = 0.15  # of a polyp's box, for the frame to be labelled with it
SHUTTER_FRACTION = 0.5  # of the frame period
# The camera visits these in turn: whether it aims at the polyp, and the seconds to move and stay.
WAYPOINTS = (
    (False, 0.0, 0.3),
    (True, 0.5, 0.9),
    (False, 0.3, 0.4),
    (True, 0.3, 0.2),
    (False, 0.4, 0.5),
)


def _draw_window_corner(
    box: NDArray[np.float64], is_aimed: bool, rng: Generator
) -> NDArray[np.float64]:
    """Return the corner of a window that shows the most of `box`, or the least."""
    corners = rng.uniform(0, 1 - WINDOW_SIDE, (4 if is_aimed else 64, 2))
    extents = np.minimum(corners + WINDOW_SIDE, box[2:]) - np.maximum(corners, box[:2])
    overlaps = extents.clip(0).prod(1)
    corner: NDArray[np.float64] = corners[overlaps.argmax() if is_aimed else overlaps.argmin()]
    return corner


def _draw_path(box: NDArray[np.float64], rng: Generator) -> NDArray[np.float64]:
    """Return the window's corner in each frame, with the tremor of a hand-held scope."""
    corners: list[NDArray[np.float64]] = []
    for is_aimed, move_s, stay_s in WAYPOINTS:
        target = _draw_window_corner(box, is_aimed, rng)
        origin = corners[-1] if corners else target
        easing = (1 - np.cos(np.linspace(0, np.pi, round(move_s * FPS)))) / 2
        corners += [origin + fraction * (target - origin) for fraction in easing]
        corners += [target] * round(stay_s * FPS)
    tremor = cv2.GaussianBlur(rng.normal(0, 0.02, (len(corners), 2)), (1, 9), 0)
    return np.clip(np.array(corners) + tremor, 0, 1 - WINDOW_SIDE)


def render_camera_path(still: LoadedStill, rng: Generator) -> Iterator[tuple[Frame, list[Box]]]:
    """Yield each frame of a path that approaches and leaves the polyp of `still`, with its boxes.

    A still without a polyp gets a similar path. The colours, blur and noise are drawn from `rng`.
    """
    boxes = still.unit_boxes_xyxy
    path = _draw_path(boxes[0] if len(boxes) else rng.random() + np.array([0, 0, 0.1, 0.1]), rng)
    scale = SIZE / WINDOW_SIDE
    image = cv2.resize(artefacts.shift_colour(still.sample.image, rng), (round(scale),) * 2)
    bounds = Box(0, 0, SIZE, SIZE)
    for index, (previous, corner) in enumerate(zip([path[0], *path], path, strict=False)):
        exposure = np.linspace(corner - SHUTTER_FRACTION * (corner - previous), corner, 5) * scale
        views = [image[y : y + SIZE, x : x + SIZE] for x, y in exposure.astype(int).tolist()]
        pixels = artefacts.add_noise(np.asarray(np.mean(views, 0, np.float32), np.uint8), rng)
        moved = [Box(*xyxy) for xyxy in ((boxes - np.tile(corner, 2)) * scale).tolist()]
        visible = [
            Box(*np.clip(box, 0, SIZE).round().tolist())
            for box in moved
            if box.compute_intersection_area(bounds) >= MIN_VISIBLE_FRACTION * box.area
        ]
        yield Frame("RGB", (pixels,), index, index * 1_000_000 // FPS), visible
