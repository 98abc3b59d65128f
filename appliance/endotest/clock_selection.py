"""Selection of one frame clock for a video, from the sources that can supply one."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from appliance.common.errors import InputError
from appliance.endotest.annotations import Annotations, FrameTimestamps
from appliance.endotest.frame_clock import (
    MILLISECOND_TOLERANCE_MS,
    FrameClock,
    create_constant_clock,
    fit_clock,
    prepend_origin,
)
from appliance.endotest.study import LabelledVideo


def select_clock(
    video: LabelledVideo, system_markers: Sequence[Annotations], warnings: list[str]
) -> FrameClock:
    """Return the clock that all systems share for `video`.

    The timestamps in `system_markers` have priority, then a specified frame rate, then the video
    file. A disagreement between systems raises `InputError`; any other is added to `warnings`.
    """
    fallback_clock, fallback_source = _get_fallback_clock(video, system_markers)
    timed_sources = _collect_timestamps(system_markers)
    if not timed_sources:
        if not fallback_clock:
            raise InputError(
                f"the frame rate of {video.name} is unknown: specify --fps, or put the video in"
                f" the same directory as {video.truth.source}"
            )
        return fallback_clock
    timestamps, source = timed_sources[0]
    clock = fit_clock(timestamps, source)
    for other_timestamps, other_source in timed_sources[1:]:
        if not clock.matches_rate(other_timestamps):
            raise InputError(
                f"{source} and {other_source} give different times to the same frames: they are"
                " not from one video at one frame rate"
            )
    if fallback_clock:
        if fallback_clock.matches_timestamps(timestamps, MILLISECOND_TOLERANCE_MS):
            return fallback_clock
        if not fallback_clock.matches_rate(timestamps):
            warnings.append(
                f"{source}: its timestamps ({clock.fps:.4g} frames per second) are used, although"
                f" they differ from {fallback_source} ({fallback_clock.fps:.4g})."
            )
    if clock.timestamps and len(timestamps.frame) <= np.ptp(timestamps.frame):
        warnings.append(
            f"{source}: the frame rate varies, so frames with no timestamp are interpolated."
        )
    return clock


def _collect_timestamps(
    system_markers: Sequence[Annotations],
) -> list[tuple[FrameTimestamps, Path]]:
    """Return the timestamp series that define a frame rate, with their sources, longest first."""
    timed_sources = []
    for markers in system_markers:
        if markers.timestamps:
            timestamps = prepend_origin(markers.timestamps)
            if len(timestamps.frame) > 1:
                timed_sources.append((timestamps, markers.source))
    return sorted(timed_sources, key=lambda timed_source: -len(timed_source[0].frame))


def _get_fallback_clock(
    video: LabelledVideo, system_markers: Sequence[Annotations]
) -> tuple[FrameClock | None, str]:
    """Return the clock of the specified rate or of the video file, and its name for messages."""
    if fps := video.properties.fps or video.truth.fps:
        return create_constant_clock(fps, video.truth.source), "the specified frame rate"
    # A replay's journal already has every timestamp of the video file.
    has_replay_journal = any(
        markers.read_records and markers.kind == "debounced offline" for markers in system_markers
    )
    probe = video.probe
    if probe and not has_replay_journal and len(probe.timestamps.frame) > 1:
        return fit_clock(probe.timestamps, probe.path), str(probe.path)
    return None, ""
