"""A grid search over debouncer settings: the implementation of `endowatch tune`."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from appliance.common.errors import InputError
from appliance.detection.model_card import ScoreThresholds
from appliance.endotest.annotations import Annotations
from appliance.endotest.debouncer_replay import replay_marked_frames, split_event_sequences
from appliance.endotest.formats import ReadOptions
from appliance.endotest.journal_markers import build_marker_rows, map_times_to_frames
from appliance.endotest.metrics import ALERT_DURATIONS_S, compute_pooled_metrics
from appliance.endotest.options import StudyOptions
from appliance.endotest.progress import ProgressTracker, ignore_progress
from appliance.endotest.reference import align_markers, build_reference
from appliance.endotest.scoring import VideoScore, score_video
from appliance.endotest.study import LabelledVideo
from appliance.endotest.systems import read_system
from appliance.endotest.tuning_results import (
    ALERT_RECOUNT_INTERVAL_S,
    TrialResult,
    TuningResults,
    find_frontier,
    format_alert_rate,
    select_trial,
)
from appliance.records.events import FrameBlock
from appliance.records.frame_events import DebouncerConfig, DisplayedFrame
from appliance.settings.parsing import override_settings
from appliance.settings.schema import Settings
from appliance.tracking.presets import PRESETS

MARK_SCORES = (0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
TIMING_FIELDS = ("confirm_confident_ms", "confirm_doubtful_ms", "hold_ms")
TIMINGS_MS = ((0, 0, 300), *PRESETS.values(), (250, 600, 300))
TUNED_FIELDS = ("mark_score", "confident_score", *TIMING_FIELDS)
# Every trial sets both scores explicitly, so these values are never used.
PLACEHOLDER_THRESHOLDS = ScoreThresholds(sensitive=0.5, balanced=0.5, quiet=0.5, confident=0.5)
# A rate cannot be measured on video in which it would give fewer false alerts than this.
MIN_EXPECTED_ALERTS = 3


@dataclass(frozen=True, kw_only=True)
class TuningOptions(StudyOptions):
    """The options of `tune_debouncer`.

    Attributes:
        budget: The maximum number of false alerts per minute. None selects no trial.
        min_alert_duration_s: Shorter false alerts are not counted. One of `ALERT_DURATIONS_S`.
        fixed_settings: Values that every trial uses, by setting key.
    """

    budget: float | None = None
    min_alert_duration_s: float = 0
    fixed_settings: Mapping[str, object] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.min_alert_duration_s not in ALERT_DURATIONS_S:
            raise InputError(
                f"--lasting must be 0, 0.5, 1 or 2 seconds, not {self.min_alert_duration_s:g}"
            )
        if self.budget is not None and math.isnan(self.budget):
            raise InputError("--budget must be a number, not nan")


def tune_debouncer(
    journal_path: Path,
    truth_path: Path,
    options: TuningOptions,
    track_progress: ProgressTracker = ignore_progress,
) -> TuningResults:
    """Score the detections in `journal_path` against `truth_path` for a grid of settings.

    `options` restrict the grid and give the budget. `track_progress` observes the trials.
    """
    warnings: list[str] = []
    study = options.load_study(truth_path, warnings)
    read_options = ReadOptions(procedure=options.procedure)
    system = read_system("", journal_path, study, read_options, options.labelled_only, warnings)
    journals = [system.markers[video.name] for video in study.videos]
    recorded_config, *other_configs = map(_read_recorded_config, journals)
    if any(config != recorded_config for config in other_configs):
        warnings.append(
            "The procedures had different settings. The recorded row shows those of the first."
        )
    grid = _build_grid(recorded_config, options.fixed_settings)

    configs = [recorded_config, *grid]
    scores_by_trial: list[list[VideoScore]] = [[] for _ in configs]
    indexed_scores = (
        indexed_score
        for video, journal in zip(study.videos, journals, strict=True)
        for indexed_score in enumerate(_run_trials(video, journal, grid, options, warnings))
    )
    total = len(configs) * len(journals)
    for trial_index, score in track_progress(indexed_scores, "Trying settings", total):
        scores_by_trial[trial_index].append(score)
    recorded, *trials = (
        _build_trial_result(config, scores, options.min_alert_duration_s)
        for config, scores in zip(configs, scores_by_trial, strict=True)
    )

    _warn_of_insufficient_labels(recorded, options.budget, warnings)
    frontier = find_frontier(trials)
    return TuningResults(
        budget=options.budget,
        lasting_s=options.min_alert_duration_s,
        recorded=recorded,
        chosen=None if options.budget is None else select_trial(frontier, options.budget),
        frontier=frontier,
        trials=trials,
        notes=list(dict.fromkeys(warnings)),
    )


def _read_recorded_config(journal: Annotations) -> DebouncerConfig:
    if not journal.read_records:
        raise InputError(
            f"{journal.source} is not a journal or a bundle, so it has no raw detections"
        )
    blocks = (record for record in journal.read_records() if isinstance(record, FrameBlock))
    return next(blocks).initial_state.config


def _get_tuned_settings(config: DebouncerConfig) -> dict[str, float]:
    return {f"detection.{name}": getattr(config, name) for name in TUNED_FIELDS}


def _build_grid(
    recorded_config: DebouncerConfig, fixed_settings: Mapping[str, object]
) -> list[DebouncerConfig]:
    """Return the distinct configurations to try, each with `fixed_settings`.

    Each passes through the settings schema, so that `--set` reproduces it exactly.
    """
    tuned_keys = list(_get_tuned_settings(recorded_config))
    for key, value in fixed_settings.items():
        if key not in tuned_keys:
            raise InputError(f"tune cannot hold {key} fixed; it varies {', '.join(tuned_keys)}")
        if value == "auto":
            raise InputError(f"tune needs a number for {key}, not 'auto'")
    recorded_timing = tuple(getattr(recorded_config, name) for name in TIMING_FIELDS)
    configs = []
    for confirm_confident_ms, confirm_doubtful_ms, hold_ms in (*TIMINGS_MS, recorded_timing):
        for mark_score in sorted({*MARK_SCORES, recorded_config.mark_score}):
            candidate = replace(
                recorded_config,
                mark_score=mark_score,
                confirm_confident_ms=confirm_confident_ms,
                confirm_doubtful_ms=confirm_doubtful_ms,
                hold_ms=hold_ms,
            )
            values = {**_get_tuned_settings(candidate), **fixed_settings}
            settings = override_settings(Settings(), values)
            configs.append(settings.detection.build_debouncer_config(PLACEHOLDER_THRESHOLDS))
    return list(dict.fromkeys(configs))


def _run_trials(
    video: LabelledVideo,
    journal: Annotations,
    grid: Sequence[DebouncerConfig],
    options: StudyOptions,
    warnings: list[str],
) -> Iterator[VideoScore]:
    """Yield the score of `video` with the recorded settings, then with each of `grid`."""
    assert journal.read_records
    assert journal.timestamps
    reference = build_reference(video, [journal], options.rule, warnings)
    sequences = split_event_sequences(journal.read_records())
    frames_by_time = map_times_to_frames(journal.timestamps)

    def score_frames(
        frames: list[DisplayedFrame], labelled_only: bool, trial_warnings: list[str]
    ) -> VideoScore:
        rows = build_marker_rows(frames, frames_by_time)
        markers = Annotations.from_rows(journal.source, rows, covered_frames=journal.covered_frames)
        markers = align_markers(markers, reference, labelled_only, trial_warnings)
        return score_video(reference, markers, trial_warnings)

    recorded_frames = [
        event
        for sequence in sequences
        for event in sequence.events
        if isinstance(event, DisplayedFrame) and event.markers
    ]
    if list(replay_marked_frames(sequences, None)) != recorded_frames:
        raise InputError(
            f"{journal.source}: its detections do not reproduce its recorded markers; use the"
            " version of Endowatch that wrote it"
        )
    yield score_frames(recorded_frames, options.labelled_only, warnings)
    # Only the recorded markers are evidence that the labels belong to another video.
    for config in grid:
        frames = list(replay_marked_frames(sequences, config))
        yield score_frames(frames, labelled_only=True, trial_warnings=[])


def _build_trial_result(
    config: DebouncerConfig, videos: Sequence[VideoScore], min_alert_duration_s: float
) -> TrialResult:
    metrics = compute_pooled_metrics(videos)
    lengths_s = np.concatenate([video.false_runs.length_ms for video in videos]) / 1000
    counted_lengths_s = lengths_s[lengths_s >= min_alert_duration_s]
    alert_count = float(np.ceil(counted_lengths_s / ALERT_RECOUNT_INTERVAL_S).sum())
    return TrialResult(
        settings=_get_tuned_settings(config),
        timing=(
            f"confirm {config.confirm_confident_ms}/{config.confirm_doubtful_ms} ms,"
            f" hold {config.hold_ms} ms"
        ),
        false_alerts_per_minute=alert_count / metrics.minutes,
        sensitivity=metrics.pooled.sensitivity,
        fdt_median_ms=metrics.fdt_ms.median,
        **vars(metrics),
    )


def _warn_of_insufficient_labels(
    recorded: TrialResult, budget: float | None, warnings: list[str]
) -> None:
    if not recorded.lesions.total:
        warnings.append(
            "The labels have no lesion, so they cannot show what stricter settings would miss."
        )
    negative_frame_count = recorded.pooled.tn + recorded.pooled.fp
    negative_minutes = recorded.minutes * negative_frame_count / recorded.frames
    if budget and budget * negative_minutes < MIN_EXPECTED_ALERTS:
        warnings.append(
            f"Only {negative_minutes:.2g} minutes have no lesion, too few to measure"
            f" {format_alert_rate(budget)}."
        )
