"""The plot of the clean fraction and the grade over time."""

from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes

from appliance.cleansing.profile import GRADE_NAMES, Method
from appliance.cleansing.recordings import CleansingRecording
from appliance.cleansing.segments import WHOLE_VIDEO, VideoSegment
from appliance.cleansing.series import MeasurementSeries, concatenate_series
from appliance.reports.plots import create_file_figure, truncate_label

GRADE_COLOURS = ("#d55e00", "#e69f00", "#56b4e9", "#009e73")
MEDIAN_COLOUR = "#0072b2"
MAX_VECTOR_POINTS = 2000  # More points are rasterised, to limit the file size.
REJECTED_FRAME_Y = -4


class _GradePanel(NamedTuple):
    title: str
    series: MeasurementSeries
    segments: Sequence[VideoSegment]


def _format_time_tick(seconds: float, _tick_index: object) -> str:
    """Return M:SS, with tenths if the tick is not at a whole second."""
    return f"{seconds // 60:.0f}:{seconds % 60:04.1f}".removesuffix(".0")


def _draw_panel(axes: Axes, panel: _GradePanel) -> None:
    series = panel.series
    band_edges = (0, *series.grader.profile.get_thresholds(series.grader.method), 1.04)
    for name, colour, (low, high) in zip(
        GRADE_NAMES, GRADE_COLOURS, pairwise(band_edges), strict=True
    ):
        axes.axhspan(100 * low, 100 * high, color=colour, alpha=0.2, lw=0, label=name)

    clean_fractions = [measurement.clean_fraction for _, measurement in series.frames]
    clean_percent = 100 * np.array(clean_fractions, float)
    x = np.array([position.time_s for position, _ in series.frames], float)
    if np.isnan(x).any():
        x = np.arange(len(x), dtype=float)
        axes.set_xlabel("Image")
        axes.locator_params("x", integer=True)
    else:
        axes.set_xlabel("Time, min:s")
        axes.xaxis.set_major_formatter(_format_time_tick)
    is_dense = len(x) > MAX_VECTOR_POINTS
    axes.plot(x, clean_percent, "k.", ms=1 if is_dense else 3, rasterized=is_dense, label="frame")
    rejected_x = x[np.isnan(clean_percent)]
    rejected_y = np.full(len(rejected_x), REJECTED_FRAME_Y)
    axes.plot(rejected_x, rejected_y, "|", color="grey", rasterized=is_dense, label="not graded")

    axes.plot([], [], color=MEDIAN_COLOUR, label="weighted median")
    for segment in panel.segments:
        segment_x = x[(segment.start_s <= x) & (x < segment.end_s)]
        median = series.select_segment(segment).compute_summary().clean_fraction
        if median is not None:
            axes.plot(segment_x[[0, -1]], [100 * median] * 2, "|-", color=MEDIAN_COLOUR)
        if segment.name and len(segment_x):
            axes.axvline(segment_x[0], color="grey", lw=0.6)
            axes.text(segment_x[0], 3, f" {truncate_label(segment.name)}")
    axes.set(ylim=(-8, 104), ylabel="Clean, %")
    axes.set_title(truncate_label(panel.title), loc="left")


def write_grade_plot(path: Path, recordings: Sequence[CleansingRecording], method: Method) -> None:
    """Plot the measurements of `recordings` by `method` in the image file `path`.

    Each video and directory has its own panel. All single images are in one more panel.
    """
    panels = []
    image_series = []
    for recording in recordings:
        series = recording.series_by_method[method]
        if recording.is_single_image:
            image_series.append(series)
        else:
            panels.append(_GradePanel(recording.path.name, series, recording.segments))
    if image_series:
        panels.append(_GradePanel("Images", concatenate_series(image_series), [WHOLE_VIDEO]))
    with create_file_figure(0.4 + 2.6 * len(panels), path, dpi=120) as figure:
        axes_column = figure.subplots(len(panels), squeeze=False)[:, 0]
        for axes, panel in zip(axes_column, panels, strict=True):
            _draw_panel(axes, panel)
        figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=7)
