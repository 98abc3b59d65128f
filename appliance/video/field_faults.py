"""Detection of capture cards that store the two fields of a frame in the wrong lines."""

import numpy as np
from numpy.typing import NDArray

from appliance.video.frame import Frame

# Causes of the `off` state. They are stored in the journal.
HALF_EMPTY_FAULT = "fields: half of the frame is empty"
DOUBLED_FAULT = "fields: the picture appears twice"
MISSING_FIELD_FAULT = "fields: one field is empty or frozen"
FIELD_FAULTS = (HALF_EMPTY_FAULT, DOUBLED_FAULT, MISSING_FIELD_FAULT)

CHECK_INTERVAL_US = 200_000
CONFIRMATION_COUNT = 4  # consecutive checks that start a fault
RECOVERY_COUNT = 15  # consecutive checks that end it; a dark or blurred frame hides a fault
SAMPLED_COLUMN_COUNT, SAMPLED_LINE_PAIR_COUNT = 48, 96
# In 8-bit levels.
MAX_EMPTY_RANGE, MIN_PICTURE_CONTRAST, MIN_MEAN_DIFFERENCE = 8, 30, 5
MIN_SQUASHED_ASPECT = 1.7  # of a picture that has half of its height
MAX_COPY_DIFFERENCE_RATIO = 0.25  # of the difference between unrelated parts of the picture
MAX_FROZEN_CHANGE_RATIO = 0.1  # of the change in the other field

Levels = NDArray[np.int16]


def _sample_fields(frame: Frame) -> tuple[Levels, Levels]:
    """Return the luma of the even and of the odd lines of `frame`, on a regular grid."""
    plane, channels = frame.planes[0], frame.layout[0].channels
    luma = plane[..., max(channels.find("Y"), channels.find("G"))]
    rows = 2 * (np.arange(SAMPLED_LINE_PAIR_COUNT) * (len(luma) // 2) // SAMPLED_LINE_PAIR_COUNT)
    columns = np.arange(SAMPLED_COLUMN_COUNT) * luma.shape[1] // SAMPLED_COLUMN_COUNT
    even, odd = (luma[rows[:, None] + parity, columns].astype(np.int16) for parity in (0, 1))
    return even, odd


def _compute_mean_difference(first: Levels, second: Levels) -> float:
    return float(np.abs(first - second).mean())


def _is_empty(levels: Levels) -> bool:
    return bool(np.ptp(levels) <= MAX_EMPTY_RANGE)


def _is_lower_half_empty(field: Levels, frame_aspect: float) -> bool:
    """Return whether `field` has a squashed picture that ends abruptly above an empty half."""
    half_count = len(field) // 2
    if not _is_empty(field[half_count + 2 :]):
        return False
    deviation = np.abs(field - field[-1, 0])
    is_picture = deviation > MIN_PICTURE_CONTRAST
    picture_rows = np.flatnonzero(is_picture.mean(axis=1) > 0.2)
    if len(picture_rows) < 0.6 * half_count:
        return False
    is_abrupt = deviation[picture_rows[-1] + 3 :].max() <= MAX_EMPTY_RANGE  # a shadow fades
    aspect = frame_aspect * is_picture.any(axis=0).mean() / is_picture.any(axis=1).mean()
    return bool(is_abrupt and aspect >= MIN_SQUASHED_ASPECT)


def _are_halves_equal(field: Levels) -> bool:
    first, second = np.split(field, 2)
    unrelated = _compute_mean_difference(first, np.roll(first, len(first) // 2, axis=0))
    if unrelated < MIN_MEAN_DIFFERENCE:
        return False
    return _compute_mean_difference(first, second) < MAX_COPY_DIFFERENCE_RATIO * unrelated


def _find_layout_fault(even: Levels, odd: Levels, frame_aspect: float) -> str:
    has_empty_field = _is_empty(even) or _is_empty(odd)
    if has_empty_field and _compute_mean_difference(even, odd) > MIN_MEAN_DIFFERENCE:
        return MISSING_FIELD_FAULT
    if _is_lower_half_empty(even, frame_aspect) or _is_lower_half_empty(even[::-1], frame_aspect):
        return HALF_EMPTY_FAULT
    return DOUBLED_FAULT if _are_halves_equal(even) or _are_halves_equal(even.T) else ""


class FieldFaultMonitor:
    """Reports a video whose fields are stacked, side by side, missing or frozen.

    The detector sees a distorted picture in such a video, or none, and misses most polyps.
    """

    def __init__(self) -> None:
        self._fault = ""
        self._disagreement_count = 0
        self._next_check_us = 0
        self._previous_fields: tuple[Levels, Levels] | None = None

    def update_fault(self, frame: Frame) -> str:
        """Process `frame`, the next of the video, and return the fault or an empty string."""
        if frame.time_us < self._next_check_us or frame.height < SAMPLED_LINE_PAIR_COUNT:
            return self._fault
        self._next_check_us = frame.time_us + CHECK_INTERVAL_US
        fields = _sample_fields(frame)
        fault = _find_layout_fault(*fields, frame.width / frame.height)
        if not fault and self._has_frozen_field(fields):
            fault = MISSING_FIELD_FAULT
        self._previous_fields = fields
        if bool(fault) == bool(self._fault):
            self._disagreement_count = 0
            return self._fault
        self._disagreement_count += 1
        if self._disagreement_count >= (CONFIRMATION_COUNT if fault else RECOVERY_COUNT):
            self._fault, self._disagreement_count = fault, 0
        return self._fault

    def _has_frozen_field(self, fields: tuple[Levels, Levels]) -> bool:
        if self._previous_fields is None:
            return False
        smaller, larger = sorted(map(_compute_mean_difference, fields, self._previous_fields))
        return larger > 1 and smaller < MAX_FROZEN_CHANGE_RATIO * larger
