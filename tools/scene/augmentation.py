"""Random changes of view, light and image quality. Both classes get the same ones."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from appliance.video.frame import Pixels
from appliance.video.scene import LightMode
from tools.scene.dataset import SceneImage

FloatImage = NDArray[Any]  # square, RGB, float32, from 0 to 255
Effect = Callable[[FloatImage, np.random.Generator], FloatImage]

REFERENCE_SIZE = 96  # lengths in pixels are given at this image size
LUMA_WEIGHTS = np.array([0.299, 0.587, 0.114], np.float32)
FULL_RED_OUT_PROBABILITY = 0.02


class TrainingSample(NamedTuple):
    """The network's input `rgb` with its labels. A `light_mode` of None is not trained on."""

    rgb: Pixels
    in_body: bool
    light_mode: LightMode | None


def _create_grid(size: int) -> tuple[FloatImage, FloatImage]:
    axis = np.linspace(-1, 1, size, dtype=np.float32)
    return axis[None, :], axis[:, None]


def _create_smooth_field(size: int, cell_count: int, rng: np.random.Generator) -> FloatImage:
    cells = rng.random((cell_count, cell_count), np.float32)
    return cv2.resize(cells, (size, size), interpolation=cv2.INTER_CUBIC)[..., None]


def _scale_channels(image: FloatImage, gains: FloatImage) -> FloatImage:
    return cv2.transform(image, np.diag(gains))


def warp_view(rgb: Pixels, size: int, zoom: float, rng: np.random.Generator) -> FloatImage:
    """Return the fraction `zoom` of `rgb` at `size`, moved, turned and with barrel distortion."""
    x, y = _create_grid(size)
    distortion = rng.uniform(0, 0.25)
    scale = zoom * (1 + distortion * (x * x + y * y)) / (1 + distortion)
    angle = rng.integers(4) * np.pi / 2 + rng.normal(0, 0.15)
    cosine, sine, mirror = np.cos(angle), np.sin(angle), rng.choice([-1, 1])
    shift_x, shift_y = rng.uniform(-1, 1, 2) * max(0.0, 0.9 - zoom)
    half_size = len(rgb) / 2
    map_x = ((mirror * x * cosine - y * sine) * scale + shift_x + 1) * half_size
    map_y = ((mirror * x * sine + y * cosine) * scale + shift_y + 1) * half_size
    maps = map_x.astype(np.float32), map_y.astype(np.float32)
    return cv2.remap(rgb, *maps, cv2.INTER_LINEAR, None, cv2.BORDER_REFLECT).astype(np.float32)


def add_picture_mask(image: FloatImage, rng: np.random.Generator) -> FloatImage:
    """Return `image` with vignetting and a round or octagonal mask, and at times a black panel."""
    size = len(image)
    x, y = _create_grid(size)
    radius = np.hypot(x, y)
    distance = radius if rng.random() < 0.5 else (np.abs(x) + np.abs(y)) / 1.4
    gain = (1 - rng.uniform(0, 0.3) * radius**2) * (distance < rng.uniform(1.0, 1.4))
    if rng.random() < 0.3:  # a scope-position inset, or the side of a whole screen
        top = int(size * rng.uniform(0.65, 0.85)) if rng.random() < 0.5 else 0
        gain[top:, : int(size * rng.uniform(0.05, 0.35))] = 0
    return np.asarray(image * gain[..., None], np.float32)


def blur_image(image: FloatImage, rng: np.random.Generator) -> FloatImage:
    """Return `image` out of focus, or with motion blur along one axis."""
    sigma = rng.uniform(0.5, 3) * len(image) / REFERENCE_SIZE
    sigma_x, sigma_y = [(sigma, sigma), (1.5 * sigma, 0.4), (0.4, 1.5 * sigma)][rng.integers(3)]
    return cv2.GaussianBlur(image, (0, 0), sigmaX=sigma_x, sigmaY=sigma_y)


def dim_image(image: FloatImage, rng: np.random.Generator) -> FloatImage:
    """Return `image` at 10% to 50% of its brightness."""
    return image * float(rng.uniform(0.1, 0.5))


def remove_colour(image: FloatImage, rng: np.random.Generator) -> FloatImage:
    """Return `image` in monochrome. `rng` is unused."""
    return cv2.transform(image, np.tile(LUMA_WEIGHTS, (3, 1)))


def add_dye(image: FloatImage, rng: np.random.Generator) -> FloatImage:
    """Return `image` with most of it stained by indigo carmine or methylene blue."""
    gains = np.array([rng.uniform(0.3, 0.7), rng.uniform(0.75, 1.0), rng.uniform(1.0, 1.4)])
    stained = _scale_channels(remove_colour(image, rng), gains)
    coverage = (_create_smooth_field(len(image), 5, rng) + rng.uniform(0.2, 0.8)).clip(0, 1)
    return np.asarray(image + (stained - image) * coverage, np.float32)


def simulate_narrow_band(image: FloatImage, rng: np.random.Generator) -> FloatImage:
    """Return `image` as under NBI or BLI, which show green as red, and blue as green and blue."""
    red_fraction = rng.uniform(0, 0.6)
    matrix = np.array([[red_fraction, 1 - red_fraction, 0], [0.2, 0.4, 0.4], [0.1, 0.3, 0.6]])
    mixed = cv2.transform(image, matrix)
    means = np.array(cv2.mean(mixed)[:3]) + 1
    targets = np.array([1, rng.uniform(0.92, 1.2), rng.uniform(0.65, 1.05)]) * means.mean()
    return _scale_channels(mixed, targets / means)


def simulate_linked_colour(image: FloatImage, rng: np.random.Generator) -> FloatImage:
    """Return `image` with the violet cast that LCI gives to mucosa."""
    _, green, blue, _ = cv2.mean(image)
    blue_gain = rng.uniform(1.15, 1.4) * (green + 1) / (blue + 1)
    return _scale_channels(image, np.array([1, 1, min(blue_gain, 3)]))


def add_blood(image: FloatImage, rng: np.random.Generator) -> FloatImage:
    """Return `image` behind a translucent red film."""
    colour = np.array([rng.uniform(130, 240), rng.uniform(15, 60), rng.uniform(10, 45)], np.float32)
    opacity = float(rng.uniform(0.25, 0.7))
    return image * (1 - opacity) + colour * opacity


def simulate_red_out(image: FloatImage, rng: np.random.Generator) -> FloatImage:
    """Return a red-out, in which only the coarse shading of `image` remains."""
    shading = cv2.blur(remove_colour(image, rng), (len(image) // 4,) * 2)
    shading = 1 + (shading / (shading.mean() + 1) - 1) * float(rng.uniform(0.1, 0.7))
    green = rng.uniform(0.08, 0.5)
    colour = rng.uniform(100, 250) * np.array([1, green, green * rng.uniform(0.5, 1)])
    return _scale_channels(shading, colour)


def add_stool(source: SceneImage, rng: np.random.Generator) -> SceneImage:
    """Return `source` with much or all of it under yellow, olive or brown stool."""
    image = source.rgb.astype(np.float32)
    size, green = len(image), rng.uniform(0.6, 0.95)
    colour = rng.uniform(110, 215) * np.array([1, green, green * rng.uniform(0.1, 0.5)])
    luma = cv2.blur(remove_colour(image, rng), (7, 7))
    shading = 1 + (luma / (luma.mean() + 1) - 1) * float(rng.uniform(0, 0.5))
    lumps = _create_smooth_field(size, int(rng.integers(4, 40)), rng) - 0.5
    stool = _scale_channels(shading * (1 + lumps * float(rng.uniform(0.1, 0.8))), colour)
    coverage = ((_create_smooth_field(size, 3, rng) - rng.uniform(-0.3, 0.5)) * 20).clip(0, 1)
    return replace(source, rgb=convert_to_pixels(image + (stool - image) * coverage))


def _vary_camera(image: FloatImage, rng: np.random.Generator) -> FloatImage:
    saturation = rng.uniform(0.8, 1.2)
    matrix = saturation * np.eye(3) + (1 - saturation) * np.tile(LUMA_WEIGHTS, (3, 1))
    gains = rng.uniform(0.7, 1.3) * rng.uniform(0.94, 1.06, 3)
    image = cv2.transform(image, matrix * gains[:, None])
    if rng.random() < 0.25:  # edge enhancement
        image = image + (image - cv2.blur(image, (3, 3))) * float(rng.uniform(0.3, 1.2))
    return image


def convert_to_pixels(image: FloatImage) -> Pixels:
    """Return `image` clipped and rounded to 8 bits."""
    return np.asarray(cv2.convertScaleAbs(np.maximum(image, 0)), np.uint8)


# At most one of these is applied. Each has its probability and the resulting light mode.
COLOUR_EFFECTS: tuple[tuple[Effect, float, LightMode | None], ...] = (
    (remove_colour, 0.15, "other"),
    (add_dye, 0.07, "other"),
    (simulate_narrow_band, 0.07, "other"),
    (simulate_linked_colour, 0.03, "other"),
    (add_blood, 0.04, None),
)
QUALITY_EFFECTS: tuple[tuple[Effect, float], ...] = (
    (blur_image, 0.3),
    (dim_image, 0.18),
    (add_picture_mask, 0.5),
)


def augment_image(source: SceneImage, size: int, rng: np.random.Generator) -> TrainingSample:
    """Return a random `size` × `size` variant of `source`, with the labels that then apply."""
    image = _vary_camera(warp_view(source.rgb, size, rng.uniform(0.45, 0.9), rng), rng)
    in_body, light_mode = source.in_body, source.light_mode
    choice = rng.random() - FULL_RED_OUT_PROBABILITY
    if choice < 0:  # nothing of the source's class remains
        image, in_body, light_mode = simulate_red_out(image, rng), True, "white"
    for effect, probability, effect_light_mode in COLOUR_EFFECTS:
        if 0 <= choice < probability:
            image, light_mode = effect(image, rng), effect_light_mode
        choice -= probability
    for effect, probability in QUALITY_EFFECTS:
        if rng.random() < probability:
            image = effect(image, rng)
    if rng.random() < 0.3:
        image = image + rng.standard_normal((size, size, 1), np.float32) * float(rng.uniform(0, 4))
    return TrainingSample(convert_to_pixels(image), in_body, light_mode if in_body else None)
