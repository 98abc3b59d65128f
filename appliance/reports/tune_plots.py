"""The trade-off plot of the tuning report."""

import io
from collections.abc import Callable, Sequence

import numpy as np
from matplotlib.axes import Axes

from appliance.common.arrays import FloatArray
from appliance.endotest.tuning_results import TrialResult, TuningResults
from appliance.reports.plots import PLOT_COLOURS, create_svg_figure, encode_svg_data_url

ALERT_RATE_TICKS = (0, 0.5, 1, 2, 5, 10, 20, 50, 100, 200, 500)

MetricGetter = Callable[[TrialResult], float | None]


def plot_trade_off(results: TuningResults) -> str:
    """Return FDT and sensitivity against false alerts in `results`, as an SVG data URL."""
    svg = io.BytesIO()
    with create_svg_figure(4.4, svg) as figure:
        fdt_axes, sensitivity_axes = figure.subplots(1, 2)
        _plot_metric(fdt_axes, results, lambda trial: trial.fdt_median_ms, "Median FDT, ms")
        _plot_metric(sensitivity_axes, results, _get_sensitivity_percent, "Sensitivity, %")
        handles, labels = sensitivity_axes.get_legend_handles_labels()
        figure.legend(handles, labels, loc="outside upper center", ncols=4)
    return encode_svg_data_url(svg)


def _get_sensitivity_percent(trial: TrialResult) -> float | None:
    return None if trial.sensitivity is None else 100 * trial.sensitivity


def _get_coordinates(trials: Sequence[TrialResult], get_metric: MetricGetter) -> FloatArray:
    """Return a row of x values and a row of y values. An undefined metric is NaN."""
    points = [(trial.false_alerts_per_minute, get_metric(trial)) for trial in trials]
    return np.array(points, float).T


def _plot_metric(axes: Axes, results: TuningResults, get_metric: MetricGetter, title: str) -> None:
    trials_by_timing: dict[str, list[TrialResult]] = {}
    for trial in results.trials:
        trials_by_timing.setdefault(trial.timing, []).append(trial)
    axes.set_prop_cycle(color=PLOT_COLOURS)
    for timing, trials in trials_by_timing.items():
        axes.plot(*_get_coordinates(trials, get_metric), ".-", label=timing, linewidth=1)
    highlights = (("recorded", results.recorded, "ko"), ("chosen", results.chosen, "ks"))
    for label, highlighted_trial, style in highlights:
        if highlighted_trial:
            coordinates = _get_coordinates([highlighted_trial], get_metric)
            axes.plot(*coordinates, style, markersize=11, markerfacecolor="none", label=label)
    if results.budget is not None:
        axes.axvline(results.budget, color="k", linestyle=":", linewidth=1, label="budget")
    axes.set_xscale("symlog", linthresh=1)
    max_tick = max(axes.get_xlim()[1], 1)
    axes.set_xticks([tick for tick in ALERT_RATE_TICKS if tick <= max_tick])
    axes.set_xlim(left=-0.05)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set(xlabel="False alerts per minute", ylabel=title)
