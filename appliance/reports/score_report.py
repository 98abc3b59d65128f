"""The self-contained HTML report of `score`."""

from typing import NamedTuple

import numpy as np

from appliance.common.arrays import sort_unique
from appliance.common.formatting import format_minutes_seconds
from appliance.endotest.evaluation import StudyEvaluation
from appliance.endotest.timeline import FrameRuns
from appliance.reports.score_plots import plot_detection_times
from appliance.reports.score_tables import (
    build_frame_tables,
    build_group_tables,
    build_lesion_tables,
    build_video_table,
)
from appliance.reports.templates import render_template
from appliance.reports.text_table import TextTable

TIMELINE_WIDTH = 1000  # in SVG units; a run is at least one unit wide
TICK_STEPS_S = (0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 1800, 3600, 36_000, 360_000)
MAX_TICK_COUNT = 10
MAX_TICK_FRACTION = 0.97  # a later tick's label would not fit


class TimelineLane(NamedTuple):
    """One row of a video's timeline: its `name`, and an SVG path for each CSS class."""

    name: str
    paths: dict[str, str]


class TimelineTick(NamedTuple):
    """A `label` on the time axis, at `percent` of its width."""

    percent: float
    label: str


class VideoSection(NamedTuple):
    """The report's section on one video: a `table`, and a timeline of `lanes` with `ticks`."""

    table: TextTable
    lanes: list[TimelineLane]
    ticks: list[TimelineTick]


def render_score_report(evaluation: StudyEvaluation) -> str:
    """Return the HTML page for `evaluation`."""
    results = evaluation.results
    video_count = results.systems[0].video_count
    return render_template(
        "score.html",
        notes=results.notes,
        caveat=results.fdt_caveat,
        last_system=results.systems[-1].name,
        frame_tables=build_frame_tables(results),
        lesion_tables=build_lesion_tables(results),
        group_tables=build_group_tables(results),
        plots=_plot_sets(evaluation),
        video_sections=[_build_video_section(evaluation, index) for index in range(video_count)],
        timeline_width=TIMELINE_WIDTH,
    )


def _plot_sets(evaluation: StudyEvaluation) -> dict[str | None, str]:
    """Return a plot for each set with lesions, or one under None if a video is in no set."""
    first_system = evaluation.results.systems[0]
    set_names: list[str | None] = list(first_system.sets)
    if not all(video.set for video in first_system.per_video):
        set_names = [None]
    return {
        set_name: plot_detection_times(
            {score.system.name: score.get_lesions(set_name) for score in evaluation.scores}
        )
        for set_name in set_names
        if evaluation.scores[0].get_lesions(set_name)
    }


def _build_video_section(evaluation: StudyEvaluation, video_index: int) -> VideoSection:
    reference = evaluation.scores[0].videos[video_index].reference
    labelled = reference.labelled
    duration_ms = float(labelled.end_ms[-1])
    truth_runs = {
        "scored": labelled.find_runs(labelled.frames),
        "lesion": labelled.find_runs(sort_unique(reference.truth.frame)),
    }
    lanes = [_build_lane("Lesion in view", truth_runs, duration_ms)]
    for score in evaluation.scores:
        video = score.videos[video_index]
        runs = {"scored": video.scored_runs, "true": video.true_runs, "false": video.false_runs}
        lanes.append(_build_lane(score.system.name, runs, duration_ms))
    table = build_video_table(evaluation.results, video_index)
    return VideoSection(table, lanes, _build_ticks(duration_ms))


def _build_lane(name: str, runs_by_class: dict[str, FrameRuns], duration_ms: float) -> TimelineLane:
    paths = {css: _format_svg_path(runs, duration_ms) for css, runs in runs_by_class.items()}
    return TimelineLane(name, paths)


def _format_svg_path(runs: FrameRuns, duration_ms: float) -> str:
    """Merge the runs that share an SVG unit, so that the page size does not grow with them."""
    starts = np.floor(runs.start_ms / duration_ms * TIMELINE_WIDTH + 1e-6).astype(int)
    starts = starts.clip(0, TIMELINE_WIDTH - 1)
    stops = np.floor(runs.end_ms / duration_ms * TIMELINE_WIDTH + 1e-6).astype(int)
    stops = np.maximum(stops, starts + 1)
    start_counts = np.bincount(starts, minlength=TIMELINE_WIDTH + 1)
    stop_counts = np.bincount(stops, minlength=TIMELINE_WIDTH + 1)
    is_covered = np.cumsum(start_counts - stop_counts) > 0
    edges = np.flatnonzero(np.diff(is_covered, prepend=False)).reshape(-1, 2)
    return "".join(f"M{left} 0H{right}V1H{left}Z" for left, right in edges)


def _build_ticks(duration_ms: float) -> list[TimelineTick]:
    duration_s = duration_ms / 1000
    step_s = next(
        (step_s for step_s in TICK_STEPS_S if duration_s / step_s <= MAX_TICK_COUNT), duration_s
    )
    ticks = []
    for time_s in np.arange(0, MAX_TICK_FRACTION * duration_s, step_s).tolist():
        label = f"{time_s:g} s" if duration_s < 60 else format_minutes_seconds(time_s)
        ticks.append(TimelineTick(100 * time_s / duration_s, label))
    return ticks
