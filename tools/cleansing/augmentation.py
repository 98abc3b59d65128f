"""Simulated bile, opaque fluid and cameras, applied to real frames."""

import cv2
import numpy as np

from appliance.common.arrays import BoolArray, FloatArray
from appliance.video.frame import Pixels

MAX_BLUE_ABSORBANCE = 1.3
# Bilirubin absorbs blue, some green, and almost no red.
GREEN_ABSORBANCE_RATIO_RANGE = (0.03, 0.25)
RED_ABSORBANCE_RATIO_RANGE = (0.0, 0.2)
FLUID_GREEN_TO_RED_RANGE = (0.62, 0.92)
FLUID_BLUE_TO_GREEN_RANGE = (0.2, 0.6)


def _convert_to_pixels(values: FloatArray) -> Pixels:
    return np.clip(values, 0, 255).astype(np.uint8)


def _generate_coverage(rgb: Pixels, rng: np.random.Generator) -> FloatArray:
    """Return random patches, from 0 to 1, whose edges range from gradual to sharp."""
    side = int(rng.integers(3, 7))
    field = cv2.resize(
        rng.normal(size=(side, side)), rgb.shape[1::-1], interpolation=cv2.INTER_CUBIC
    )
    coverage = (field + rng.uniform(-0.5, 1)) * np.exp(rng.uniform(-0.7, 2))
    return np.asarray(np.clip(coverage, 0, 1)[..., None], float)


def add_bile(rgb: Pixels, rng: np.random.Generator) -> Pixels:
    """Return `rgb` seen through patches of transparent yellow fluid, drawn from `rng`."""
    red_ratio = rng.uniform(*RED_ABSORBANCE_RATIO_RANGE)
    ratios = np.array([red_ratio, red_ratio / 2 + rng.uniform(*GREEN_ABSORBANCE_RATIO_RANGE), 1])
    absorbance = rng.uniform(0.2, MAX_BLUE_ABSORBANCE) * ratios
    return _convert_to_pixels(rgb * np.exp(-_generate_coverage(rgb, rng) * absorbance))


def add_opaque_fluid(rgb: Pixels, rng: np.random.Generator) -> tuple[Pixels, BoolArray]:
    """Return `rgb` with patches of opaque fluid drawn from `rng`, and the region that they hide.

    The fluid has the frame's shading, and none of its colour texture.
    """
    green_ratio = rng.uniform(*FLUID_GREEN_TO_RED_RANGE)
    colour = np.array([1, green_ratio, green_ratio * rng.uniform(*FLUID_BLUE_TO_GREEN_RANGE)])
    shading = cv2.GaussianBlur(rgb[..., 0].astype(np.float32), (0, 0), np.exp(rng.uniform(-1, 2)))
    fluid = shading[..., None] * colour * rng.uniform(0.7, 1)
    opacity = np.minimum(4 * _generate_coverage(rgb, rng), 1)
    return _convert_to_pixels(rgb + opacity * (fluid - rgb)), opacity[..., 0] > 0.5


def simulate_camera(rgb: Pixels, rng: np.random.Generator) -> Pixels:
    """Return `rgb` with the exposure, colour balance, sharpness and noise of a random camera."""
    values = rgb.astype(np.float32)
    values += rng.uniform(-0.8, 0.8) * (values - cv2.GaussianBlur(values, (0, 0), 1))
    saturation = rng.uniform(0.75, 1.25)
    matrix = saturation * np.eye(3) + (1 - saturation) * np.array([0.3, 0.59, 0.11])
    gains = rng.uniform(0.55, 1.1) * np.exp([0, rng.normal(0, 0.05), rng.normal(-0.08, 0.14)])
    transformed = cv2.transform(values, gains[:, None] * matrix)
    noise = rng.standard_normal(rgb.shape, np.float32)
    noise = rng.uniform(0, 2) * noise[..., :1] + rng.uniform(0, 1.5) * noise
    gamma_curve = _convert_to_pixels(160 * (np.arange(256) / 160) ** rng.uniform(0.85, 1.2) + 0.5)
    return np.asarray(cv2.LUT(_convert_to_pixels(transformed + noise + 0.5), gamma_curve), np.uint8)
