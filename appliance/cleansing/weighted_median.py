"""The weighted median that both the live gauge and the offline summary use."""

from appliance.common.arrays import IntArray


def find_weighted_median_index(weights: IntArray) -> int:
    """Return the index of the weighted median, given the `weights` of values in ascending order.

    A tie gives the lower index. The sum of `weights` must be positive.
    """
    cumulative_weights = weights.cumsum()
    return int(cumulative_weights.searchsorted(cumulative_weights[-1] / 2))
