"""Assignment of procedures and frames to the training, validation and held-out partitions."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import chain, cycle
from operator import attrgetter

import numpy as np

from appliance.common.arrays import IntArray
from appliance.common.errors import InputError
from appliance.common.names import get_name_key
from tools.own_model.clips import LabelledClip

PARTITIONS = ("train", "choose", "held-out")
ASSIGNMENT_CYCLE = (*PARTITIONS, "train", "train")
FRAME_KINDS = ("with_polyp", "without_polyp")

ProcedureClips = list[LabelledClip]
FrameSelection = dict[LabelledClip, IntArray]


def _has_frames(procedure: ProcedureClips, kind: str) -> bool:
    return any(len(getattr(clip, kind)) for clip in procedure)


def split_procedures(
    clips: Sequence[LabelledClip], rng: np.random.Generator
) -> dict[str, list[ProcedureClips]]:
    """Assign the procedures of `clips` to the partitions in the ratio 3:1:1, shuffled by `rng`.

    Returns the procedures of each partition. Each has frames with and without a polyp.
    """
    by_name: dict[str, ProcedureClips] = defaultdict(list)
    for clip in sorted(clips, key=lambda clip: get_name_key(clip.name)):
        clips_of_procedure = by_name[get_name_key(clip.procedure)]
        # the first spelling is kept
        clips_of_procedure.append(
            replace(clip, procedure=clips_of_procedure[0].procedure) if clips_of_procedure else clip
        )
    procedures = [by_name[name] for name in rng.permutation(sorted(by_name)).tolist()]
    for kind, description in zip(
        FRAME_KINDS, ("a box on a polyp", "polyp-free frames"), strict=True
    ):
        matching_names = [item[0].procedure for item in procedures if _has_frames(item, kind)]
        if len(matching_names) < len(PARTITIONS):
            raise InputError(
                f"too few procedures have {description}:"
                f" {', '.join(sorted(matching_names)) or 'none'}. At least 3"
                " are required, one for each partition. Images are assigned to procedures by"
                " their directory, or by names such as PROCEDURE_12.jpg"
            )
    partitions: dict[str, list[ProcedureClips]] = {partition: [] for partition in PARTITIONS}
    positive = [item for item in procedures if _has_frames(item, "with_polyp")]
    positive.sort(key=lambda item: not _has_frames(item, "without_polyp"))
    for partition, procedure in zip(cycle(ASSIGNMENT_CYCLE), positive):
        partitions[partition].append(procedure)
    without_negatives = [
        partition
        for partition in PARTITIONS
        if not any(_has_frames(candidate, "without_polyp") for candidate in partitions[partition])
    ]
    negative = (
        candidate
        for candidate in procedures
        if _has_frames(candidate, "without_polyp") and not _has_frames(candidate, "with_polyp")
    )
    for partition, procedure in zip(
        chain(without_negatives, cycle(ASSIGNMENT_CYCLE[::-1])), negative, strict=False
    ):
        partitions[partition].append(procedure)
    return partitions


def _sample_round_robin(
    procedures: Sequence[ProcedureClips],
    get_frames: Callable[[LabelledClip], IntArray],
    max_count: int,
    rng: np.random.Generator,
) -> list[IntArray]:
    """Return each clip's frames, sampled from the procedures in turn so that none dominates."""
    ranks = [rng.permutation(sum(len(get_frames(clip)) for clip in item)) for item in procedures]
    order = np.concatenate(ranks)
    selected = np.zeros(len(order), bool)
    selected[np.argsort(order + rng.random(len(order)))[:max_count]] = True
    frames = [get_frames(clip) for item in procedures for clip in item]
    flags = np.split(selected, np.cumsum([len(item) for item in frames])[:-1])
    return [item[mask] for item, mask in zip(frames, flags, strict=True)]


def select_frames(
    procedures: Sequence[ProcedureClips], max_count: int, rng: np.random.Generator
) -> FrameSelection:
    """Return up to `max_count` frames of `procedures`, at most half of each class, by clip."""
    frames_by_kind = [
        _sample_round_robin(procedures, attrgetter(kind), max_count // 2, rng)
        for kind in FRAME_KINDS
    ]
    clips = (clip for item in procedures for clip in item)
    selection = {
        clip: np.union1d(*frames) for clip, *frames in zip(clips, *frames_by_kind, strict=True)
    }
    return {clip: frames for clip, frames in selection.items() if len(frames)}
