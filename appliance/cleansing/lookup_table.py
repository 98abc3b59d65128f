"""The colour classifiers as a lookup table of every 8-bit colour, from 0 (dirty) to 255 (clean)."""

from collections.abc import Iterator
from functools import lru_cache

import cv2
import numpy as np
from numpy.typing import NDArray

from appliance.cleansing.profile import CleansingProfile, Method, SvmKernel
from appliance.common.arrays import BoolArray
from appliance.video.frame import Pixels

Distances = NDArray[np.float32]
CLEAN_VALUE = 255
CHANNEL_VALUES = np.arange(256)
MIN_RELATIVE_EIGENVALUE = 1e-10


def apply_soft_threshold(distances: Distances, alpha: float) -> Pixels:
    """Map `distances` to 0 below `-alpha`, to `CLEAN_VALUE` above `alpha`, and linearly between."""
    midpoint = CLEAN_VALUE / 2
    slope = midpoint / alpha
    return np.asarray(cv2.addWeighted(distances, slope, distances, 0, midpoint, dtype=cv2.CV_8U))


def compute_distance_planes(kernel: SvmKernel) -> Iterator[Distances]:
    """Yield, for each red value, the signed distance of `kernel` at every green and blue value.

    A Gaussian is a product of one factor per channel, and a few eigenvectors span all of those
    factors. Summing the support vectors in that basis avoids evaluating each at 16 million colours.
    """
    gram_matrix = np.exp(-0.5 * ((CHANNEL_VALUES[:, None] - CHANNEL_VALUES) / kernel.sigma) ** 2)
    eigenvalues, eigenvectors = np.linalg.eigh(gram_matrix)
    eigenvectors = eigenvectors[:, eigenvalues > MIN_RELATIVE_EIGENVALUE * eigenvalues[-1]]
    support = np.array(kernel.support)
    colours, weights = support[:, :3].astype(int), support[:, 3]
    red, green, blue = (gram_matrix @ eigenvectors)[colours.T]
    core_tensor = np.array([(green.T * component * weights) @ blue for component in red.T])
    basis = eigenvectors.astype(np.float32)
    for coefficients in np.tensordot(eigenvectors, core_tensor, 1).astype(np.float32):
        yield basis @ coefficients @ basis.T + np.float32(kernel.intercept)


def classify_by_index(
    red: NDArray[np.int16], green: NDArray[np.int16], blue: NDArray[np.int16], t0: float
) -> BoolArray:
    """Return True (clean) where the index J = (`red` - `green`) / (`green` - `blue`) exceeds `t0`.

    The inequality is multiplied out, because the ratio would classify pink (G <= B) as dirty.
    """
    return red > green + np.floor(t0 * (green - blue)).astype(np.int16)


@lru_cache(maxsize=2)
def build_lookup_table(profile: CleansingProfile, method: Method) -> Pixels:
    """Return the classifier `method` of `profile` as an array indexed by red, green and blue."""
    if method == "index":
        values = CHANNEL_VALUES.astype(np.int16)
        red, green, blue = np.ix_(values, values, values)
        lookup_table = classify_by_index(red, green, blue, profile.index.t0).view(np.uint8)
        lookup_table *= CLEAN_VALUE
        return lookup_table
    lookup_table = np.empty((256, 256, 256), np.uint8)
    for red_value, distances in enumerate(compute_distance_planes(profile.svm.kernel)):
        lookup_table[red_value] = apply_soft_threshold(distances, profile.svm.alpha)
    return lookup_table


def compute_colour_indices(rgb: Pixels) -> NDArray[np.uint32]:
    """Return the index of each pixel of `rgb` in a flattened lookup table."""
    packed: NDArray[np.uint32] = cv2.cvtColor(rgb, cv2.COLOR_RGB2BGRA).view("<u4")[..., 0]
    return packed & np.uint32(0xFFFFFF)


def classify_pixels(lookup_table: Pixels, rgb: Pixels) -> Pixels:
    """Return the value of `lookup_table` for each pixel of the image `rgb`."""
    return lookup_table.take(compute_colour_indices(rgb))
