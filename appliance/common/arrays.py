"""Type aliases and helpers for the NumPy arrays that hold table columns."""

import numpy as np
from numpy.typing import NDArray

IntArray = NDArray[np.int64]
FloatArray = NDArray[np.float64]
BoolArray = NDArray[np.bool_]
StringArray = NDArray[np.object_]


def sort_unique(values: IntArray) -> IntArray:
    """Return the unique `values` in ascending order.

    A stable sort takes linear time on input that is already sorted; `np.unique` does not.
    """
    values = np.sort(values, kind="stable")
    return values[np.diff(values, prepend=values[:1] - 1) > 0]


def group_indices(strings: StringArray) -> dict[str, IntArray]:
    """Map each unique element of `strings` to its indices, in order of first occurrence."""
    code_by_string = {string: code for code, string in enumerate(dict.fromkeys(strings))}
    codes = np.fromiter(map(code_by_string.__getitem__, strings), np.int64, len(strings))
    groups = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
    return dict(zip(code_by_string, groups, strict=False))
