"""The phantom stimulus: bare wall, interrupted alternately by clear and doubtful lesions."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import cycle
from pathlib import Path
from statistics import median
from typing import NamedTuple, cast

import cv2

from appliance.common.boxes import Box
from appliance.detection.cascade import Cascade
from appliance.latency.frame_cache import check_free_space, write_frame_cache
from appliance.latency.results import LesionKind, StimulusInfo
from appliance.latency.stimulus import (
    LEAD_IN_S,
    PHANTOM_LESION_NAME,
    LesionAppearance,
    Stimulus,
    create_ping_pong_sequence,
)
from appliance.latency.video_mode import RigVideoMode
from appliance.records.frame_events import MIN_RECORDED_SCORE
from appliance.settings.schema import DetectionSettings
from appliance.video.frame import Frame, Pixels
from appliance.video.phantom import Phantom
from appliance.video.phantom.camera import SCENE_COUNT, SCENE_DURATION_S

PHANTOM_NAME = "the phantom"
PHANTOM_SEED = 2
# The times within a phantom scene at which the two kinds of clip start.
WALL_CLIP_START_S = 5.6
LESION_CLIP_START_S = 2.0
CLIP_FRAME_COUNT = 10
WALL_CACHE_INDICES = range(CLIP_FRAME_COUNT)
INITIAL_WALL_S = 0.2
LESION_DURATION_S = 0.6
# Each lesion, and the seconds of bare wall after it. The last gap lets the next cycle have a tone.
LESION_CYCLE: tuple[tuple[LesionKind, float], ...] = (
    ("clear", 0.8),
    ("doubtful", 0.8),
    ("clear", 0.8),
    ("doubtful", LEAD_IN_S),
)
SCORED_FRAME_COUNT = 5
BISECTION_STEPS = 7


class PhantomClip(NamedTuple):
    """Consecutive YUYV `planes`, and the lesion's box in each if there is a lesion."""

    planes: list[Pixels]
    boxes: list[Box]


def create_phantom(mode: RigVideoMode) -> Phantom:
    """Return the rig's phantom, rendered in `mode`."""
    return Phantom(PHANTOM_SEED, mode.size_wh, mode.fps, "YUYV")


def render_clip(phantom: Phantom, start_s: float) -> PhantomClip:
    """Return `CLIP_FRAME_COUNT` frames of `phantom`, starting at `start_s`."""
    first_number = round(start_s * phantom.fps)
    numbers = range(first_number, first_number + CLIP_FRAME_COUNT)
    boxes = [box for number in numbers for box in phantom.get_lesion_boxes(number).values()]
    return PhantomClip([phantom.render_frame(number).planes[0] for number in numbers], boxes)


def _blend_clips(lesion_clip: PhantomClip, wall_clip: PhantomClip, opacity: float) -> PhantomClip:
    planes = [
        cast(Pixels, cv2.addWeighted(lesion_plane, opacity, wall_plane, 1 - opacity, 0))
        for lesion_plane, wall_plane in zip(lesion_clip.planes, wall_clip.planes, strict=True)
    ]
    return PhantomClip(planes, lesion_clip.boxes)


class _LesionScorer:
    """Whether a lesion is clear or doubtful depends on the model, so the rig uses Endowatch's."""

    def __init__(self, settings: DetectionSettings, area: Box) -> None:
        self._cascade = Cascade(settings.model, settings.runtime)
        self._area = area
        config = settings.build_debouncer_config(self._cascade.detector.card.thresholds)
        self._doubtful_score = (config.mark_score + config.confident_score) / 2

    def compute_score(self, clip: PhantomClip) -> float:
        """Return the median, over some frames of `clip`, of the best score on the lesion."""
        best_scores, frames = [], list(zip(clip.planes, clip.boxes, strict=True))
        for plane, box in frames[:: max(1, len(frames) // SCORED_FRAME_COUNT)]:
            frame = Frame("YUYV", (plane,))
            detections = self._cascade.detect(frame, self._area, MIN_RECORDED_SCORE)
            scores = [item.score for item in detections if item.box.overlaps_same_lesion(box)]
            best_scores.append(max(scores, default=0))
        return median(best_scores)

    def create_doubtful_clip(self, lesion_clip: PhantomClip, wall_clip: PhantomClip) -> PhantomClip:
        """Return `lesion_clip`, faded into `wall_clip` to a score between marking and confident."""
        low, high = 0.0, 1.0
        error_by_opacity: dict[float, float] = {}
        for _ in range(BISECTION_STEPS):
            opacity = (low + high) / 2
            score = self.compute_score(_blend_clips(lesion_clip, wall_clip, opacity))
            error_by_opacity[opacity] = abs(score - self._doubtful_score)
            if score < self._doubtful_score:
                low = opacity
            else:
                high = opacity
        best_opacity = min(error_by_opacity, key=error_by_opacity.__getitem__)
        return _blend_clips(lesion_clip, wall_clip, best_opacity)


def _create_wall_sequence(mode: RigVideoMode, duration_s: float) -> list[int]:
    return create_ping_pong_sequence(WALL_CACHE_INDICES, mode.count_frames(duration_s))


def _build_test_sequence(
    mode: RigVideoMode, duration_s: float, clip_indices: Mapping[LesionKind, Sequence[range]]
) -> tuple[list[int], list[LesionAppearance]]:
    """Return `duration_s` of cache indices, and their lesions. `clip_indices` are used in turn."""
    frame_count = mode.count_frames(duration_s)
    lesion_frame_count = mode.count_frames(LESION_DURATION_S)
    clip_iterators = {kind: cycle(clips) for kind, clips in clip_indices.items()}
    sequence = _create_wall_sequence(mode, INITIAL_WALL_S)
    appearances = []
    for kind, gap_s in cycle(LESION_CYCLE):
        frame_indices = range(len(sequence), len(sequence) + lesion_frame_count)
        if frame_indices.stop > frame_count:
            break
        appearances.append(LesionAppearance(kind, frame_indices))
        sequence += create_ping_pong_sequence(next(clip_iterators[kind]), lesion_frame_count)
        sequence += _create_wall_sequence(mode, gap_s)
    sequence += _create_wall_sequence(mode, LESION_DURATION_S)
    return sequence[:frame_count], appearances


def create_wall_stimulus(work_directory: Path, mode: RigVideoMode, duration_s: float) -> Stimulus:
    """Return `duration_s` of bare wall in `mode`, cached in `work_directory`, for a loop-back."""
    phantom = create_phantom(mode)
    wall_clip = render_clip(phantom, WALL_CLIP_START_S)
    return Stimulus(
        mode=mode,
        frame_cache=write_frame_cache(work_directory, mode, wall_clip.planes),
        area=phantom.area,
        lesion_boxes={},
        warm_up=create_ping_pong_sequence(WALL_CACHE_INDICES),
        lead_in=_create_wall_sequence(mode, duration_s / 5),
        test_sequence=_create_wall_sequence(mode, duration_s),
        appearances=(),
        info=StimulusInfo(name=PHANTOM_NAME),
    )


def create_phantom_stimulus(
    work_directory: Path, mode: RigVideoMode, duration_s: float, settings: DetectionSettings
) -> Stimulus:
    """Return `duration_s` of phantom lesions in `mode`, cached in `work_directory`.

    The model and thresholds in `settings` determine how far the doubtful lesions are faded.
    """
    check_free_space(work_directory, mode, (1 + 2 * SCENE_COUNT) * CLIP_FRAME_COUNT)
    phantom = create_phantom(mode)
    wall_clip = render_clip(phantom, WALL_CLIP_START_S)
    scorer = _LesionScorer(settings, phantom.area)
    lesion_boxes: dict[int, dict[str, Box]] = {}
    clip_indices: dict[LesionKind, list[range]] = {"clear": [], "doubtful": []}
    scores: dict[LesionKind, list[float]] = {"clear": [], "doubtful": []}

    def render_planes() -> Iterator[Pixels]:
        """Yield all planes, one scene in memory at a time, and fill the three dictionaries."""
        yield from wall_clip.planes
        for scene_index in range(SCENE_COUNT):
            clear_clip = render_clip(phantom, scene_index * SCENE_DURATION_S + LESION_CLIP_START_S)
            clips: dict[LesionKind, PhantomClip] = {
                "clear": clear_clip,
                "doubtful": scorer.create_doubtful_clip(clear_clip, wall_clip),
            }
            for kind, clip in clips.items():
                first_index = WALL_CACHE_INDICES.stop + len(lesion_boxes)
                cache_indices = range(first_index, first_index + CLIP_FRAME_COUNT)
                for cache_index, box in zip(cache_indices, clip.boxes, strict=True):
                    lesion_boxes[cache_index] = {PHANTOM_LESION_NAME: box}
                clip_indices[kind].append(cache_indices)
                scores[kind].append(round(scorer.compute_score(clip), 3))
                yield from clip.planes

    frame_cache = write_frame_cache(work_directory, mode, render_planes())
    test_sequence, appearances = _build_test_sequence(mode, duration_s, clip_indices)
    return Stimulus(
        mode=mode,
        frame_cache=frame_cache,
        area=phantom.area,
        lesion_boxes=lesion_boxes,
        warm_up=create_ping_pong_sequence(clip_indices["clear"][0]),
        lead_in=_create_wall_sequence(mode, LEAD_IN_S),
        test_sequence=test_sequence,
        appearances=appearances,
        info=StimulusInfo(name=PHANTOM_NAME, scores=scores),
    )
