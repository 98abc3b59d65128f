"""The typed results of `tune`, and the ranking of its trials. Attribute names are JSON keys."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from appliance.endotest.results import JsonDocument, PooledMetrics

# A long false alert counts once per interval. Otherwise a permanent marker would meet any budget.
ALERT_RECOUNT_INTERVAL_S = 5


@dataclass(frozen=True)
class _TrialSummary:
    settings: dict[str, float]
    timing: str
    false_alerts_per_minute: float
    sensitivity: float | None
    fdt_median_ms: float | None


@dataclass(frozen=True)
class TrialResult(PooledMetrics, _TrialSummary):
    """The metrics of one debouncer configuration.

    Attributes:
        settings: The tuned values, by setting key.
        timing: A label for the three durations in `settings`.
        false_alerts_per_minute: The rate that is compared with the budget.
        sensitivity: A copy of `pooled.sensitivity`.
        fdt_median_ms: A copy of `fdt_ms.median`.
    """


@dataclass(frozen=True)
class TuningResults(JsonDocument):
    """The result of `tune`.

    Attributes:
        budget: The maximum number of false alerts per minute, if one was given.
        lasting_s: The minimum duration of a counted false alert.
        recorded: The trial with the journal's own settings.
        chosen: The best trial within `budget`, if there is one.
        frontier: The Pareto-optimal trials, from the most false alerts to the fewest.
        trials: Every trial of the grid.
        notes: Warnings about the input.
    """

    budget: float | None
    lasting_s: float
    recorded: TrialResult
    chosen: TrialResult | None
    frontier: list[TrialResult]
    trials: list[TrialResult]
    notes: list[str]


def format_alert_rate(alerts_per_minute: float) -> str:
    """Return `alerts_per_minute` with its unit, such as "1 false alert per minute"."""
    noun = "alert" if alerts_per_minute == 1 else "alerts"
    return f"{alerts_per_minute:g} false {noun} per minute"


def find_frontier(trials: Sequence[TrialResult]) -> list[TrialResult]:
    """Return the `trials` that have fewer false alerts than every better-ranked one, best first."""
    frontier: list[TrialResult] = []
    for trial in sorted(trials, key=_get_rank_key, reverse=True):
        if not frontier or trial.false_alerts_per_minute < frontier[-1].false_alerts_per_minute:
            frontier.append(trial)
    return frontier


def select_trial(frontier: Sequence[TrialResult], budget: float) -> TrialResult | None:
    """Return the best trial of `frontier` within `budget`, unless it misses every lesion."""
    for trial in frontier:
        if trial.false_alerts_per_minute <= budget:
            # A configuration that marks nothing would meet any budget.
            misses_all_lesions = trial.lesions.total and not trial.lesions.found
            return None if misses_all_lesions else trial
    return None


def _get_rank_key(trial: TrialResult) -> tuple[float, ...]:
    """Rank by lesions found first, because missing difficult lesions improves the median FDT."""
    fdt_ms = math.inf if trial.fdt_median_ms is None else trial.fdt_median_ms
    sensitivity = round(trial.sensitivity or 0, 2)
    return trial.lesions.found, sensitivity, -fdt_ms, -trial.false_alerts_per_minute
