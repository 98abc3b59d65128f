"""Photometric augmentation: artefacts of processors, cameras and motion.

Each function takes an RGB `image` and the generator `rng`, and returns a new image in which no
polyp has moved.
"""

import string
from typing import Any

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

RgbImage = NDArray[Any]  # RGB, 8 bits


def shift_colour(image: RgbImage, rng: Generator) -> RgbImage:
    """Return `image` with another vendor's white balance, saturation, exposure and gamma."""
    saturation = rng.uniform(0.45, 1.45)
    mix = saturation * np.eye(3) + (1 - saturation) / 3 + rng.normal(0, 0.045, (3, 3))
    gains = np.exp(rng.normal(0, 0.09, (3, 1)) + rng.uniform(-0.5, 0.3))
    curve = 255 * np.linspace(0, 1, 256) ** np.exp(rng.uniform(-0.45, 0.4))
    return cv2.LUT(cv2.transform(image, mix * gains), curve.round().astype(np.uint8))


def simulate_narrow_band(image: RgbImage, rng: Generator) -> RgbImage:
    """Return `image` as under narrow-band light, which shows green as red and blue as cyan."""
    mix = np.array([[0.15, 0.95, 0], [0, 0.35, 0.85], [0, 0.1, 0.9]])
    return cv2.transform(image, mix * np.exp(rng.normal(0.15, 0.08, (3, 1))))


def add_bubbles(image: RgbImage, rng: Generator) -> RgbImage:
    """Return `image` with bubbles, which resemble small polyps but are transparent."""
    drawn, size = image.copy(), len(image)
    cluster = rng.uniform(0, size, 2)
    for _ in range(rng.integers(1, 9)):
        centre = cluster + rng.normal(0, size / 10, 2)
        radius = size * np.exp(rng.uniform(-4.6, -2.9))
        x, y = centre.astype(int).tolist()
        rim = (rng.uniform(0.3, 1) * np.array([255, 235, 200])).tolist()
        cv2.circle(drawn, (x, y), int(radius), rim, int(rng.integers(1, 3)), cv2.LINE_AA)
        x, y = (centre + rng.normal(0, radius / 4, 2)).astype(int).tolist()
        cv2.circle(drawn, (x, y), int(radius / 5), (255, 255, 255), cv2.FILLED, cv2.LINE_AA)
    opacity = rng.uniform(0.3, 0.7)
    return cv2.addWeighted(drawn, opacity, image, 1 - opacity, 0)


def add_glare(image: RgbImage, rng: Generator) -> RgbImage:
    """Return `image` with a cluster of specular highlights."""
    glare, size = np.zeros_like(image), len(image)
    cluster = rng.uniform(0, size, 2)
    for _ in range(rng.integers(1, 12)):
        centre = (cluster + rng.normal(0, size / 8, 2)).tolist()
        axes = (size * np.exp(rng.uniform(-5.2, -3.2, 2))).tolist()
        cv2.ellipse(glare, (centre, axes, rng.uniform(0, 180)), (255, 255, 255), cv2.FILLED)
    return cv2.add(image, cv2.blur(glare, (3, 3)))


def reduce_resolution(image: RgbImage, rng: Generator) -> RgbImage:
    """Return `image` as from a standard-definition camera."""
    scale_xy = rng.uniform(0.35, 0.8, 2)
    return cv2.resize(cv2.resize(image, None, None, *scale_xy), image.shape[1::-1])


def add_shading(image: RgbImage, rng: Generator) -> RgbImage:
    """Return `image` under uneven illumination."""
    light = cv2.resize(rng.uniform(0.45, 1.3, (3, 3)).astype(np.float32), image.shape[1::-1])
    return cv2.multiply(image, cv2.merge([light] * 3), dtype=cv2.CV_8U)


def blur_motion(image: RgbImage, rng: Generator) -> RgbImage:
    """Return `image` with a linear blur of 3 pixels to 8% of its side."""
    radius = np.exp(rng.uniform(np.log(1.5), np.log(0.04 * len(image))))
    angle = rng.uniform(0, np.pi)
    # OpenCV is slow with kernels over 11×11, so a long blur is computed at half the resolution.
    divisor = 2 if radius > 5 else 1
    dx, dy = (round(radius / divisor * component) for component in (np.cos(angle), np.sin(angle)))
    kernel = np.zeros((2 * dy + 1, 2 * abs(dx) + 1), np.float32)
    cv2.line(kernel, (abs(dx) - dx, 0), (abs(dx) + dx, 2 * dy), (1.0,))
    reduced = cv2.resize(image, None, None, 1 / divisor, 1 / divisor, cv2.INTER_AREA)
    return cv2.resize(cv2.filter2D(reduced, -1, kernel / kernel.sum()), image.shape[1::-1])


def change_focus(image: RgbImage, rng: Generator) -> RgbImage:
    """Return `image` defocused, or sharpened as video processors do."""
    blurred = cv2.GaussianBlur(image, (0, 0), rng.uniform(0.6, 2.2))
    return blurred if rng.random() < 0.65 else cv2.addWeighted(image, 1.8, blurred, -0.8, 0)


def add_combing(image: RgbImage, rng: Generator) -> RgbImage:
    """Return `image` with its fields displaced, as in interlaced video."""
    combed = image.copy()
    combed[::2] = np.roll(image[::2], rng.integers(-4, 5), axis=1)
    return combed


def split_colours(image: RgbImage, rng: Generator) -> RgbImage:
    """Return `image` with displaced channels, as from a colour-sequential camera."""
    split = image.copy()
    dx, dy = rng.integers(-2, 3, 2)
    split[..., 0] = np.roll(image[..., 0], (dy, dx), (0, 1))
    split[..., 2] = np.roll(image[..., 2], (-dy, -dx), (0, 1))
    return split


def add_noise(image: RgbImage, rng: Generator) -> RgbImage:
    """Return `image` with uniform sensor noise."""
    amplitude = int(rng.integers(2, 10))
    noise = rng.integers(-amplitude, amplitude + 1, image.shape, np.int8)
    return cv2.add(image, noise, dtype=cv2.CV_8U)


def compress_jpeg(image: RgbImage, rng: Generator) -> RgbImage:
    """Return `image` after lossy compression."""
    _, jpeg = cv2.imencode(".jpg", image, (cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(30, 85))))
    return np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_COLOR))


def write_text(image: RgbImage, rng: Generator) -> RgbImage:
    """Return `image` with lines of random on-screen text."""
    annotated = image.copy()
    x, y = rng.integers(0, len(image) * 3 // 4, 2).tolist()
    for line in range(rng.integers(1, 5)):
        text = "".join(rng.choice(list(string.ascii_uppercase + string.digits * 3 + " /:"), 10))
        cv2.putText(annotated, text, (x, y + 11 * line), 0, 0.28, (235, 235, 235), 1, cv2.LINE_AA)
    return annotated


ARTEFACT_PROBABILITIES = (
    (add_bubbles, 0.12),
    (simulate_narrow_band, 0.04),
    (shift_colour, 0.9),
    (add_shading, 0.4),
    (add_glare, 0.15),
    (reduce_resolution, 0.15),
    (blur_motion, 0.3),
    (change_focus, 0.3),
    (add_combing, 0.1),
    (split_colours, 0.08),
    (write_text, 0.2),
    (add_noise, 0.25),
    (compress_jpeg, 0.25),
)


def add_artefacts(image: RgbImage, rng: Generator) -> RgbImage:
    """Return `image` with each artefact applied at its `ARTEFACT_PROBABILITIES` entry."""
    for artefact, probability in ARTEFACT_PROBABILITIES:
        if rng.random() < probability:
            image = artefact(image, rng)
    return image
