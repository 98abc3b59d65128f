"""The result of `endowatch cleansing-agreement`: the methods' grades against readers' grades."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from pathlib import Path
from statistics import fmean, stdev

from pydantic import Field

from appliance.cleansing.agreement import GradeAgreement, compute_agreement, compute_average_grade
from appliance.cleansing.profile import Method
from appliance.cleansing.reader_grades import GradeColumn, ReaderCase, ReaderGrades, find_video_path
from appliance.cleansing.recordings import CleansingRecording
from appliance.cleansing.results import (
    GradeStatistics,
    compute_grade_statistics,
    compute_head_agreement,
)
from appliance.cleansing.segments import VideoSegment
from appliance.cleansing.series import MeasurementSeries, concatenate_series
from appliance.common.result_model import ResultModel

SeriesByMethod = Mapping[Method, Sequence[MeasurementSeries]]  # One series per head.


class CaseComparison(ResultModel):
    """All grades of one case. `mean`, `sd` and `average_grade` are over the readers.

    `clean_fractions` and `head_statistics` are empty if the methods' grades came from the table.
    """

    name: str = Field(alias="video")
    reader_grades: dict[str, int | None] = Field(alias="readers")
    mean: float
    sd: float | None
    average_grade: int | None = Field(alias="average")
    method_grades: dict[Method, int | None] = Field(alias="methods")
    clean_fractions: dict[Method, float | None] = Field(alias="clean")
    head_statistics: dict[Method, list[GradeStatistics]] = Field(alias="heads")

    @property
    def is_unacceptable(self) -> bool:
        """Whether any reader or method gave grade 0."""
        return 0 in self.reader_grades.values() or 0 in self.method_grades.values()


class MethodAgreement(ResultModel):
    """The agreement of one method with the readers' average, each reader, and across heads."""

    with_average: GradeAgreement = Field(alias="average")
    with_readers: dict[str, GradeAgreement] = Field(alias="readers")
    ungraded_count: int = Field(alias="not_judged")
    head_agreement: GradeAgreement | None = Field(alias="heads")


class _ReaderPairKey(ResultModel):
    readers: tuple[str, str]


class ReaderPairAgreement(GradeAgreement, _ReaderPairKey):
    """The agreement of the first of two `readers` with the second."""


class ReaderComparison(ResultModel):
    """The whole comparison. `profile_name` is None if the methods' grades came from the table."""

    profile_name: str | None = Field(alias="profile")
    readers: list[str]
    methods: dict[Method, MethodAgreement]
    between_readers: list[ReaderPairAgreement]
    unacceptable_names: list[str] = Field(alias="unacceptable")
    videos: list[CaseComparison]
    warnings: list[str] = Field(alias="notes")

    @property
    def unacceptable_videos(self) -> list[CaseComparison]:
        """The videos to which any reader or method gave grade 0."""
        return [video for video in self.videos if video.is_unacceptable]


def create_case_recordings(
    cases: Sequence[ReaderCase], video_directory: Path
) -> dict[str, CleansingRecording]:
    """Return one recording in `video_directory` per file name in `cases`.

    Each has all segments of its file, so that the file is decoded once.
    """
    segments_by_name: dict[str, list[VideoSegment]] = {}
    for case in cases:
        for name in case.head_names:
            segments_by_name.setdefault(name, []).append(case.segment)
    return {
        name: CleansingRecording(find_video_path(name, video_directory), segments)
        for name, segments in segments_by_name.items()
    }


def _select_case_series(
    case: ReaderCase, recordings: Mapping[str, CleansingRecording]
) -> SeriesByMethod:
    if not recordings:
        return {}
    heads = [recordings[name] for name in case.head_names]
    return {
        method: [head.series_by_method[method].select_segment(case.segment) for head in heads]
        for method in heads[0].series_by_method
    }


def _compare_case(
    grades: ReaderGrades, case_index: int, series_by_method: SeriesByMethod
) -> CaseComparison:
    reader_grades = {reader: column[case_index] for reader, column in grades.by_reader.items()}
    method_grades = {method: column[case_index] for method, column in grades.by_method.items()}
    clean_fractions = {}
    head_statistics = {}
    for method, heads in series_by_method.items():
        summary = concatenate_series(heads).compute_summary()
        method_grades[method] = summary.grade
        clean_fractions[method] = summary.clean_fraction
        head_statistics[method] = [compute_grade_statistics(head) for head in heads]
    values = [grade for grade in reader_grades.values() if grade is not None]
    return CaseComparison(
        name=grades.cases[case_index].name,
        reader_grades=reader_grades,
        mean=fmean(values),
        sd=stdev(values) if len(values) > 1 else None,
        average_grade=compute_average_grade(values),
        method_grades=method_grades,
        clean_fractions=clean_fractions,
        head_statistics=head_statistics,
    )


def _compare_method(
    method: Method,
    videos: Sequence[CaseComparison],
    grades_by_reader: Mapping[str, GradeColumn],
    case_series: Sequence[SeriesByMethod],
) -> MethodAgreement:
    method_grades = [video.method_grades[method] for video in videos]
    head_pairs = [series[method] for series in case_series if len(series.get(method, ())) == 2]
    return MethodAgreement(
        with_average=compute_agreement(method_grades, [video.average_grade for video in videos]),
        with_readers={
            reader: compute_agreement(method_grades, reader_grades)
            for reader, reader_grades in grades_by_reader.items()
        },
        ungraded_count=method_grades.count(None),
        head_agreement=compute_head_agreement(head_pairs) if head_pairs else None,
    )


def compare_with_readers(
    grades: ReaderGrades, recordings: Mapping[str, CleansingRecording], profile_name: str
) -> ReaderComparison:
    """Return the comparison of the methods with the readers in `grades`.

    `recordings` comes from `create_case_recordings`, measured by all methods of the profile
    `profile_name`. It is empty if `grades` already has the methods' grades.
    """
    case_series = [_select_case_series(case, recordings) for case in grades.cases]
    videos = [_compare_case(grades, index, series) for index, series in enumerate(case_series)]
    between_readers = []
    for first, second in combinations(grades.by_reader, 2):
        agreement = compute_agreement(grades.by_reader[first], grades.by_reader[second])
        between_readers.append(ReaderPairAgreement(readers=(first, second), **dict(agreement)))
    ungraded_warnings = [
        f"{video.name} has no grade from a method, and is excluded from that method's statistics."
        for video in videos
        if None in video.method_grades.values()
    ]
    return ReaderComparison(
        profile_name=profile_name if recordings else None,
        readers=list(grades.by_reader),
        methods={
            method: _compare_method(method, videos, grades.by_reader, case_series)
            for method in grades.by_method or case_series[0]
        },
        between_readers=between_readers,
        unacceptable_names=[video.name for video in videos if video.is_unacceptable],
        videos=videos,
        warnings=grades.warnings + ungraded_warnings,
    )
