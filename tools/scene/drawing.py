"""Drawn images: rooms and other scenes outside the body, and the phantom inside it."""

import cv2
import numpy as np

from appliance.video.frame import Pixels
from appliance.video.phantom import Phantom
from tools.scene.dataset import STORED_SIZE, SceneImage, extract_picture

DRAWN_OUTSIDE_SOURCE, PHANTOM_SOURCE = "drawn", "phantom"
PHANTOM_SEEDS = range(100, 108)  # the demo and the tests use lower seeds
FRAMES_PER_PHANTOM = 20
DRAWN_OUTSIDE_COUNT = 600
# Walls, steel, floors, drapes, gloves and wood.
ROOM_COLOURS = (
    (225, 225, 220),
    (205, 185, 150),
    (130, 132, 135),
    (60, 62, 68),
    (50, 110, 170),
    (60, 140, 120),
    (130, 175, 215),
    (140, 100, 65),
)


def _draw_colour(rng: np.random.Generator) -> list[float]:
    base = np.array(ROOM_COLOURS[rng.integers(len(ROOM_COLOURS))])
    return list((base * rng.uniform(0.75, 1.1) + rng.normal(0, 9, 3)).clip(0, 255).tolist())


def draw_room(rng: np.random.Generator, size: int = STORED_SIZE) -> Pixels:
    """Return a random `size` × `size` RGB image of a wall with equipment, drapes and cables."""
    image = np.empty((size, size, 3), np.uint8)
    image[:] = _draw_colour(rng)
    for _ in range(rng.integers(1, 9)):
        centre, extent = rng.uniform(0.1, 0.9, 2) * size, rng.uniform(0.08, 0.9, 2) * size
        angle = rng.normal(0, 15) if rng.random() < 0.5 else 0.0
        corners = cv2.boxPoints((centre.tolist(), extent.tolist(), angle))
        cv2.fillConvexPoly(image, corners.astype(np.int32), _draw_colour(rng), cv2.LINE_AA)
    for _ in range(rng.integers(0, 3)):
        start, end = rng.integers(0, size, (2, 2)).tolist()
        cv2.line(image, start, end, _draw_colour(rng), int(rng.integers(1, 6)), cv2.LINE_AA)
    return image


def draw_noise(rng: np.random.Generator, size: int = STORED_SIZE) -> Pixels:
    """Return `size` × `size` RGB noise, as from a disconnected input or an unlit sensor."""
    side, channel_count = int(size / rng.uniform(1, 4)), rng.choice([1, 3])
    noise = rng.uniform(0, rng.choice([25, 80, 255]), (side, side, channel_count))
    image = np.broadcast_to(noise, (side, side, 3)).astype(np.uint8)
    return np.asarray(cv2.resize(image, (size, size)), np.uint8)


def draw_training_images(rng: np.random.Generator) -> list[SceneImage]:
    """Return all drawn training images, with the random choices of `rng`."""
    images = []
    for index in range(DRAWN_OUTSIDE_COUNT):
        rgb = draw_noise(rng) if index % 6 == 0 else draw_room(rng)
        images.append(SceneImage(rgb, DRAWN_OUTSIDE_SOURCE, str(index), in_body=False))
    for seed in PHANTOM_SEEDS:
        phantom = Phantom(seed, size_wh=(640, 480), format="RGB", duration_s=60)
        for number in rng.choice(len(phantom), FRAMES_PER_PHANTOM, replace=False).tolist():
            rgb = extract_picture(phantom.render_frame(number))
            images.append(SceneImage(rgb, PHANTOM_SOURCE, f"{seed}/{number}", True, "white"))
    return images
