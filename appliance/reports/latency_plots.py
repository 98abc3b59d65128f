"""The plots of the latency report, as SVG data URLs."""

import io

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle
from matplotlib.ticker import MaxNLocator

from appliance.latency.metrics import LatencyRun
from appliance.reports.plots import PLOT_COLOURS, create_svg_figure, encode_svg_data_url

BLUE, AMBER, GREEN, PINK, _, RED, GREY = PLOT_COLOURS
LESION_COLOURS = {"clear": GREEN, "doubtful": AMBER, "labelled": PINK}
FRAME_BIN_COUNT = 60
LESION_BIN_COUNT = 20
MAX_PLOTTED_POINTS = 3000
CHANGE_MAP_HEIGHT = 270


def _format_count_axes(axes: Axes, has_data: bool) -> None:
    axes.yaxis.set_major_locator(MaxNLocator(integer=True))
    axes.margins(y=0.4)
    if not has_data:
        axes.set(xticks=[], yticks=[])
        axes.text(0.5, 0.5, "none", ha="center", color=GREY, transform=axes.transAxes)


def plot_delay_histograms(run: LatencyRun) -> str:
    """Return histograms of the video, marker and tone delays of `run`."""
    video_ms = run.video_metrics.delays_ms
    marker_ms = {kind: delays for kind, delays in run.group_marker_delays().items() if delays}
    tone_ms = [
        response.tone_after_marker_ms
        for response in run.lesion_responses
        if response.tone_after_marker_ms is not None
    ]
    svg = io.BytesIO()
    with create_svg_figure(2.6, svg) as figure:
        video_axes, marker_axes, tone_axes = figure.subplots(1, 3, width_ratios=(3, 2, 2))
        video_axes.hist(video_ms, FRAME_BIN_COUNT, color=BLUE, log=len(video_ms) > 0)
        video_axes.yaxis.set_major_formatter("{x:g}")
        video_axes.yaxis.set_minor_formatter("")
        video_axes.set(xlabel="Video delay, ms", ylabel="Frames")

        if marker_ms:
            colours = [LESION_COLOURS[kind] for kind in marker_ms]
            marker_axes.hist(
                list(marker_ms.values()), LESION_BIN_COUNT, stacked=True, color=colours
            )
            marker_axes.legend(list(marker_ms))
        marker_axes.set(xlabel="Lesion to marker, ms", ylabel="Lesions")
        _format_count_axes(marker_axes, bool(marker_ms))

        tone_axes.hist(tone_ms, LESION_BIN_COUNT, color=GREY)
        tone_axes.set(xlabel="Marker to tone, ms", ylabel="Tones")
        _format_count_axes(tone_axes, bool(tone_ms))
    return encode_svg_data_url(svg)


def _compute_stride(point_count: int) -> int:
    return 1 + point_count // MAX_PLOTTED_POINTS


def plot_delay_time_series(run: LatencyRun) -> str:
    """Return the video delay over `run`, with its lesions and its dropped and repeated frames."""
    metrics, fps = run.video_metrics, run.stimulus.mode.fps
    # A long run is reduced to the maximum of each group of frames.
    frame_count = len(metrics.received_indices)
    group_starts = np.arange(0, frame_count, _compute_stride(frame_count))
    max_delays_ms = metrics.delays_ms
    if frame_count:
        max_delays_ms = np.maximum.reduceat(metrics.delays_ms, group_starts)
    svg = io.BytesIO()
    with create_svg_figure(3, svg) as figure:
        axes = figure.subplots()
        for kind, frame_indices, _name in run.stimulus.appearances:
            start_s, end_s = frame_indices.start / fps, frame_indices.stop / fps
            colour = LESION_COLOURS[kind]
            axes.axvspan(start_s, end_s, color=colour, alpha=0.2, lw=0, label=f"{kind} lesion")
        axes.plot(metrics.received_indices[group_starts] / fps, max_delays_ms, color=BLUE, lw=0.7)
        transform = axes.get_xaxis_transform()
        for label, indices, colour, relative_y in (
            ("dropped", metrics.dropped_indices, RED, 0.98),
            ("repeated", metrics.repeated_indices, GREY, 0.92),
        ):
            if len(indices):
                times_s = indices[:: _compute_stride(len(indices))] / fps
                y = np.full(len(times_s), relative_y)
                axes.plot(times_s, y, "|", c=colour, label=label, transform=transform)
        axes.set(xlabel="Seconds", ylabel="Video delay, ms", xlim=(0, metrics.counts.sent / fps))
        axes.margins(y=0.15)
        axes.set_ylim(bottom=max_delays_ms.min(initial=0))
        handles, labels = axes.get_legend_handles_labels()
        if legend := dict(zip(labels, handles, strict=True)):  # One entry per distinct label.
            figure.legend(legend.values(), legend, loc="outside upper right", ncols=len(legend))
    return encode_svg_data_url(svg)


def plot_changed_pixels(run: LatencyRun) -> str:
    """Return a map of the pixels that changed in `run`.

    The video itself is not drawn, because it may identify the patient.
    """
    mode, area = run.stimulus.mode, run.stimulus.area
    row_stride = max(1, mode.height // CHANGE_MAP_HEIGHT // 2 * 2)
    macropixel_stride = max(1, row_stride // 2)
    # Max pooling keeps a single changed pixel visible.
    mask = run.overlay.changed_mask
    mask = np.maximum.reduceat(mask, np.arange(0, mask.shape[0], row_stride), axis=0)
    mask = np.maximum.reduceat(mask, np.arange(0, mask.shape[1], macropixel_stride), axis=1)
    svg = io.BytesIO()
    with create_svg_figure(3, svg) as figure:
        axes = figure.subplots()
        extent = 0, mode.width, mode.height, 0
        axes.imshow(mask, "Reds", vmin=0, vmax=1.3, extent=extent, interpolation="none")
        axes.add_patch(Rectangle(area[:2], area.width, area.height, fill=False, ec=GREY, ls="--"))
        axes.text(*area.centre, "picture area", ha="center", color=GREY)
    return encode_svg_data_url(svg)
