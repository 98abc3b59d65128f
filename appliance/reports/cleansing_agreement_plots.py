"""Figures 3 to 5 of the cleansing paper, as SVG data URLs."""

import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import QuadMesh
from matplotlib.colors import ListedColormap

from appliance.cleansing.profile import GRADE_NAMES, Method
from appliance.cleansing.reader_comparison import CaseComparison, ReaderComparison
from appliance.common.arrays import FloatArray
from appliance.reports.cleansing_plot import GRADE_COLOURS
from appliance.reports.cleansing_tables import METHOD_NAMES
from appliance.reports.plots import (
    PLOT_COLOURS,
    create_svg_figure,
    encode_svg_data_url,
    truncate_label,
)

READER_SYMBOLS = "osD^vP*X"
METHOD_COLOUR = "#d5dade"
MEAN_COLOUR = "#c00000"
MAX_LABELLED_VIDEOS = 45
MAX_LABELLED_CELLS = 600
MAX_LEGEND_ENTRIES = 14
GRADES = np.arange(len(GRADE_NAMES))
GRADE_ERRORS = np.arange(-3, 4)


def _get_reader_matrix(videos: Sequence[CaseComparison]) -> FloatArray:
    """Return the grades by reader and video. A missing grade is NaN."""
    return np.array([list(video.reader_grades.values()) for video in videos], float).T


def _get_method_matrix(videos: Sequence[CaseComparison]) -> FloatArray:
    """Return the grades by method and video. A missing grade is NaN."""
    return np.array([list(video.method_grades.values()) for video in videos], float).T


def _label_video_axis(axes: Axes, videos: Sequence[CaseComparison]) -> None:
    axes.set_xlim(-0.6, len(videos) - 0.4)
    if len(videos) <= MAX_LABELLED_VIDEOS:
        labels = [truncate_label(video.name) for video in videos]
        axes.set_xticks(range(len(labels)), labels, rotation=90, fontsize=7)
    else:
        axes.set_xlabel("Video")


def _label_grade_axis(axes: Axes, method: Method) -> None:
    axes.set_yticks(GRADES, GRADE_NAMES)
    axes.set_ylim(-0.5, 3.5)
    axes.set_title(METHOD_NAMES[method], loc="left")


def _draw_method_against_readers(
    grade_axes: Axes, error_axes: Axes, method_grades: FloatArray, videos: Sequence[CaseComparison]
) -> list[Any]:
    """Draw one row of Figure 3, and return the legend handles."""
    x = np.arange(len(videos))
    mean, sd = np.array([(video.mean, video.sd) for video in videos], float).T
    sd_bounds = np.concatenate([mean - sd, mean + sd])
    handles: list[Any] = [
        grade_axes.bar(x, method_grades + 0.5, bottom=-0.5, color=METHOD_COLOUR),
        grade_axes.hlines(mean, x - 0.4, x + 0.4, MEAN_COLOUR),
        grade_axes.hlines(
            sd_bounds, np.tile(x - 0.4, 2), np.tile(x + 0.4, 2), MEAN_COLOUR, ":", lw=1
        ),
    ]
    reader_matrix = _get_reader_matrix(videos)
    bar_width = 0.8 / len(reader_matrix)
    for index, reader_grades in enumerate(reader_matrix):
        offset = bar_width * (index + 0.5) - 0.4
        colour = PLOT_COLOURS[index % len(PLOT_COLOURS)]
        symbol = READER_SYMBOLS[index % len(READER_SYMBOLS)]
        handles += grade_axes.plot(x + offset, reader_grades, symbol, color=colour, ms=3)
        error_counts = (method_grades - reader_grades == GRADE_ERRORS[:, None]).sum(axis=1)
        error_axes.bar(GRADE_ERRORS + offset, error_counts, bar_width, color=colour)
    error_axes.set(xticks=GRADE_ERRORS, ylabel="Videos")
    error_axes.locator_params("y", integer=True)
    return handles


def plot_reader_grades(comparison: ReaderComparison) -> str:
    """Return Figure 3: the grades of each video in `comparison`, and the methods' errors."""
    videos, methods = comparison.videos, comparison.methods
    svg = io.BytesIO()
    with create_svg_figure(1.2 + 2.5 * len(methods), svg) as figure:
        rows = figure.subplots(len(methods), 2, squeeze=False, sharex="col", width_ratios=(3, 1))
        for row, method, grades in zip(rows, methods, _get_method_matrix(videos), strict=True):
            grade_axes, error_axes = row
            handles = _draw_method_against_readers(grade_axes, error_axes, grades, videos)
            _label_grade_axis(grade_axes, method)
        _label_video_axis(grade_axes, videos)
        error_axes.set_xlabel("Method minus reader")
        labels = ["method", "readers' mean", "± 1 SD", *map(truncate_label, comparison.readers)]
        figure.legend(
            handles[:MAX_LEGEND_ENTRIES],
            labels[:MAX_LEGEND_ENTRIES],
            loc="outside upper center",
            ncols=7,
        )
    return encode_svg_data_url(svg)


def _draw_distributions(axes: Axes, method: Method, videos: Sequence[CaseComparison]) -> QuadMesh:
    """Draw one row of Figure 4, with two columns per video, and return its heat map."""
    heat_map = np.full((len(GRADE_NAMES), 2 * len(videos)), np.nan)
    ranges = []
    for index, video in enumerate(videos):
        heads = video.head_statistics[method]
        heat_map[:, 2 * index : 2 * index + 2] = np.array(
            [head.grade_fractions for head in heads]
        ).T
        offsets = (-0.25, 0.25) if len(heads) == 2 else (0,)
        for offset, head in zip(offsets, heads, strict=True):
            if head.grade_range:
                ranges.append((index + offset, GRADES @ head.grade_fractions, *head.grade_range))
    x_edges = np.arange(2 * len(videos) + 1) / 2 - 0.5
    y_edges = np.arange(len(GRADE_NAMES) + 1) - 0.5
    mesh = axes.pcolormesh(
        x_edges, y_edges, heat_map, cmap="Blues", vmin=0, vmax=1.3, rasterized=True
    )
    x, mean_grades, low_grades, high_grades = np.array(ranges, float).reshape(-1, 4).T
    axes.vlines(x_edges[::2], -0.5, 3.5, "white", lw=1)
    axes.vlines(x, low_grades, high_grades, "k", lw=0.8)
    axes.plot(x, mean_grades, "ko", ms=3.5)
    _label_grade_axis(axes, method)
    return mesh


def plot_frame_distributions(comparison: ReaderComparison) -> str:
    """Return Figure 4: the distribution of frame grades within each video of `comparison`."""
    svg = io.BytesIO()
    with create_svg_figure(1.2 + 2.3 * len(comparison.methods), svg) as figure:
        panels = figure.subplots(len(comparison.methods), sharex=True)
        for axes, method in zip(panels, comparison.methods, strict=True):
            mesh = _draw_distributions(axes, method, comparison.videos)
        _label_video_axis(axes, comparison.videos)
        figure.colorbar(mesh, ax=panels, label="Fraction of frames", aspect=40).ax.set_ylim(0, 1)
    return encode_svg_data_url(svg)


def plot_unacceptable_videos(comparison: ReaderComparison) -> str:
    """Return Figure 5: all grades of the unacceptable videos in `comparison`."""
    videos = comparison.unacceptable_videos
    grades = np.vstack([_get_reader_matrix(videos), _get_method_matrix(videos)])
    row_labels = [truncate_label(reader) for reader in comparison.readers]
    row_labels += [METHOD_NAMES[method] for method in comparison.methods]
    svg = io.BytesIO()
    with create_svg_figure(1.4 + 0.3 * len(row_labels), svg) as figure:
        axes = figure.subplots()
        mesh = axes.pcolormesh(
            np.arange(len(videos) + 1) - 0.5,
            np.arange(len(row_labels) + 1) - 0.5,
            grades,
            cmap=ListedColormap(GRADE_COLOURS),
            vmin=-0.5,
            vmax=3.5,
            ec="white",
            lw=0.5,
        )
        if grades.size <= MAX_LABELLED_CELLS:
            for row, column in np.argwhere(np.isfinite(grades)):
                axes.text(column, row, f"{grades[row, column]:.0f}", ha="center", va="center")
        axes.axhline(len(comparison.readers) - 0.5, color="k")
        axes.set_yticks(range(len(row_labels)), row_labels)
        axes.invert_yaxis()
        _label_video_axis(axes, videos)
        figure.colorbar(mesh).set_ticks(GRADES.tolist(), labels=GRADE_NAMES)
    return encode_svg_data_url(svg)
