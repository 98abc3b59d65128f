"""The limits that an appliance must meet. A rig file's `[budgets]` table overrides them."""

from collections.abc import Mapping
from typing import NamedTuple

from appliance.latency.results import BudgetResult

DEVICE_ALLOWANCE_FRAMES = 3  # The approximate combined delay of a capture card and a display.


class LatencyBudget(NamedTuple):
    """A default upper `limit`. With `has_device_allowance`, it increases on real devices."""

    title: str
    limit: float
    has_device_allowance: bool = False


BUDGETS = {
    "video_median_ms": LatencyBudget("Video delay, median, ms", 1.5, True),
    "video_p99_ms": LatencyBudget("Video delay, p99, ms", 5.75, True),
    "marker_ms": LatencyBudget("Clear lesion to marker, longest, ms", 100, True),
    "tone_after_marker_ms": LatencyBudget("Marker to tone, longest, ms", 20, True),
    "missed_lesions": LatencyBudget("Clear lesions not marked", 0),
    "dropped_percent": LatencyBudget("Frames dropped, %", 0.1),
    "repeated_percent": LatencyBudget("Frames repeated or out of order, %", 0.1),
    "changed_pixels": LatencyBudget("Changed pixels in the picture, worst frame", 0),
    "start_to_picture_s": LatencyBudget("Start to first picture, s", 1),
    "start_to_detection_s": LatencyBudget("Start to first marker, s", 3),
}


def evaluate_budgets(
    values: Mapping[str, float | None], overrides: Mapping[str, float], allowance_ms: float
) -> list[BudgetResult]:
    """Return the result of each budget that has a key in `values`.

    A value of None could not be measured, and fails. `allowance_ms` is added to the default delay
    limits, but not to the limits in `overrides`.
    """
    results = []
    for name, budget in BUDGETS.items():
        if name not in values:
            continue
        limit = budget.limit
        if name in overrides:
            limit = overrides[name]
        elif budget.has_device_allowance:
            limit = round(limit + allowance_ms, 2)
        value = values[name]
        passed = value is not None and value <= limit
        results.append(
            BudgetResult(name=name, title=budget.title, value=value, limit=limit, passed=passed)
        )
    return results
