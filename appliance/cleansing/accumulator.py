"""A streaming weighted median of clean fractions, in constant time and memory."""

from collections.abc import Iterable

import numpy as np

from appliance.cleansing.weighted_median import find_weighted_median_index
from appliance.records.events import CleansingSample

BINS_PER_UNIT = 10_000  # Clean fractions are rounded to four decimals, so the bins are exact.


class GradeAccumulator:
    """A histogram of clean fractions, initially filled with `samples`.

    Each sample carries its grade, so a journal can be summarised without the profile.
    `sample_count` counts all samples, and `graded_count` those that have a clean fraction.
    """

    def __init__(self, samples: Iterable[CleansingSample] = ()) -> None:
        self.graded_count = 0
        self.sample_count = 0
        self._weight_by_bin = np.zeros(BINS_PER_UNIT + 1, np.int64)
        self._grade_by_bin: dict[int, int | None] = {}
        for sample in samples:
            self.add_sample(sample)

    def add_sample(self, sample: CleansingSample) -> None:
        """Add `sample`, weighted by its number of classified pixels."""
        _, clean_fraction, grade, pixel_count = sample
        self.sample_count += 1
        if clean_fraction is None:
            return
        bin_index = min(max(round(clean_fraction * BINS_PER_UNIT), 0), BINS_PER_UNIT)
        self.graded_count += 1
        self._weight_by_bin[bin_index] += max(1, pixel_count)
        self._grade_by_bin[bin_index] = grade

    def compute_median(self) -> tuple[float | None, int | None]:
        """Return the median clean fraction and its grade, or two Nones if nothing was graded."""
        if not self.graded_count:
            return None, None
        bin_index = find_weighted_median_index(self._weight_by_bin)
        return bin_index / BINS_PER_UNIT, self._grade_by_bin[bin_index]
