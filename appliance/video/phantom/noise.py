"""Smooth noise and blending functions for the phantom's textures."""

import cv2
import numpy as np
from numpy.typing import NDArray

FloatImage = NDArray[np.float32]


def make_noise(
    rng: np.random.Generator, shape: tuple[int, ...], blob_height: float, blob_width: float = 0
) -> FloatImage:
    """Return noise from `rng` of the given `shape`, which tiles along both axes.

    Its standard deviation is near 1, and its features are about `blob_height` × `blob_width`
    pixels. `blob_width` defaults to `blob_height`.
    """
    row_count = max(2, round(shape[0] / blob_height))
    column_count = max(2, round(shape[1] / (blob_width or blob_height)))
    coarse = np.pad(rng.standard_normal((row_count, column_count), np.float32), 2, "wrap")
    top, left = round(2 * shape[0] / row_count), round(2 * shape[1] / column_count)
    size_wh = (shape[1] + 2 * left, shape[0] + 2 * top)
    fine = cv2.resize(coarse, size_wh, interpolation=cv2.INTER_CUBIC)
    return np.asarray(fine[top:-top, left:-left], np.float32)


def apply_ramp(image: FloatImage, start: float, end: float) -> FloatImage:
    """Return `image` mapped linearly from 0 at `start` to 1 at `end`, and clipped to that range."""
    return ((image - start) / (end - start)).clip(0, 1)


def blur_image(image: FloatImage, sigma: float) -> FloatImage:
    """Return `image` with a Gaussian blur of `sigma` pixels."""
    return np.asarray(cv2.GaussianBlur(image, (0, 0), sigma), np.float32)


def blend_colour(planes: FloatImage, colour: tuple[float, float, float], alpha: FloatImage) -> None:
    """Blend `colour` into the red, green and blue `planes`, in place, with the opacity `alpha`."""
    for plane, level in zip(planes, colour, strict=True):
        plane += (level - plane) * alpha
