"""Alignment of a video's labels and markers to the same frames, clock and resolution."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from appliance.common.arrays import IntArray, group_indices, sort_unique
from appliance.common.errors import InputError
from appliance.common.input_limits import MAX_LESIONS
from appliance.common.names import get_name_key
from appliance.endotest.annotations import Annotations
from appliance.endotest.clock_selection import select_clock
from appliance.endotest.formats.intervals import expand_intervals
from appliance.endotest.frame_clock import FrameClock
from appliance.endotest.study import LabelledVideo
from appliance.endotest.timeline import FrameTimeline

MatchRule = Literal["overlap", "any-box"]
# Relative to the image size. Detectors and annotators draw slightly past the image's edge.
MAX_BOX_EXTENT = 1.05
DEFAULT_LESION_NAME = "1"


@dataclass(frozen=True, eq=False)
class VideoReference:
    """A video's ground truth, prepared for scoring.

    Attributes:
        video: The video, with its labels as they were read.
        rule: The rule that decides whether a marker is on a lesion.
        truth: The labels, sorted by frame and with intervals expanded.
        clock: The frame times, which all systems share.
        labelled: The frames that have a label, with or without a lesion.
        size_wh: The resolution, if it is known and `rule` needs it.
    """

    video: LabelledVideo
    rule: MatchRule
    truth: Annotations
    clock: FrameClock
    labelled: FrameTimeline
    size_wh: tuple[int, int] | None

    @cached_property
    def lesions(self) -> dict[str, IntArray]:
        """The row indices in `truth` of each lesion, by the first variant of its name."""
        rows_by_variant = group_indices(self.truth.name)
        if len(rows_by_variant) > MAX_LESIONS:
            raise InputError(f"{self.truth.source} is over the limit of {MAX_LESIONS:,} lesions")
        names_by_key: dict[str, str] = {}
        lesions: dict[str, IntArray] = {}
        for variant, rows in rows_by_variant.items():
            variant = variant or DEFAULT_LESION_NAME
            name = names_by_key.setdefault(get_name_key(variant), variant)
            lesions[name] = np.concatenate([lesions[name], rows]) if name in lesions else rows
        return lesions


def build_reference(
    video: LabelledVideo,
    system_markers: Sequence[Annotations],
    rule: MatchRule | None,
    warnings: list[str],
) -> VideoReference:
    """Return the reference for `video`.

    Args:
        video: The labelled video.
        system_markers: The markers of each system for `video`; at least one. They can supply the
            frame times, length and resolution that the labels lack.
        rule: The requested rule, or None for the video's default.
        warnings: Receives the assumptions made about the input.
    """
    truth = video.truth
    clock = select_clock(video, system_markers, warnings)
    labelled_frames = truth.covered_frames
    if labelled_frames is None:
        labelled_frames = np.arange(_get_frame_count(video, system_markers))
        if truth.intervals:
            truth = expand_intervals(truth, clock(labelled_frames), clock.period_ms)
        if len(truth.frame) and truth.frame.max() >= len(labelled_frames):
            raise InputError(
                f"{truth.source} labels frame {truth.frame.max()}, but {video.name} has only"
                f" {len(labelled_frames)} frames"
            )
    elif video.properties.frame_count not in (None, len(labelled_frames)):
        warnings.append(
            f"{truth.source} labels {len(labelled_frames)} frames, not the specified"
            f" {video.properties.frame_count}, and only those are scored. A frame with no lesion"
            " needs a row too."
        )
    if not len(labelled_frames):
        raise InputError(f"{truth.source} has no labelled frames for {video.name}")
    truth = truth.select_rows(np.argsort(truth.frame, kind="stable"))
    rule = _select_rule(video, truth, rule, warnings)
    size_wh = None
    if rule == "overlap":
        size_wh = _select_resolution(video, system_markers)
        all_normalized = all(boxes.is_normalized for boxes in (truth, *system_markers))
        if len(truth.frame) and not all_normalized:
            truth = convert_to_pixels(truth, size_wh)
    if (truth.name == "").any():
        warnings.append(
            f"{truth.source}: boxes with no lesion id count as one lesion in each video."
        )
    _warn_of_ambiguous_base(truth, system_markers[0], warnings)
    for markers in system_markers:
        _warn_of_ambiguous_base(markers, truth, warnings)
        if markers.read_records and markers.kind == "seen on screen":
            warnings.append(
                f"{markers.source}: frame 0 of {truth.source} is assumed to be the live procedure's"
                " first frame. If the labelled video starts at another time, the scores are"
                " invalid; score a replay of that video instead."
            )
    return VideoReference(video, rule, truth, clock, FrameTimeline(labelled_frames, clock), size_wh)


def _warn_of_ambiguous_base(boxes: Annotations, other: Annotations, warnings: list[str]) -> None:
    """Warn if `boxes` may count frames from 1 while `other` is known to count from 0."""
    frames = boxes.frame if boxes.covered_frames is None else boxes.covered_frames
    if boxes.has_ambiguous_base and not other.has_ambiguous_base and 0 not in frames:
        warnings.append(
            f"{boxes.source}: frames are assumed to count from 0. If they count from 1, as"
            " FFmpeg's images and Ultralytics' video results do, specify --count-from 1."
        )


def _get_frame_count(video: LabelledVideo, system_markers: Sequence[Annotations]) -> int:
    if video.properties.frame_count:
        return video.properties.frame_count
    if video.probe:
        return len(video.probe.timestamps.frame)
    last_journal_frames = [
        markers.timestamps.frame[-1]
        for markers in system_markers
        if markers.read_records and markers.timestamps
    ]
    if last_journal_frames:
        return int(max(last_journal_frames)) + 1
    lesion_frames = sort_unique(video.truth.frame)
    if len(lesion_frames) and len(lesion_frames) > lesion_frames[-1]:  # a lesion on every frame
        return len(lesion_frames)
    raise InputError(
        f"{video.truth.source} lists only lesions, so the length of {video.name} is unknown:"
        " specify --frames, or put the video in the same directory"
    )


def _select_rule(
    video: LabelledVideo, truth: Annotations, requested_rule: MatchRule | None, warnings: list[str]
) -> MatchRule:
    has_box = truth.has_box
    is_presence_only = len(has_box) > 0 and not has_box.any()
    if requested_rule == "overlap" and is_presence_only:
        raise InputError(f"{truth.source} has no boxes to overlap; use --rule any-box")
    if requested_rule:
        rule = requested_rule
    elif is_presence_only or video.set_name == "procedures":
        rule = "any-box"
    else:
        rule = "overlap"
    if rule == "overlap" and not has_box.all():
        warnings.append(
            f"{truth.source}: {(~has_box).sum()} labels have no box, so any marker counts for them."
        )
    return rule


def _select_resolution(
    video: LabelledVideo, system_markers: Sequence[Annotations]
) -> tuple[int, int] | None:
    """Return the resolution on which all sources agree, or None if no source has one."""
    sizes = []
    if video.properties.size_wh:
        sizes.append((video.properties.size_wh, "the specified resolution"))
    elif video.probe and not video.truth.size_wh:
        sizes.append((video.probe.size_wh, str(video.probe.path)))
    for boxes in (video.truth, *system_markers):
        if boxes.size_wh:
            sizes.append((boxes.size_wh, str(boxes.source)))
    if not sizes:
        return None
    expected_wh, expected_source = sizes[0]
    for size_wh, source in sizes[1:]:
        if size_wh != expected_wh:
            raise InputError(
                f"the resolutions differ: {source} is {_format_size(size_wh)}, but"
                f" {expected_source} is {_format_size(expected_wh)}"
            )
    return expected_wh


def _format_size(size_wh: tuple[int, int]) -> str:
    return f"{size_wh[0]}×{size_wh[1]}"


def convert_to_pixels(boxes: Annotations, size_wh: tuple[int, int] | None) -> Annotations:
    """Return `boxes` in pixels. Raise `InputError` if they do not fit the resolution `size_wh`."""
    if boxes.is_normalized:
        if not size_wh:
            raise InputError(
                f"{boxes.source} needs the video's resolution: specify --resolution WxH"
            )
        return replace(boxes, xyxy=boxes.xyxy * (*size_wh, *size_wh), is_normalized=False)
    if not boxes.has_box.any():
        return boxes
    right, bottom = np.nanmax(boxes.xyxy[:, 2:], axis=0)
    if size_wh and (right > MAX_BOX_EXTENT * size_wh[0] or bottom > MAX_BOX_EXTENT * size_wh[1]):
        raise InputError(
            f"{boxes.source} is at another resolution: its boxes reach {right:g}×{bottom:g},"
            f" but the video is {_format_size(size_wh)}"
        )
    if max(right, bottom) <= MAX_BOX_EXTENT and (boxes.xyxy % 1 > 0).any():
        raise InputError(f"{boxes.source} has coordinates from 0 to 1; they must be in pixels")
    return boxes


def align_markers(
    markers: Annotations, reference: VideoReference, labelled_only: bool, warnings: list[str]
) -> Annotations:
    """Return the `markers` on the labelled frames of `reference`, in its coordinates.

    A marker outside the labelled range raises `InputError` unless `labelled_only` is set.
    Excluded markers are counted in `warnings`.
    """
    labelled_frames, truth = reference.labelled.frames, reference.truth
    is_outside = (markers.frame < labelled_frames[0]) | (markers.frame > labelled_frames[-1])
    if is_outside.any() and not labelled_only:
        raise InputError(
            f"{markers.source} has a marker on frame {markers.frame[is_outside][0]}, beyond the"
            f" labelled frames {labelled_frames[0]} to {labelled_frames[-1]} of {truth.source}; if"
            " it is the same video, specify --labelled-only"
        )
    is_labelled = np.isin(markers.frame, labelled_frames)
    if not is_labelled.all():
        warnings.append(
            f"{markers.source}: {(~is_labelled).sum()} markers are excluded, on frames that"
            f" {truth.source} does not label. A frame with no lesion needs a row too."
        )
        markers = markers.select_rows(is_labelled)
    if reference.rule == "overlap" and len(truth.frame) and not truth.is_normalized:
        if not markers.has_box.all():
            raise InputError(f"{markers.source} has markers with no box; use --rule any-box")
        return convert_to_pixels(markers, reference.size_wh)
    return markers
