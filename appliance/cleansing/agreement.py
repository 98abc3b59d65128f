"""Agreement between two sequences of grades. None denotes a video without a grade."""

import math
from collections.abc import Iterable, Sequence

import numpy as np
from pydantic import Field

from appliance.cleansing.profile import GRADE_NAMES
from appliance.common.arrays import BoolArray, FloatArray
from appliance.common.result_model import ResultModel

_GRADES = np.arange(len(GRADE_NAMES), dtype=float)
GRADE_DIFFERENCES = np.subtract.outer(_GRADES, _GRADES)  # The row's grade minus the column's.


class GradeAgreement(ResultModel):
    """Fractions of the `video_count` videos that both sides graded, and Cohen's kappa.

    `higher` and `lower` describe the first side. An undefined value is None.
    """

    video_count: int = Field(alias="count")
    exact: float | None
    one_apart: float | None
    further_apart: float | None
    higher: float | None
    lower: float | None
    kappa_linear: float | None
    kappa_quadratic: float | None


def _compute_kappa(confusion_matrix: FloatArray, weights: FloatArray) -> float | None:
    """Return Cohen's kappa, or None if both sides gave the same single grade to every video."""
    if not confusion_matrix.any():
        return None
    observed = confusion_matrix / confusion_matrix.sum()
    expected_disagreement = (np.outer(observed.sum(axis=1), observed.sum(axis=0)) * weights).sum()
    if not expected_disagreement:
        return None
    return float(1 - (observed * weights).sum() / expected_disagreement)


def compute_agreement(
    first_grades: Sequence[int | None], second_grades: Sequence[int | None]
) -> GradeAgreement:
    """Return the agreement of `first_grades` with `second_grades`, which list the same videos."""
    confusion_matrix = np.zeros(GRADE_DIFFERENCES.shape)
    for first, second in zip(first_grades, second_grades, strict=True):
        if first is not None and second is not None:
            confusion_matrix[first, second] += 1
    video_count = int(confusion_matrix.sum())

    def compute_fraction(cell_mask: BoolArray) -> float | None:
        return float(confusion_matrix[cell_mask].sum() / video_count) if video_count else None

    distances = np.abs(GRADE_DIFFERENCES)
    return GradeAgreement(
        video_count=video_count,
        exact=compute_fraction(distances == 0),
        one_apart=compute_fraction(distances == 1),
        further_apart=compute_fraction(distances > 1),
        higher=compute_fraction(GRADE_DIFFERENCES > 0),
        lower=compute_fraction(GRADE_DIFFERENCES < 0),
        kappa_linear=_compute_kappa(confusion_matrix, distances),
        kappa_quadratic=_compute_kappa(confusion_matrix, distances**2),
    )


def compute_average_grade(grades: Iterable[int | None]) -> int | None:
    """Return the mean of `grades`, rounded to the nearest grade, or None if there is no grade.

    A tie gives the lower grade.
    """
    values = [grade for grade in grades if grade is not None]
    return math.ceil(sum(values) / len(values) - 0.5) if values else None
