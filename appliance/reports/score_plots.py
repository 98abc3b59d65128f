"""The first detection time plot of the score report."""

import io
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.artist import Artist

from appliance.endotest.scoring import LesionScore
from appliance.reports.plots import (
    PLOT_COLOURS,
    create_svg_figure,
    encode_svg_data_url,
    truncate_label,
)

MAX_LABELLED_LESIONS = 40
MIN_AXIS_LESIONS = 8  # so that a few bars do not fill the plot's width
BAR_GROUP_WIDTH = 0.8


def plot_detection_times(lesions_by_system: Mapping[str, Sequence[LesionScore]]) -> str:
    """Return Figure 3 of the ENDOTEST paper for `lesions_by_system`, as an SVG data URL.

    It has a bar for each lesion and system, sorted by the FDT of the last system.
    """
    lesion_lists = list(lesions_by_system.values())
    times_s = np.array([[lesion.fdt_ms for lesion in row] for row in lesion_lists], float) / 1000
    order = np.lexsort(times_s)
    max_y = max(np.nan_to_num(times_s).max(), 0.1) * 1.08
    bar_width = BAR_GROUP_WIDTH / len(lesion_lists)
    group_positions = np.arange(1, len(order) + 1)
    svg = io.BytesIO()
    with create_svg_figure(4.2, svg) as figure:
        axes = figure.subplots()
        handles: list[Artist] = []
        for index, system_times_s in enumerate(times_s[:, order]):
            positions = group_positions - BAR_GROUP_WIDTH / 2 + bar_width * (index + 0.5)
            colour = PLOT_COLOURS[index % len(PLOT_COLOURS)]
            heights = np.nan_to_num(system_times_s)
            handles.append(axes.bar(positions, heights, bar_width, color=colour)[0])
            missed_x = positions[np.isnan(system_times_s)]
            axes.plot(missed_x, np.full(len(missed_x), max_y), "x", color=colour, clip_on=False)
        handles += axes.plot([], [], "kx")
        names = [*map(truncate_label, lesions_by_system), "missed"]
        figure.legend(handles, names, loc="outside upper center", ncols=min(5, len(names)))
        max_x = max(len(order), MIN_AXIS_LESIONS) + 0.7
        axes.set(ylabel="First detection time, s", ylim=(0, max_y), xlim=(0.3, max_x))
        if len(order) <= MAX_LABELLED_LESIONS:
            lesions = [lesion_lists[0][index] for index in order]
            labels = [truncate_label(f"{lesion.video}: {lesion.name}") for lesion in lesions]
            axes.set_xticks(
                group_positions, labels, rotation=60, ha="right", rotation_mode="anchor"
            )
        else:
            axes.set_xlabel("Lesion")
    return encode_svg_data_url(svg)
