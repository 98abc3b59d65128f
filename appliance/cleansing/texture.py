"""Recognition of mucosa that has the colour of stool, from its texture.

Bile, clear fluid and the light source multiply each colour channel by a factor that varies slowly
across the image. In logarithms that is an offset, which a band-pass filter removes. Vessels remain,
because haemoglobin absorbs green. Opaque stool hides them, and has only shading.
"""

import cv2
import numpy as np
from numpy.typing import NDArray

from appliance.cleansing.lookup_table import apply_soft_threshold
from appliance.cleansing.profile import TextureNetwork
from appliance.video.frame import Pixels

Features = NDArray[np.float32]
CELL_SIZE = 4  # The side in pixels of the square that shares one feature vector.
# The offset limits the noise of dark channels.
LOG_BY_LEVEL = np.log((np.arange(256, dtype=np.float32) + 16) / 128)
# From log RGB to brightness (R), haemoglobin (R - G) and bile (G - B).
PIGMENT_MATRIX = np.array([[1, 0, 0], [1, -1, 0], [0, 1, -1]], np.float32)
NEXT_PIGMENT_MATRIX = np.roll(np.eye(3, dtype=np.float32), 1, axis=1)
MAX_CONTRAST = 0.08  # One strong edge must not outweigh the vessels around it.
NOISE_CONTRAST = 0.002
INTERIOR_KERNEL = np.ones((3, 3), np.uint8)
WINDOW_CELLS = (5, 5)
MIN_WEIGHT = 0.01
LOGIT_HALF_WIDTH = 1.0


def _average_cells(values: Features, cells_wh: tuple[int, int]) -> Features:
    return np.asarray(cv2.resize(values, cells_wh, interpolation=cv2.INTER_AREA), np.float32)


def _compute_texture_features(
    pigments: Features, usable_mask: Pixels, cells_wh: tuple[int, int]
) -> list[Features]:
    """Return each pigment's contrast, skewness and correlation with the next, around each cell."""
    interior_mask = cv2.erode(cv2.resize(usable_mask, pigments.shape[1::-1]), INTERIOR_KERNEL)
    weights = cv2.merge([(interior_mask == 255).astype(np.float32)] * 3)
    band = np.clip(pigments - cv2.blur(pigments, (3, 3)), -MAX_CONTRAST, MAX_CONTRAST)
    band *= weights
    magnitude = np.abs(band)
    next_band = cv2.transform(band, NEXT_PIGMENT_MATRIX)
    weight_sum, contrast, skew, variance, covariance = (
        cv2.blur(_average_cells(np.asarray(values, np.float32), cells_wh), WINDOW_CELLS)
        for values in (weights, magnitude, band * magnitude, band * band, band * next_band)
    )
    weight_sum = weight_sum + MIN_WEIGHT
    variance = variance + NOISE_CONTRAST**2 * weight_sum
    next_variance = cv2.transform(variance, NEXT_PIGMENT_MATRIX)
    features = (
        np.log(contrast / weight_sum + NOISE_CONTRAST),
        skew / variance,
        covariance / np.sqrt(variance * next_variance),
    )
    return [np.asarray(values, np.float32) for values in features]


def compute_cell_features(rgb: Pixels, usable_mask: Pixels) -> Features:
    """Return the features of the image `rgb` within `usable_mask`, by cell row and cell column.

    They are the cell's colour, its difference from the image's mean colour, and the texture.
    """
    height, width = usable_mask.shape
    cells_wh = width // CELL_SIZE, height // CELL_SIZE
    log_rgb = np.asarray(cv2.LUT(rgb, LOG_BY_LEVEL), np.float32)
    half_size = _average_cells(log_rgb, (width // 2, height // 2))
    pigments = np.asarray(cv2.transform(half_size, PIGMENT_MATRIX), np.float32)
    colour = _average_cells(pigments, cells_wh)
    mean_colour = np.array(cv2.mean(colour, cv2.resize(usable_mask, cells_wh))[:3], np.float32)
    texture = _compute_texture_features(pigments, usable_mask, cells_wh)
    return np.asarray(cv2.merge([colour, colour - mean_colour, *texture]), np.float32)


class TextureClassifier:
    """Evaluates `network`, a perceptron with one hidden layer, on each cell of an image."""

    def __init__(self, network: TextureNetwork) -> None:
        self._hidden_weights = np.array(network.hidden_weights, np.float32).T.copy()
        self._hidden_biases = np.array(network.hidden_biases, np.float32)
        self._output_weights = np.array(network.output_weights, np.float32)
        self._output_bias = np.float32(network.output_bias)

    def classify_pixels(self, rgb: Pixels, usable_mask: Pixels) -> Pixels:
        """Return, for each pixel of `rgb` in `usable_mask`, 0 (hidden) to 255 (visible mucosa).

        The result is meaningful only where the SVM classifies the colour as dirty.
        """
        features = compute_cell_features(rgb, usable_mask)
        hidden = features.reshape(-1, features.shape[2]) @ self._hidden_weights
        hidden += self._hidden_biases
        logits = np.maximum(hidden, 0, out=hidden) @ self._output_weights + self._output_bias
        cell_values = apply_soft_threshold(logits.reshape(features.shape[:2]), LOGIT_HALF_WIDTH)
        size_wh = usable_mask.shape[::-1]
        return np.asarray(
            cv2.resize(cell_values, size_wh, interpolation=cv2.INTER_NEAREST), np.uint8
        )
