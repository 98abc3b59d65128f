"""Scoring of several systems on a whole study: the implementation of `endowatch score`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations
from pathlib import Path

from appliance.common.errors import InputError
from appliance.endotest.annotations import MarkerKind
from appliance.endotest.formats import ReadOptions
from appliance.endotest.lesion_groups import LesionGroups, group_lesions
from appliance.endotest.metrics import (
    compare_lesions,
    compute_lesion_metrics,
    compute_pooled_metrics,
    compute_study_metrics,
)
from appliance.endotest.options import StudyOptions
from appliance.endotest.reference import align_markers, build_reference
from appliance.endotest.results import (
    LesionResult,
    ScoreResults,
    SystemComparison,
    SystemResult,
    VideoResult,
)
from appliance.endotest.scoring import LesionScore, VideoScore, score_video
from appliance.endotest.study import SET_NAMES, Study
from appliance.endotest.systems import DetectionSystem, read_system

LOW_SCORE = 0.1  # results that were saved for average precision go down to 0.001


@dataclass(frozen=True, kw_only=True)
class ScoreOptions(StudyOptions):
    """The options of `score_markers`.

    Attributes:
        lesion_table: A table to group the lesions by, instead of the study's own.
        include_raw: Whether to add each journal's raw detections as a further system.
        min_score: The minimum score of a raw detection.
        kinds: The kind of each system whose inferred kind is wrong, by name.
    """

    lesion_table: Path | None = None
    include_raw: bool = False
    min_score: float | None = None
    kinds: Mapping[str, MarkerKind] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class SystemScore:
    """The scores of `system` on `videos`. Videos and lesions have one order for all systems."""

    system: DetectionSystem
    videos: list[VideoScore]

    def get_videos(self, set_name: str | None = None) -> list[VideoScore]:
        """Return the scores of the videos in `set_name`, or of all videos."""
        if set_name is None:
            return self.videos
        return [video for video in self.videos if video.reference.video.set_name == set_name]

    def get_lesions(self, set_name: str | None = None) -> list[LesionScore]:
        """Return the scores of the lesions in `set_name`, or of all lesions."""
        return [lesion for video in self.get_videos(set_name) for lesion in video.lesions]


@dataclass(frozen=True, eq=False)
class StudyEvaluation:
    """The `results` of a study, and the per-frame `scores` of each system for the report."""

    results: ScoreResults
    scores: list[SystemScore]


def score_markers(
    system_paths: Mapping[str, Path], truth_path: Path, options: ScoreOptions
) -> StudyEvaluation:
    """Score each of `system_paths` (at least one, by name) against `truth_path` with `options`.

    Input that is invalid or inconsistent raises `InputError`.
    """
    warnings: list[str] = []
    study = options.load_study(truth_path, warnings)
    systems = _read_systems(system_paths, study, options, warnings)
    systems = _override_kinds(systems, options.kinds)
    systems = _apply_min_score(systems, options.min_score, warnings)
    scores = _score_systems(systems, study, options, warnings)
    lesion_table = options.lesion_table or study.lesion_table
    groups = group_lesions(lesion_table, scores[0].get_lesions(), warnings) if lesion_table else {}
    set_names = [name for name in SET_NAMES if scores[0].get_videos(name)]
    results = ScoreResults(
        systems=[_build_system_result(score, set_names, groups) for score in scores],
        comparisons=[
            _compare_systems(a_score, b_score, set_names, groups)
            for a_score, b_score in combinations(scores, 2)
        ],
        fdt_caveat=_format_kind_caveat(systems),
        notes=list(dict.fromkeys(warnings)),
    )
    return StudyEvaluation(results, scores)


def _read_systems(
    system_paths: Mapping[str, Path], study: Study, options: ScoreOptions, warnings: list[str]
) -> list[DetectionSystem]:
    read_options = ReadOptions(
        count_from=options.count_from,
        procedure=options.procedure,
        labels=options.labels,
        min_score=options.min_score,
    )
    raw_options = replace(read_options, raw=True)
    systems = []
    for name, path in system_paths.items():
        system = read_system(name, path, study, read_options, options.labelled_only, warnings)
        systems.append(system)
        is_journal = all(markers.read_records for markers in system.markers.values())
        if options.include_raw and is_journal:
            raw_name = f"{name} (raw)"
            systems.append(
                read_system(raw_name, path, study, raw_options, options.labelled_only, warnings)
            )
    if options.include_raw and len(systems) == len(system_paths):
        raise InputError("--raw needs a journal or a bundle: no other format has raw detections")
    return systems


def _override_kinds(
    systems: list[DetectionSystem], kinds: Mapping[str, MarkerKind]
) -> list[DetectionSystem]:
    names = [system.name for system in systems]
    for name in kinds:
        if name not in names:
            raise InputError(f"--kind: no system is named {name!r}; they are {', '.join(names)}")
    return [replace(system, kind=kinds.get(system.name, system.kind)) for system in systems]


def _apply_min_score(
    systems: list[DetectionSystem], min_score: float | None, warnings: list[str]
) -> list[DetectionSystem]:
    raw_systems = [system for system in systems if system.kind == "raw"]
    if min_score is None:
        for system in raw_systems:
            if any((markers.score < LOW_SCORE).any() for markers in system.markers.values()):
                warnings.append(
                    f"{system.name} has detections with a score below {LOW_SCORE:g}, and each"
                    " counts as a marker. See --min-score."
                )
        return systems
    if not raw_systems:
        raise InputError("--min-score applies only to raw detections; see --raw and --kind")
    return [
        system.filter_by_score(min_score) if system.kind == "raw" else system for system in systems
    ]


def _score_systems(
    systems: Sequence[DetectionSystem], study: Study, options: StudyOptions, warnings: list[str]
) -> list[SystemScore]:
    scores = [SystemScore(system, []) for system in systems]
    for video in study.videos:
        system_markers = [system.markers[video.name] for system in systems]
        reference = build_reference(video, system_markers, options.rule, warnings)
        for score, markers in zip(scores, system_markers, strict=True):
            aligned_markers = align_markers(markers, reference, options.labelled_only, warnings)
            score.videos.append(score_video(reference, aligned_markers, warnings))
    return scores


def _select_lesions(lesions: Sequence[LesionScore], indices: list[int]) -> list[LesionScore]:
    return [lesions[index] for index in indices]


def _build_system_result(
    score: SystemScore, set_names: Sequence[str], groups: LesionGroups
) -> SystemResult:
    lesions = score.get_lesions()
    return SystemResult(
        name=score.system.name,
        kind=score.system.kind,
        **vars(compute_study_metrics(score.videos)),
        sets={name: compute_study_metrics(score.get_videos(name)) for name in set_names},
        by={
            column: {
                value: compute_lesion_metrics(_select_lesions(lesions, indices))
                for value, indices in column_groups.items()
            }
            for column, column_groups in groups.items()
        },
        per_video=list(map(_build_video_result, score.videos)),
        per_lesion=list(map(_build_lesion_result, lesions)),
    )


def _build_video_result(video: VideoScore) -> VideoResult:
    return VideoResult(
        video=video.reference.video.name,
        set=video.reference.video.set_name,
        fps=round(video.reference.clock.fps, 3),
        **vars(compute_pooled_metrics([video])),
    )


def _build_lesion_result(lesion: LesionScore) -> LesionResult:
    return LesionResult(
        video=lesion.video,
        lesion=lesion.name,
        first_frame=lesion.first_frame,
        found=lesion.fdt_ms is not None,
        fdt_ms=lesion.fdt_ms,
        frames=lesion.frame_count,
        marked_frames=lesion.marked_frame_count,
        appearances=len(lesion.appearances_ms),
        blinks=lesion.blink_count,
    )


def _compare_systems(
    a_score: SystemScore, b_score: SystemScore, set_names: Sequence[str], groups: LesionGroups
) -> SystemComparison:
    a_lesions, b_lesions = a_score.get_lesions(), b_score.get_lesions()
    return SystemComparison(
        a=a_score.system.name,
        b=b_score.system.name,
        alike=a_score.system.kind == b_score.system.kind,
        **vars(compare_lesions(a_lesions, b_lesions)),
        sets={
            name: compare_lesions(a_score.get_lesions(name), b_score.get_lesions(name))
            for name in set_names
        },
        by={
            column: {
                value: compare_lesions(
                    _select_lesions(a_lesions, indices), _select_lesions(b_lesions, indices)
                )
                for value, indices in column_groups.items()
            }
            for column, column_groups in groups.items()
        },
    )


def _format_kind_caveat(systems: Sequence[DetectionSystem]) -> str | None:
    kinds = dict.fromkeys(system.kind for system in systems)
    if len(kinds) < 2:
        return None
    return (
        f"These systems are not measured alike ({', '.join(kinds)}). Raw detections exclude the"
        " debouncer's delay, and offline markers exclude the delay of processing and display,"
        " so their FDT is shorter than it would be on screen."
    )
