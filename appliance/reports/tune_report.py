"""The tuning results as a text table and as an HTML page."""

from appliance.common.formatting import format_number, format_percent
from appliance.endotest.tuning_results import (
    ALERT_RECOUNT_INTERVAL_S,
    TrialResult,
    TuningResults,
    format_alert_rate,
)
from appliance.reports.score_tables import format_found_lesions
from appliance.reports.text_table import TextTable

FRONTIER_HEADER = [
    "",
    "Mark\nscore",
    "Confirm,\nms",
    "Hold,\nms",
    "False\nalerts per\nminute",
    "False\nframes",
    "Lesions\nfound",
    "Sensitivity",
    "Median\nFDT, ms",
]


def format_set_options(trial: TrialResult) -> str:
    """Return the `--set` options that apply the settings of `trial`."""
    return " ".join(f"--set {key}={value}" for key, value in trial.settings.items())


def build_frontier_table(results: TuningResults) -> TextTable:
    """Return a table of the recorded settings and the frontier in `results`."""
    rows = [_format_trial_row("Recorded", results.recorded)]
    for trial in results.frontier:
        rows.append(_format_trial_row("Chosen" if trial is results.chosen else "", trial))
    duration = f" of at least {results.lasting_s:g} s" if results.lasting_s else ""
    return TextTable(
        f"The best of {len(results.trials)} settings, from most false alerts to fewest",
        FRONTIER_HEADER,
        rows,
        f"False alerts{duration} are counted, and a long one again every"
        f" {ALERT_RECOUNT_INTERVAL_S} s. The recorded settings reproduced the recorded markers"
        " exactly. Settings that are chosen on these videos score better here than on others.",
    )


def render_tune_report(results: TuningResults) -> str:
    """Return the HTML page for `results`."""
    # Jinja and Matplotlib are slow to import, and the terminal output does not need them.
    from appliance.reports.templates import render_template
    from appliance.reports.tune_plots import plot_trade_off

    return render_template(
        "tune.html",
        notes=results.notes,
        plot=plot_trade_off(results),
        frontier_table=build_frontier_table(results),
        budget=None if results.budget is None else format_alert_rate(results.budget),
        set_options=format_set_options(results.chosen) if results.chosen else None,
    )


def _format_trial_row(label: str, trial: TrialResult) -> list[str]:
    settings = trial.settings
    confirm_confident_ms = settings["detection.confirm_confident_ms"]
    confirm_doubtful_ms = settings["detection.confirm_doubtful_ms"]
    return [
        label,
        f"{settings['detection.mark_score']:g}",
        f"{confirm_confident_ms}/{confirm_doubtful_ms}",
        str(settings["detection.hold_ms"]),
        format_number(trial.false_alerts_per_minute, 2),
        format_percent(trial.pooled.false_positive_share),
        format_found_lesions(trial.lesions),
        format_percent(trial.sensitivity),
        format_number(trial.fdt_median_ms),
    ]
