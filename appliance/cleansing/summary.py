"""One grade for a sequence of frames."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from appliance.cleansing.profile import CleansingProfile, Method
from appliance.cleansing.weighted_median import find_weighted_median_index

TAIL_FRACTION = 0.025


@dataclass(frozen=True)
class CleansingSummary:
    """The median clean fraction and its grade. Both are None if no frame was graded.

    `clean_range` contains the clean fractions of 95% of the graded frames.
    """

    clean_fraction: float | None
    grade: int | None
    clean_range: tuple[float, float] | None
    graded_count: int
    frame_count: int


def summarize_frames(
    clean_fractions: Sequence[float | None],
    profile: CleansingProfile,
    pixel_counts: Sequence[int] | None = None,
    method: Method | None = None,
) -> CleansingSummary:
    """Return the weighted median of `clean_fractions`, graded by `profile` and `method`.

    A None is a rejected frame. `pixel_counts` are the weights, and default to 1. The grade is
    monotonic in the clean fraction, so the grade of the median equals the paper's median grade.
    """
    frame_count = len(clean_fractions)
    values = np.array(clean_fractions, float)
    graded_count = int(np.isfinite(values).sum())
    if not graded_count:
        return CleansingSummary(None, None, None, 0, frame_count)
    order = np.argsort(values)[:graded_count]  # NaN sorts last.
    sorted_values = values[order]
    weights = np.ones(frame_count, np.int64) if pixel_counts is None else np.array(pixel_counts)
    median = float(sorted_values[find_weighted_median_index(weights[order])])
    tail_count = int(TAIL_FRACTION * graded_count)
    clean_range = float(sorted_values[tail_count]), float(sorted_values[-1 - tail_count])
    grade = profile.get_grade(median, method)
    return CleansingSummary(median, grade, clean_range, graded_count, frame_count)
