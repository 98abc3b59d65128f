"""The typed results of `score`.

Each attribute name is a documented JSON key, and the attribute order is the order of the CSV
columns. Rates go from 0 to 1, and an undefined value is None. A dataclass lists the fields of its
last base class first.

These are dataclasses because importing pydantic would take a large part of the run time of `score`.
"""

import json
from dataclasses import asdict, dataclass
from typing import Generic, TypeVar

from appliance.endotest.annotations import MarkerKind
from appliance.endotest.statistics import ConfidenceInterval, SignedRankResult

ValueT = TypeVar("ValueT")


@dataclass(frozen=True)
class JsonDocument:
    """The base class of a result that a command prints with `--json`."""

    def format_json(self) -> str:
        """Return the JSON text of all attributes."""
        return json.dumps(asdict(self), indent=1, allow_nan=False)


@dataclass(frozen=True)
class FrameRates(Generic[ValueT]):
    """A value or an interval for each rate. `false_positive_share` is FP over all frames."""

    accuracy: ValueT | None
    sensitivity: ValueT | None
    specificity: ValueT | None
    precision: ValueT | None
    f1: ValueT | None
    false_positive_share: ValueT | None


@dataclass(frozen=True)
class OutcomeCounts:
    """The numbers of true positive, false positive, true negative and false negative frames."""

    tp: int
    fp: int
    tn: int
    fn: int


@dataclass(frozen=True)
class PooledRates(FrameRates[float], OutcomeCounts):
    """The frame counts, summed over videos, and their rates."""


@dataclass(frozen=True)
class RateIntervals:
    """The 95% bootstrap intervals of the `pooled` rates and of their `mean_over_videos`."""

    pooled: FrameRates[ConfidenceInterval]
    mean_over_videos: FrameRates[ConfidenceInterval]


@dataclass(frozen=True)
class FalseAlertCounts:
    """The false alerts that last at least `at_least_s`. `per_procedure` is the mean per video."""

    at_least_s: float
    count: int
    per_minute: float | None
    per_procedure: float


@dataclass(frozen=True)
class LesionCounts:
    """The lesions found and missed. `frame_sensitivity` is the marked fraction of their frames."""

    total: int
    found: int
    missed: int
    frame_sensitivity: float | None


@dataclass(frozen=True)
class DetectionTimes:
    """The quartiles of the first detection time (FDT) of the lesions found, in milliseconds.

    `median_with_missed` includes the `missed` lesions, ranked as the slowest.
    """

    median: float | None
    q1: float | None
    q3: float | None
    missed: int
    median_with_missed: float | None


@dataclass(frozen=True)
class BlinkCounts:
    """How often a marker disappeared and returned while its lesion stayed visible."""

    count: int
    per_lesion_found: float | None
    per_minute_in_view: float | None


@dataclass(frozen=True)
class BriefAppearanceCounts:
    """The appearances shorter than `under_s`, the number `marked`, and that as a fraction."""

    under_s: float
    count: int
    marked: int
    share: float | None


@dataclass(frozen=True)
class LesionMetrics:
    """The metrics of a group of lesions."""

    lesions: LesionCounts
    fdt_ms: DetectionTimes
    blinks: BlinkCounts
    brief_appearances: list[BriefAppearanceCounts]


@dataclass(frozen=True)
class FrameMetrics:
    """The frame-level metrics of one or more videos.

    Attributes:
        rule: `overlap`, `any-box`, or both joined by "and".
        frames: The number of scored frames.
        not_analysed: The number of labelled frames that the system did not analyse.
        minutes: The duration of the scored frames.
        pooled: The frame counts and rates.
        stray_markers: The number of markers on lesion frames that overlap no lesion.
        false_alerts: The runs of false positive frames, by minimum duration from 0 upwards.
        lingering_alerts: The number of false alerts that directly follow a true positive run.
    """

    rule: str
    frames: int
    not_analysed: int
    minutes: float
    pooled: PooledRates
    stray_markers: int
    false_alerts: list[FalseAlertCounts]
    lingering_alerts: int


@dataclass(frozen=True)
class PooledMetrics(LesionMetrics, FrameMetrics):
    """The frame-level and lesion-level metrics of one or more videos."""


@dataclass(frozen=True)
class StudyMetrics(PooledMetrics):
    """The pooled metrics of `video_count` videos, with means and intervals over the videos."""

    video_count: int
    mean_over_videos: FrameRates[float]
    intervals_95: RateIntervals


@dataclass(frozen=True)
class _VideoIdentity:
    video: str
    set: str | None
    fps: float


@dataclass(frozen=True)
class VideoResult(PooledMetrics, _VideoIdentity):
    """The metrics of one `video`, with its `set` and its frame rate `fps`."""


@dataclass(frozen=True)
class LesionResult:
    """The outcome for one `lesion`. `frames` counts only those that the system analysed."""

    video: str
    lesion: str
    first_frame: int
    found: bool
    fdt_ms: float | None
    frames: int
    marked_frames: int
    appearances: int
    blinks: int


@dataclass(frozen=True)
class _SystemIdentity:
    name: str
    kind: MarkerKind


@dataclass(frozen=True)
class SystemResult(StudyMetrics, _SystemIdentity):
    """The metrics over the whole study of the system `name`, whose markers are of `kind`.

    Attributes:
        sets: The metrics of each set that has videos.
        by: The lesion metrics for each column of the lesion table, and each value in it.
        per_video: The metrics of each video.
        per_lesion: The outcome for each lesion.
    """

    sets: dict[str, StudyMetrics]
    by: dict[str, dict[str, LesionMetrics]]
    per_video: list[VideoResult]
    per_lesion: list[LesionResult]


@dataclass(frozen=True)
class LesionComparison:
    """Which of the systems A and B marked each of `lesions` first, and the test on their FDT.

    A missed lesion ranks as the slowest. Each `*_share` is a fraction of `lesions`.
    """

    lesions: int
    a_first: int
    b_first: int
    tied: int
    a_first_share: float | None
    b_first_share: float | None
    missed_by_a_only: int
    missed_by_b_only: int
    missed_by_both: int
    wilcoxon: SignedRankResult


@dataclass(frozen=True)
class _PairIdentity:
    a: str
    b: str
    alike: bool


@dataclass(frozen=True)
class SystemComparison(LesionComparison, _PairIdentity):
    """The comparison of the systems `a` and `b`. They are `alike` if they have the same kind.

    `sets` and `by` are subdivided as in `SystemResult`.
    """

    sets: dict[str, LesionComparison]
    by: dict[str, dict[str, LesionComparison]]


@dataclass(frozen=True)
class ScoreResults(JsonDocument):
    """The result of `score`.

    Attributes:
        systems: The metrics of each system, in the order given.
        comparisons: One comparison for each pair of systems.
        fdt_caveat: A warning if the systems are of different kinds.
        notes: Warnings about the input.
    """

    systems: list[SystemResult]
    comparisons: list[SystemComparison]
    fdt_caveat: str | None
    notes: list[str]
