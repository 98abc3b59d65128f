"""Frame-level and lesion-level scoring of one system on one video, by the ENDOTEST rules."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from appliance.common.arrays import BoolArray, FloatArray, IntArray, sort_unique
from appliance.common.errors import InputError
from appliance.common.input_limits import MAX_BOX_PAIRS
from appliance.endotest.annotations import Annotations
from appliance.endotest.reference import VideoReference
from appliance.endotest.timeline import FrameRuns, FrameTimeline

# This many stray markers suggest that the markers are from another video or resolution.
STRAY_WARNING_FRACTION = 0.8
STRAY_WARNING_COUNT = 20


class ConfusionCounts(NamedTuple):
    """The numbers of true positive, false positive, true negative and false negative frames."""

    tp: int
    fp: int
    tn: int
    fn: int


@dataclass(frozen=True, eq=False)
class LesionScore:
    """One system's outcome for the lesion `name` in `video`.

    Attributes:
        first_frame: The lesion's first labelled frame.
        fdt_ms: The first detection time, or None if the lesion was missed.
        frame_count: The number of the lesion's frames that the system analysed.
        marked_frame_count: The number of those on which the lesion is marked.
        blink_count: How often the marker returned while the lesion stayed visible.
        appearances_ms: The duration of each interval in which the lesion is visible.
        appearances_marked: Whether each of those intervals has a marker.
    """

    video: str
    name: str
    first_frame: int
    fdt_ms: float | None
    frame_count: int
    marked_frame_count: int
    blink_count: int
    appearances_ms: FloatArray
    appearances_marked: BoolArray


@dataclass(frozen=True, eq=False)
class VideoScore:
    """One system's outcome for the video of `reference`.

    Attributes:
        counts: The outcomes of the scored frames, which are both labelled and analysed.
        stray_marker_count: The number of markers on lesion frames that overlap no lesion.
        unanalysed_count: The number of labelled frames that the system did not analyse.
        minutes: The duration of the scored frames.
        scored_runs: The runs of scored frames.
        true_runs: The runs of true positive frames.
        false_runs: The runs of false positive frames. Each is one false alert.
        lingering_count: The number of false alerts that directly follow a true positive run.
        lesions: The outcome for each lesion.
    """

    reference: VideoReference
    counts: ConfusionCounts
    stray_marker_count: int
    unanalysed_count: int
    minutes: float
    scored_runs: FrameRuns
    true_runs: FrameRuns
    false_runs: FrameRuns
    lingering_count: int
    lesions: list[LesionScore]


def score_video(reference: VideoReference, markers: Annotations, warnings: list[str]) -> VideoScore:
    """Return the score of `markers`, which `align_markers` has aligned with `reference`.

    Signs that the two do not belong together are added to `warnings`.
    """
    truth = reference.truth
    scored = _get_scored_timeline(reference, markers, warnings)
    is_hit, stray_count = _match_markers(reference, markers)
    if stray_count >= STRAY_WARNING_COUNT:
        lesion_frame_marker_count = np.isin(markers.frame, truth.frame).sum()
        if stray_count > STRAY_WARNING_FRACTION * lesion_frame_marker_count:
            warnings.append(
                f"{markers.source}: most markers on lesion frames overlap no lesion. Check that"
                " they are from the same video, at the same resolution."
            )
    is_scored = np.isin(truth.frame, scored.frames)
    lesions = [
        _score_lesion(name, rows, reference, scored, is_scored, is_hit)
        for name, rows in reference.lesions.items()
    ]
    if unanalysed_names := [lesion.name for lesion in lesions if not lesion.frame_count]:
        warnings.append(
            f"{markers.source} contains no frame of {len(unanalysed_names)} of {len(lesions)}"
            f" lesions, such as {unanalysed_names[0]}. They count as missed."
        )

    positive_frames = sort_unique(truth.frame[is_scored])
    tp_frames = sort_unique(truth.frame[is_hit])
    marked_frames = sort_unique(markers.frame)
    fp_frames = marked_frames[~np.isin(marked_frames, positive_frames)]
    true_runs, false_runs = scored.find_runs(tp_frames), scored.find_runs(fp_frames)
    counts = ConfusionCounts(
        tp=len(tp_frames),
        fp=len(fp_frames),
        tn=len(scored.frames) - len(positive_frames) - len(fp_frames),
        fn=len(positive_frames) - len(tp_frames),
    )
    return VideoScore(
        reference,
        counts,
        stray_marker_count=stray_count,
        unanalysed_count=len(reference.labelled.frames) - len(scored.frames),
        minutes=float((scored.end_ms - scored.start_ms).sum()) / 60_000,
        scored_runs=scored.find_runs(scored.frames),
        true_runs=true_runs,
        false_runs=false_runs,
        lingering_count=int(np.isin(false_runs.start_ms, true_runs.end_ms).sum()),
        lesions=lesions,
    )


def _get_scored_timeline(
    reference: VideoReference, markers: Annotations, warnings: list[str]
) -> FrameTimeline:
    """Return the labelled frames that the system analysed."""
    labelled = reference.labelled
    if markers.covered_frames is None:
        return labelled
    frames = labelled.frames[np.isin(labelled.frames, markers.covered_frames)]
    if not len(frames):
        raise InputError(
            f"{markers.source} contains none of the frames of {reference.truth.source}"
        )
    unanalysed_count = len(labelled.frames) - len(frames)
    if not unanalysed_count:
        return labelled
    warnings.append(
        f"{markers.source}: {unanalysed_count} of {len(labelled.frames)} labelled frames were not"
        " analysed, and have no outcome."
    )
    return FrameTimeline(frames, reference.clock)


def _match_markers(reference: VideoReference, markers: Annotations) -> tuple[BoolArray, int]:
    """Return whether each ground-truth row is marked, and the number of stray markers."""
    truth = reference.truth
    if reference.rule == "any-box":
        return np.isin(truth.frame, markers.frame), 0
    # Enumerate every pair of a marker and a ground-truth row on the same frame.
    first_rows = np.searchsorted(truth.frame, markers.frame)
    pair_counts = np.searchsorted(truth.frame, markers.frame, "right") - first_rows
    if pair_counts.sum() > MAX_BOX_PAIRS:
        raise InputError(f"{markers.source} is over the limit of {MAX_BOX_PAIRS:,} pairs of boxes")
    first_pairs = np.cumsum(pair_counts) - pair_counts
    marker_indices = np.repeat(np.arange(len(pair_counts)), pair_counts)
    truth_indices = np.arange(len(marker_indices)) + np.repeat(
        first_rows - first_pairs, pair_counts
    )

    truth_xyxy, marker_xyxy = truth.xyxy[truth_indices], markers.xyxy[marker_indices]
    intersection_wh = np.minimum(truth_xyxy[:, 2:], marker_xyxy[:, 2:])
    intersection_wh -= np.maximum(truth_xyxy[:, :2], marker_xyxy[:, :2])
    is_match = (intersection_wh > 0).all(axis=1) | ~truth.has_box[truth_indices]
    is_hit = np.bincount(truth_indices[is_match], minlength=len(truth.frame)) > 0
    matched_marker_count = len(sort_unique(marker_indices[is_match]))
    return is_hit, int((pair_counts > 0).sum()) - matched_marker_count


def _score_lesion(
    name: str,
    rows: IntArray,
    reference: VideoReference,
    scored: FrameTimeline,
    is_scored: BoolArray,
    is_hit: BoolArray,
) -> LesionScore:
    """Score the lesion in `rows`. `is_scored` and `is_hit` cover all ground-truth rows."""
    truth_frames = reference.truth.frame
    lesion_frames = sort_unique(truth_frames[rows])
    marked_frames = sort_unique(truth_frames[rows[is_hit[rows]]])
    fdt_ms = None
    if len(marked_frames):
        visible_ms, marked_ms = reference.clock(np.array([lesion_frames[0], marked_frames[0]]))
        fdt_ms = round(float(marked_ms - visible_ms), 3)
    appearances = reference.labelled.find_runs(lesion_frames)
    marked_run_starts = scored.find_runs(marked_frames).first_frames
    appearance_by_run = np.searchsorted(appearances.first_frames, marked_run_starts, "right") - 1
    appearance_by_frame = np.searchsorted(appearances.first_frames, marked_frames, "right") - 1
    marked_counts = np.bincount(appearance_by_frame, minlength=len(appearances.first_frames))
    return LesionScore(
        video=reference.video.name,
        name=name,
        first_frame=int(lesion_frames[0]),
        fdt_ms=fdt_ms,
        frame_count=len(sort_unique(truth_frames[rows[is_scored[rows]]])),
        marked_frame_count=len(marked_frames),
        blink_count=len(appearance_by_run) - len(sort_unique(appearance_by_run)),
        appearances_ms=appearances.length_ms,
        appearances_marked=marked_counts > 0,
    )
