"""The result of `endowatch cleansing`, from which its JSON output and tables are produced."""

from collections.abc import Sequence

from pydantic import Field

from appliance.cleansing.agreement import GradeAgreement, compute_agreement
from appliance.cleansing.grader import CleansingGrader
from appliance.cleansing.profile import GRADE_NAMES, GradeThresholds, Method
from appliance.cleansing.recordings import CleansingRecording
from appliance.cleansing.series import MeasurementSeries, concatenate_series
from appliance.common.result_model import ResultModel


class GradeStatistics(ResultModel):
    """The grade of a series of frames and its distribution. None means that no frame was graded.

    The ranges contain 95% of the graded frames. `grade_fractions` has one entry per grade.
    """

    clean_fraction: float | None = Field(alias="clean")
    grade: int | None
    grade_name: str | None
    clean_range: tuple[float, float] | None
    grade_range: tuple[int, int] | None
    grade_fractions: list[float] = Field(alias="grade_shares")
    frame_count: int = Field(alias="frames")
    graded_count: int = Field(alias="judged")
    rejection_counts: dict[str, int] = Field(alias="not_judged")


# pydantic lists the fields of the last base class first, so these keys lead their JSON objects.
class _SegmentKey(ResultModel):
    name: str


class _PathKey(ResultModel):
    path: str


class _CapsuleKey(ResultModel):
    paths: tuple[str, str]


class SegmentGrade(GradeStatistics, _SegmentKey):
    """The statistics of all segments of a video that have the same `name`."""


class ImageGrade(_PathKey):
    """The result for one image of a directory."""

    clean_fraction: float | None = Field(alias="clean")
    grade: int | None


class RecordingGrade(GradeStatistics, _PathKey):
    """The result for one `path`. Only named segments set `segments`, and a directory `images`."""

    errors: list[str] = Field(alias="problems")
    segments: list[SegmentGrade] = Field(default_factory=list)
    images: list[ImageGrade] = Field(default_factory=list, alias="files")


class CapsuleGrade(GradeStatistics, _CapsuleKey):
    """The combined statistics of the two heads of a capsule, whose recordings are `paths`."""


class GradingResult(ResultModel):
    """The results for all paths. `capsules` and `head_agreement` are set only for capsule pairs."""

    method: Method
    profile_name: str = Field(alias="profile")
    thresholds: GradeThresholds
    items: list[RecordingGrade]
    capsules: list[CapsuleGrade] = Field(default_factory=list)
    head_agreement: GradeAgreement | None = Field(default=None, alias="heads")


def compute_grade_statistics(series: MeasurementSeries) -> GradeStatistics:
    """Return the grade of `series` and the distribution of its frames."""
    summary = series.compute_summary()
    grade_range = None
    if summary.clean_range:
        profile, method = series.grader.profile, series.grader.method
        low, high = summary.clean_range
        grade_range = profile.get_grade(low, method), profile.get_grade(high, method)
    return GradeStatistics(
        clean_fraction=summary.clean_fraction,
        grade=summary.grade,
        grade_name=None if summary.grade is None else GRADE_NAMES[summary.grade],
        clean_range=summary.clean_range,
        grade_range=grade_range,
        grade_fractions=series.compute_grade_fractions(),
        frame_count=summary.frame_count,
        graded_count=summary.graded_count,
        rejection_counts=series.count_rejections(),
    )


def compute_head_agreement(head_pairs: Sequence[Sequence[MeasurementSeries]]) -> GradeAgreement:
    """Return the agreement of the first head with the second, over the capsules in `head_pairs`."""
    first_grades = [first.compute_summary().grade for first, _ in head_pairs]
    second_grades = [second.compute_summary().grade for _, second in head_pairs]
    return compute_agreement(first_grades, second_grades)


def _grade_segments(recording: CleansingRecording, series: MeasurementSeries) -> list[SegmentGrade]:
    series_by_name: dict[str, list[MeasurementSeries]] = {}
    for segment in recording.segments:
        if segment.name:
            series_by_name.setdefault(segment.name, []).append(series.select_segment(segment))
    return [
        SegmentGrade(name=name, **dict(compute_grade_statistics(concatenate_series(series_list))))
        for name, series_list in series_by_name.items()
    ]


def _grade_images(series: MeasurementSeries) -> list[ImageGrade]:
    return [
        ImageGrade(
            path=str(position.path),
            clean_fraction=measurement.clean_fraction,
            grade=series.grader.get_grade(measurement.clean_fraction),
        )
        for position, measurement in series.frames
    ]


def _grade_recording(path: str, recording: CleansingRecording, method: Method) -> RecordingGrade:
    series = recording.series_by_method[method]
    statistics = compute_grade_statistics(series)
    result = RecordingGrade(path=path, errors=recording.errors, **dict(statistics))
    if segments := _grade_segments(recording, series):
        result = result.model_copy(update={"segments": segments})
    if recording.path.is_dir():
        result = result.model_copy(update={"images": _grade_images(series)})
    return result


def build_grading_result(
    paths: Sequence[str],
    recordings: Sequence[CleansingRecording],
    grader: CleansingGrader,
    pair_heads: bool,
) -> GradingResult:
    """Return the result for `recordings`, which `grader` has measured.

    `paths` are their names as the user typed them. With `pair_heads`, each consecutive pair of
    recordings is one capsule.
    """
    result = GradingResult(
        method=grader.method,
        profile_name=grader.profile.name,
        thresholds=grader.thresholds,
        items=[
            _grade_recording(path, recording, grader.method)
            for path, recording in zip(paths, recordings, strict=True)
        ],
    )
    if not pair_heads:
        return result
    series_list = [recording.series_by_method[grader.method] for recording in recordings]
    head_pairs = list(zip(series_list[::2], series_list[1::2], strict=True))
    path_pairs = zip(paths[::2], paths[1::2], strict=True)
    capsules = [
        CapsuleGrade(paths=path_pair, **dict(compute_grade_statistics(concatenate_series(heads))))
        for path_pair, heads in zip(path_pairs, head_pairs, strict=True)
    ]
    head_agreement = compute_head_agreement(head_pairs)
    return result.model_copy(update={"capsules": capsules, "head_agreement": head_agreement})
