"""The score results as text tables, for the terminal and for the HTML report."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from appliance.common.formatting import UNDEFINED, format_number, format_percent
from appliance.endotest.annotations import MarkerKind
from appliance.endotest.metrics import BRIEF_DURATIONS_S
from appliance.endotest.results import (
    BriefAppearanceCounts,
    DetectionTimes,
    FrameRates,
    LesionComparison,
    LesionCounts,
    LesionMetrics,
    ScoreResults,
    StudyMetrics,
    SystemComparison,
    SystemResult,
)
from appliance.endotest.statistics import ConfidenceInterval
from appliance.reports.text_table import TextTable

VIDEO_RATE_TITLES = {
    "accuracy": "Accuracy",
    "precision": "Precision",
    "specificity": "Specificity",
    "sensitivity": "Sensitivity",
    "f1": "F1",
}
RATE_TITLES = {**VIDEO_RATE_TITLES, "false_positive_share": "False positives, of all frames"}
COMPARISON_HEADER = [
    "A against B",
    "A first",
    "B first",
    "Tied",
    "Missed by\nA, B, both",
    "p",
    "Exact p",
]
COMPARISON_CAPTION = (
    "Wilcoxon signed-rank test on FDT, two-sided. A lesion that one system missed ranks slowest."
    " Ties, and lesions that both missed, are dropped. No p is corrected for multiple comparisons."
)
SHORT_KIND_CAVEAT = "These systems are not measured alike, which shifts FDT."


class _SystemColumn(NamedTuple):
    """One system's metrics on one set."""

    title: str
    kind: MarkerKind
    metrics: StudyMetrics


def build_summary_tables(results: ScoreResults) -> list[TextTable]:
    """Return all tables of `results` except those of single videos."""
    return [
        *build_frame_tables(results),
        *build_lesion_tables(results),
        *build_group_tables(results),
    ]


def build_frame_tables(results: ScoreResults) -> Iterator[TextTable]:
    """Yield the tables of the frame rates and false alerts in `results`."""
    has_intervals = results.systems[0].video_count > 1
    suffix = " In brackets are 95% bootstrap intervals over videos." if has_intervals else ""
    caption = "Every frame counts once." + suffix
    yield _build_system_table(results, "Frames, pooled", _format_pooled_cells, caption)
    if has_intervals:
        caption = "Every video counts once, for the rates that are defined in it." + suffix
        yield _build_system_table(results, "Frames, mean over videos", _format_mean_cells, caption)
    caption = "A false alert is an unbroken run of FP frames. In brackets is the number per video."
    yield _build_system_table(results, "False alerts per minute", _format_alert_cells, caption)


def build_lesion_tables(results: ScoreResults) -> Iterator[TextTable]:
    """Yield the table of the lesion metrics in `results`, and that of the comparisons, if any."""
    caption = "First detection time (FDT) is given as median and quartiles."
    table = _build_system_table(results, "Lesions", _format_lesion_cells, caption)
    yield table._replace(caveat=results.fdt_caveat)
    rows = []
    for pair in results.comparisons:
        for set_name, comparison in _get_comparison_sets(pair).items():
            suffix = f", {set_name}" if pair.sets else ""
            rows.append(_format_comparison_row(f"{pair.a} against {pair.b}{suffix}", comparison))
    if rows:
        caveat = _get_short_caveat(results)
        yield TextTable(
            "Which system is first", COMPARISON_HEADER, rows, COMPARISON_CAPTION, caveat
        )


def build_group_tables(results: ScoreResults) -> Iterator[TextTable]:
    """Yield the lesion metrics and comparisons in `results` for each column of the lesion table."""
    systems = results.systems
    brief_titles = [f"Marked,\n<{duration_s:g} s" for duration_s in BRIEF_DURATIONS_S]
    header = ["", "Found", "Sensitivity", "FDT, ms", "Blinks", *brief_titles]
    for column, groups in systems[0].by.items():
        metric_rows, comparison_rows = [], []
        for value in groups:
            for system in systems:
                label = f"{value}, {system.name}" if len(systems) > 1 else value
                metric_rows.append(_format_group_row(label, system.by[column][value]))
            for pair in results.comparisons:
                label = f"{pair.a} against {pair.b}, {value}"
                comparison_rows.append(_format_comparison_row(label, pair.by[column][value]))
        caveat = _get_short_caveat(results)
        yield TextTable(f"Lesions by {column}", header, metric_rows, caveat=caveat)
        if comparison_rows:
            yield TextTable(
                f"Which system is first, by {column}", COMPARISON_HEADER, comparison_rows
            )


def build_video_table(results: ScoreResults, video_index: int) -> TextTable:
    """Return a table with a row for each system in `results`, on the video at `video_index`."""
    rows = []
    for system in results.systems:
        video = system.per_video[video_index]
        rates = [format_percent(getattr(video.pooled, name)) for name in VIDEO_RATE_TITLES]
        found, fdt = format_found_lesions(video.lesions), format_number(video.fdt_ms.median)
        rows.append([system.name, *rates, found, fdt, str(video.false_alerts[0].count)])
    video = results.systems[0].per_video[video_index]
    return TextTable(
        video.video,
        ["", *VIDEO_RATE_TITLES.values(), "Found", "FDT, ms", "False alerts"],
        rows,
        f"{video.frames} frames at {video.fps:g} per second, by the {video.rule} rule.",
    )


def format_found_lesions(lesions: LesionCounts) -> str:
    """Return the number of `lesions` found, as in "3 of 4"."""
    return f"{lesions.found} of {lesions.total}"


def _get_short_caveat(results: ScoreResults) -> str | None:
    return SHORT_KIND_CAVEAT if results.fdt_caveat else None


def _get_system_sets(system: SystemResult) -> dict[str, StudyMetrics]:
    """Return the metrics of each set, and those of the whole study if a video is in no set."""
    if sum(metrics.video_count for metrics in system.sets.values()) == system.video_count:
        return system.sets
    return {**system.sets, "all": system}


def _get_comparison_sets(pair: SystemComparison) -> dict[str, LesionComparison]:
    """Return the comparison on each set, and that on the whole study if a lesion is in no set."""
    if pair.sets and sum(comparison.lesions for comparison in pair.sets.values()) == pair.lesions:
        return pair.sets
    return {**pair.sets, "all": pair}


def _build_system_table(
    results: ScoreResults,
    title: str,
    format_cells: Callable[[_SystemColumn], dict[str, str]],
    caption: str,
) -> TextTable:
    """Return a table with a column for each system in each set, and a row for each cell label."""
    columns = [
        _SystemColumn(
            f"{system.name}\n{set_name}" if system.sets else system.name,
            system.kind,
            _get_system_sets(system)[set_name],
        )
        for set_name in _get_system_sets(results.systems[0])
        for system in results.systems
    ]
    cells_by_column = list(map(format_cells, columns))
    rows = [[label, *(cells[label] for cells in cells_by_column)] for label in cells_by_column[0]]
    return TextTable(title, ["", *(column.title for column in columns)], rows, caption)


def _format_rate_cells(
    rates: FrameRates[float], intervals: FrameRates[ConfidenceInterval]
) -> dict[str, str]:
    cells = {}
    for name, title in RATE_TITLES.items():
        cells[title] = format_percent(getattr(rates, name))
        if interval := getattr(intervals, name):
            low, high = interval
            cells[title] += f" ({100 * low:.1f} to {100 * high:.1f})"
    return cells


def _format_pooled_cells(column: _SystemColumn) -> dict[str, str]:
    metrics = column.metrics
    return {
        **_format_rate_cells(metrics.pooled, metrics.intervals_95.pooled),
        "TP": str(metrics.pooled.tp),
        "FP": str(metrics.pooled.fp),
        "TN": str(metrics.pooled.tn),
        "FN": str(metrics.pooled.fn),
        "Stray markers": str(metrics.stray_markers),
        "Frames not analysed": str(metrics.not_analysed),
        "Videos": str(metrics.video_count),
        "Rule": metrics.rule,
    }


def _format_mean_cells(column: _SystemColumn) -> dict[str, str]:
    metrics = column.metrics
    return _format_rate_cells(metrics.mean_over_videos, metrics.intervals_95.mean_over_videos)


def _format_alert_cells(column: _SystemColumn) -> dict[str, str]:
    metrics = column.metrics
    cells = {}
    for alerts in metrics.false_alerts:
        label = f"At least {alerts.at_least_s:g} s" if alerts.at_least_s else "All"
        cells[label] = f"{format_number(alerts.per_minute, 2)} ({alerts.per_procedure:.1f})"
    cells["Outlasting a lesion"] = f"{metrics.lingering_alerts} of {metrics.false_alerts[0].count}"
    cells["Minutes scored"] = f"{metrics.minutes:.2f}"
    return cells


def _format_lesion_cells(column: _SystemColumn) -> dict[str, str]:
    metrics = column.metrics
    cells = {
        "Marker kind": column.kind,
        "Lesions found": format_found_lesions(metrics.lesions),
        "Lesions missed": str(metrics.lesions.missed),
        "FDT of those found, ms": _format_detection_times(metrics.fdt_ms),
        "Median FDT with missed, ms": format_number(metrics.fdt_ms.median_with_missed),
        "Blinks": str(metrics.blinks.count),
        "Blinks per minute in view": format_number(metrics.blinks.per_minute_in_view, 1),
    }
    for appearances in metrics.brief_appearances:
        label = f"Marked, in view under {appearances.under_s:g} s"
        cells[label] = _format_brief_appearances(appearances)
    return cells


def _format_group_row(label: str, metrics: LesionMetrics) -> list[str]:
    return [
        label,
        format_found_lesions(metrics.lesions),
        format_percent(metrics.lesions.frame_sensitivity),
        _format_detection_times(metrics.fdt_ms),
        str(metrics.blinks.count),
        *map(_format_brief_appearances, metrics.brief_appearances),
    ]


def _format_comparison_row(label: str, comparison: LesionComparison) -> list[str]:
    missed = comparison.missed_by_a_only, comparison.missed_by_b_only, comparison.missed_by_both
    return [
        label,
        f"{comparison.a_first} ({format_percent(comparison.a_first_share)})",
        f"{comparison.b_first} ({format_percent(comparison.b_first_share)})",
        str(comparison.tied),
        ", ".join(map(str, missed)),
        _format_p_value(comparison.wilcoxon.p),
        _format_p_value(comparison.wilcoxon.p_exact),
    ]


def _format_p_value(p_value: float | None) -> str:
    return "<0.001" if p_value is not None and p_value < 0.001 else format_number(p_value, 3)


def _format_detection_times(times: DetectionTimes) -> str:
    if times.median is None:
        return UNDEFINED
    return f"{times.median:.0f} ({times.q1:.0f} to {times.q3:.0f})"


def _format_brief_appearances(appearances: BriefAppearanceCounts) -> str:
    return f"{appearances.marked} of {appearances.count}" if appearances.count else UNDEFINED
