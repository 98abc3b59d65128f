"""Aggregation of video and lesion scores into per-video and pooled metrics."""

from collections.abc import Sequence

import numpy as np

from appliance.common.arrays import FloatArray
from appliance.endotest.results import (
    BlinkCounts,
    BriefAppearanceCounts,
    DetectionTimes,
    FalseAlertCounts,
    FrameRates,
    LesionComparison,
    LesionCounts,
    LesionMetrics,
    PooledMetrics,
    PooledRates,
    RateIntervals,
    StudyMetrics,
)
from appliance.endotest.scoring import LesionScore, VideoScore
from appliance.endotest.statistics import (
    TIE_TOLERANCE_MS,
    compute_bootstrap_intervals,
    compute_mean_rates,
    compute_pooled_rates,
    compute_quartiles,
    compute_rates,
    compute_ratio,
    get_finite_or_none,
    run_signed_rank_test,
)

ALERT_DURATIONS_S = (0.0, 0.5, 1.0, 2.0)
BRIEF_DURATIONS_S = (0.25, 0.5, 1.0)


def compute_lesion_metrics(lesions: Sequence[LesionScore]) -> LesionMetrics:
    """Return the detection counts, first detection times and marker stability of `lesions`."""
    found_times_ms = [lesion.fdt_ms for lesion in lesions if lesion.fdt_ms is not None]
    found_count = len(found_times_ms)
    missed_count = len(lesions) - found_count
    frame_sensitivity = compute_ratio(
        sum(lesion.marked_frame_count for lesion in lesions),
        sum(lesion.frame_count for lesion in lesions),
    )
    q1, median, q3 = compute_quartiles(found_times_ms)
    median_with_missed = None
    if lesions:
        median_with_missed = get_finite_or_none(float(np.median(_get_ranked_times_ms(lesions))))

    appearances_ms = np.concatenate([[], *(lesion.appearances_ms for lesion in lesions)])
    is_marked = np.concatenate([[], *(lesion.appearances_marked for lesion in lesions)])
    brief_appearances = []
    for duration_s in BRIEF_DURATIONS_S:
        is_brief = appearances_ms < 1000 * duration_s
        count, marked_count = int(is_brief.sum()), int(is_marked[is_brief].sum())
        fraction = compute_ratio(marked_count, count)
        brief_appearances.append(BriefAppearanceCounts(duration_s, count, marked_count, fraction))
    blink_count = sum(lesion.blink_count for lesion in lesions)
    return LesionMetrics(
        lesions=LesionCounts(len(lesions), found_count, missed_count, frame_sensitivity),
        fdt_ms=DetectionTimes(median, q1, q3, missed_count, median_with_missed),
        blinks=BlinkCounts(
            count=blink_count,
            per_lesion_found=compute_ratio(blink_count, found_count),
            per_minute_in_view=compute_ratio(blink_count, float(appearances_ms.sum()) / 60_000),
        ),
        brief_appearances=brief_appearances,
    )


def compute_pooled_metrics(videos: Sequence[VideoScore]) -> PooledMetrics:
    """Return the metrics of all frames and lesions of `videos`, which must not be empty."""
    counts = np.sum([video.counts for video in videos], axis=0)
    rates = map(get_finite_or_none, compute_rates(counts).tolist())
    minutes = sum(video.minutes for video in videos)
    alert_lengths_ms = np.concatenate([video.false_runs.length_ms for video in videos])
    false_alerts = []
    for duration_s in ALERT_DURATIONS_S:
        count = int((alert_lengths_ms >= 1000 * duration_s).sum())
        per_minute = compute_ratio(count, minutes)
        false_alerts.append(FalseAlertCounts(duration_s, count, per_minute, count / len(videos)))
    # The rules give the same result on a video without lesions.
    videos_with_lesions = [video for video in videos if video.lesions]
    rules = {video.reference.rule for video in videos_with_lesions or videos}
    lesion_metrics = compute_lesion_metrics(
        [lesion for video in videos for lesion in video.lesions]
    )
    return PooledMetrics(
        rule=" and ".join(sorted(rules, reverse=True)),
        frames=int(counts.sum()),
        not_analysed=sum(video.unanalysed_count for video in videos),
        minutes=minutes,
        pooled=PooledRates(*counts.tolist(), *rates),
        stray_markers=sum(video.stray_marker_count for video in videos),
        false_alerts=false_alerts,
        lingering_alerts=sum(video.lingering_count for video in videos),
        **vars(lesion_metrics),
    )


def compute_study_metrics(videos: Sequence[VideoScore]) -> StudyMetrics:
    """Return the pooled metrics of `videos`, with the means and intervals over them."""
    counts = np.array([video.counts for video in videos], float)
    mean_rates = compute_mean_rates(counts, np.ones(len(videos)))
    return StudyMetrics(
        **vars(compute_pooled_metrics(videos)),
        video_count=len(videos),
        mean_over_videos=FrameRates(*map(get_finite_or_none, mean_rates.tolist())),
        intervals_95=RateIntervals(
            pooled=FrameRates(*compute_bootstrap_intervals(compute_pooled_rates, counts)),
            mean_over_videos=FrameRates(*compute_bootstrap_intervals(compute_mean_rates, counts)),
        ),
    )


def compare_lesions(
    a_lesions: Sequence[LesionScore], b_lesions: Sequence[LesionScore]
) -> LesionComparison:
    """Compare the FDT of `a_lesions` and `b_lesions`: two systems' scores for the same lesions."""
    a_times_ms, b_times_ms = _get_ranked_times_ms(a_lesions), _get_ranked_times_ms(b_lesions)
    is_missed_by_both = np.isinf(a_times_ms) & np.isinf(b_times_ms)
    differences_ms = a_times_ms[~is_missed_by_both] - b_times_ms[~is_missed_by_both]
    a_first_count = int((differences_ms < -TIE_TOLERANCE_MS).sum())
    b_first_count = int((differences_ms > TIE_TOLERANCE_MS).sum())
    return LesionComparison(
        lesions=len(a_lesions),
        a_first=a_first_count,
        b_first=b_first_count,
        tied=len(differences_ms) - a_first_count - b_first_count,
        a_first_share=compute_ratio(a_first_count, len(a_lesions)),
        b_first_share=compute_ratio(b_first_count, len(a_lesions)),
        missed_by_a_only=int(np.isposinf(differences_ms).sum()),
        missed_by_b_only=int(np.isneginf(differences_ms).sum()),
        missed_by_both=int(is_missed_by_both.sum()),
        wilcoxon=run_signed_rank_test(differences_ms),
    )


def _get_ranked_times_ms(lesions: Sequence[LesionScore]) -> FloatArray:
    """Return each lesion's FDT, with infinity for a missed lesion so that it ranks slowest."""
    return np.array([np.inf if lesion.fdt_ms is None else lesion.fdt_ms for lesion in lesions])
