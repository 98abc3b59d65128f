"""The result of `endowatch latency`, as text tables and as an HTML report."""

from appliance.common.formatting import format_number
from appliance.latency.metrics import LatencyRun
from appliance.latency.results import LatencyResult
from appliance.reports.text_table import TextTable

DELAY_TITLES = {
    "video": "Video",
    "marker_clear": "Clear lesion to marker",
    "marker_doubtful": "Doubtful lesion to marker",
    "marker_labelled": "Labelled lesion to marker",
    "tone": "Lesion to tone",
    "tone_after_marker": "Marker to tone",
}


def _build_budget_table(result: LatencyResult) -> TextTable:
    rows = [
        [
            budget.title,
            "not measured" if budget.value is None else f"{round(budget.value, 2):.10g}",
            f"{budget.limit:g}",
            "pass" if budget.passed else "FAIL",
        ]
        for budget in result.budgets
    ]
    if result.allowance_ms:
        caption = (
            f"Default delay limits include {result.allowance_ms:g} ms for capture and display."
        )
    else:
        caption = "No capture card or display was used, so their delays are not included."
    return TextTable("Budgets", ["", "Measured", "Limit", ""], rows, caption)


def _build_delay_table(result: LatencyResult) -> TextTable:
    rows = [
        [
            DELAY_TITLES[name],
            str(delay.sample_count),
            *(format_number(value, 2) for value in (delay.median, delay.p95, delay.p99, delay.max)),
        ]
        for name, delay in result.delays_ms.items()
    ]
    median_ms, p99_ms = result.calibration.median_ms, result.calibration.p99_ms
    caption = f"The rig's own delay, {median_ms:.2f} ms (p99 {p99_ms:.2f}), is subtracted."
    return TextTable(
        "Delays, ms", ["", "Samples", "Median", "p95", "p99", "Maximum"], rows, caption
    )


def _build_count_table(result: LatencyResult) -> TextTable:
    frames, pixels = result.frames, result.pixels
    counts = {
        "Frames sent": frames.sent,
        "Dropped": frames.dropped,
        "Repeated": frames.repeated,
        "Out of order": frames.out_of_order,
        "Received without a readable code": frames.unreadable,
        "Frames with changed pixels in the picture area": pixels.changed_frame_count,
        "Changed pixels in the picture area, worst frame": pixels.max_in_picture_area,
        "Changed pixels in the margins, worst frame": pixels.max_in_margin,
    }
    return TextTable(
        "Frames and pixels",
        ["", "Count"],
        [[title, str(count)] for title, count in counts.items()],
        f"A pixel has changed if it differs by more than {pixels.tolerance} levels and is not on a"
        " marker line. The margins contain the appliance's status, and have no budget.",
    )


def _build_lesion_table(result: LatencyResult) -> TextTable:
    rows = [
        [
            f"{response.kind.capitalize()} {response.lesion_name}",
            format_number(response.start_s, 2),
            response.outcome,
            format_number(response.marker_ms, 1),
            format_number(response.tone_after_marker_ms, 1),
        ]
        for response in result.lesions
    ]
    return TextTable(
        "Lesions",
        ["", "Appears at, s", "Outcome", "To marker, ms", "Marker to tone, ms"],
        rows,
        "A tone needs a preceding interval without markers, so most lesions have none.",
    )


def build_latency_tables(result: LatencyResult) -> list[TextTable]:
    """Return the tables of `result` that are printed in the terminal."""
    return [_build_delay_table(result), _build_count_table(result), _build_budget_table(result)]


def render_latency_report(result: LatencyResult, run: LatencyRun) -> str:
    """Return the HTML page with the tables of `result` and the plots of `run`."""
    # matplotlib and Jinja2 are slow to import, and are not needed until the run has finished.
    from appliance.reports import latency_plots
    from appliance.reports.templates import render_template

    return render_template(
        "latency.html",
        result=result,
        budget_table=_build_budget_table(result),
        delay_table=_build_delay_table(result),
        count_table=_build_count_table(result),
        lesion_table=_build_lesion_table(result),
        histogram_url=latency_plots.plot_delay_histograms(run),
        time_series_url=latency_plots.plot_delay_time_series(run),
        change_map_url=latency_plots.plot_changed_pixels(run),
    )
