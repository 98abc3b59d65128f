"""Detection of text that the video processor prints over the picture.

A stroke is a narrow run of pixels that is brighter or darker than both its horizontal neighbours,
in one colour channel. Rows are not compared, so the combing of interlaced video is no stroke.
"""

from collections.abc import Sequence
from functools import reduce
from itertools import product
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from appliance.video.frame import Pixels
from appliance.video.picture_area import THUMBNAIL_WH
from appliance.video.redaction_layout import Mask, dilate_mask

CELL_WIDTH, CELL_HEIGHT = 5, 4  # pixels of the analysed image per mask cell
IMAGE_WH = (THUMBNAIL_WH[0] * CELL_WIDTH, THUMBNAIL_WH[1] * CELL_HEIGHT)
STROKE_KERNEL = np.ones((1, 15), np.uint8)  # wider than a stroke
WINDOW_CELLS = 17  # the width over which the strokes of a pixel row are counted

# Contrasts and changes are in 8-bit levels. Stroke counts are per pixel row of a window.
MIN_DISTINCT_CONTRAST, MIN_DISTINCT_STROKES = 56, 6
MIN_FAINT_CONTRAST, MIN_CONSTANT_STROKES = 20, 2
MAX_CONSTANT_CHANGE = 12
MIN_SURROUNDING_CHANGE = 10
BASELINE_GAP_ROWS = 3
MIN_BASELINE_CELLS = 15
MAX_CHARACTER_ROWS = 24
MAX_DESCENDER_FRACTION = 0.25  # of the strokes above a baseline


class StrokeImage(NamedTuple):
    """An image's `luma`, and which of its pixels are part of `faint` and of `distinct` strokes.

    Each of those pixels has one bit for each colour channel and polarity.
    """

    luma: Pixels
    faint: Pixels
    distinct: Pixels


def measure_strokes(rgb: Pixels) -> StrokeImage:
    """Return the strokes of the image `rgb`, which has `IMAGE_WH` pixels."""
    margin = STROKE_KERNEL.shape[1] // 2  # without it, a narrow border would be a stroke
    padded = cv2.copyMakeBorder(rgb, 0, 0, margin, margin, cv2.BORDER_REPLICATE)
    faint, distinct = np.zeros((2, *padded.shape[:2]), np.uint8)
    operations = cv2.MORPH_TOPHAT, cv2.MORPH_BLACKHAT
    for index, (channel, operation) in enumerate(product(cv2.split(padded), operations)):
        contrast = cv2.morphologyEx(channel, operation, STROKE_KERNEL)
        for bits, threshold in ((faint, MIN_FAINT_CONTRAST), (distinct, MIN_DISTINCT_CONTRAST)):
            bits |= cv2.threshold(contrast, threshold, 1 << index, cv2.THRESH_BINARY)[1]
    luma = np.asarray(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), np.uint8)
    return StrokeImage(luma, faint[:, margin:-margin], distinct[:, margin:-margin])


def _count_strokes(strokes: Pixels) -> tuple[NDArray[np.float32], Mask]:
    """Return the count of `strokes` in each pixel row's windows, and the cells that have any."""
    is_start = np.zeros(strokes.shape, np.uint8)
    is_start[:, 1:] = (strokes[:, 1:] & ~strokes[:, :-1]) > 0
    cell_counts = sum(is_start[:, offset::CELL_WIDTH] for offset in range(CELL_WIDTH))
    window_counts = cv2.boxFilter(
        np.asarray(cell_counts), cv2.CV_32F, (WINDOW_CELLS, 1), normalize=False
    )
    return np.asarray(window_counts, np.float32), _merge_rows(np.asarray(cell_counts) > 0)


def _merge_rows(row_mask: Mask) -> Mask:
    return np.asarray(row_mask.reshape(-1, CELL_HEIGHT, row_mask.shape[1]).any(axis=1))


def _find_line_counts(counts: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return the minimum of `counts` over each row and the rows above it: a character's height."""
    kernel = np.ones((CELL_HEIGHT, 1), np.uint8)
    return np.asarray(cv2.erode(counts, kernel, anchor=(0, CELL_HEIGHT - 1)), np.float32)


def _enclose_words(dense_rows: Mask, has_stroke: Mask, seed_rows: Mask) -> Mask:
    """Return rectangles around the strokes near `dense_rows`, where these include `seed_rows`."""
    # The first and last characters, ascenders and descenders lie beside the dense windows.
    characters = dilate_mask(_merge_rows(dense_rows), WINDOW_CELLS, 3) & has_stroke
    words, seeds = dilate_mask(characters, 4, 2), _merge_rows(seed_rows)
    _, _, statistics, _ = cv2.connectedComponentsWithStats(words.view(np.uint8))
    rectangles = np.zeros_like(words)
    near_seed = dilate_mask(seeds, WINDOW_CELLS, 1)
    for x, y, width, height, _ in np.asarray(statistics)[1:].tolist():
        if near_seed[y : y + height, x : x + width].any():
            rectangles[y : y + height, x : x + width] = True
    return rectangles


def find_distinct_text(images: Sequence[StrokeImage]) -> Mask:
    """Return the cells with high-contrast strokes that are in all `images`, on a common baseline.

    It needs no motion, so it works on one image, but can mistake a row of reflections for text.
    """
    counts, has_stroke = _count_strokes(reduce(np.bitwise_and, [i.distinct for i in images]))
    line_counts = _find_line_counts(counts)
    is_dense = line_counts >= MIN_DISTINCT_STROKES
    counts_below = np.zeros_like(counts)
    counts_below[:-BASELINE_GAP_ROWS] = counts[BASELINE_GAP_ROWS:]
    is_baseline = is_dense & (counts_below <= MAX_DESCENDER_FRACTION * line_counts)
    is_long_baseline = ~dilate_mask(~is_baseline, MIN_BASELINE_CELLS // 2, 0)
    is_dense &= dilate_mask(is_long_baseline, 3 * WINDOW_CELLS, MAX_CHARACTER_ROWS)
    return _enclose_words(is_dense, has_stroke, is_long_baseline)


def find_constant_text(images: Sequence[StrokeImage], picture: Mask) -> Mask:
    """Return the cells of `picture` with strokes that stay constant in `images` amid motion."""
    lumas = [image.luma for image in images]
    change = reduce(np.maximum, lumas) - reduce(np.minimum, lumas)
    cell_change = cv2.resize(change, THUMBNAIL_WH, interpolation=cv2.INTER_AREA)
    is_moving = cv2.blur(cell_change, (9, 9)) >= MIN_SURROUNDING_CHANGE
    is_inside = ~dilate_mask(~picture, 1, 1)  # sharpening draws a constant line along the outline
    is_constant = (is_moving & is_inside).repeat(CELL_WIDTH, 1).repeat(CELL_HEIGHT, 0)
    is_constant &= change <= MAX_CONSTANT_CHANGE
    strokes = reduce(np.bitwise_and, [image.faint for image in images])
    counts, has_stroke = _count_strokes(strokes * is_constant)
    is_dense = _find_line_counts(counts) >= MIN_CONSTANT_STROKES
    return _enclose_words(is_dense, has_stroke, is_dense)
