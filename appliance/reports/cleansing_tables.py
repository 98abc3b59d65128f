"""Cleansing results as text tables, for the terminal and for HTML reports."""

from collections.abc import Iterable, Iterator, Sequence

from appliance.cleansing.agreement import GradeAgreement
from appliance.cleansing.fitting import evaluate_fit
from appliance.cleansing.graded_frames import GradedExample
from appliance.cleansing.profile import GRADE_NAMES, CleansingProfile, Method
from appliance.cleansing.reader_comparison import CaseComparison, ReaderComparison
from appliance.cleansing.results import GradeStatistics, GradingResult
from appliance.common.formatting import format_number, format_percent
from appliance.reports.text_table import TextTable

METHOD_NAMES: dict[Method, str] = {"texture": "Texture", "svm": "SVM", "index": "Index"}
GRADE_HEADER = ["", "Clean", "Grade", "95% of frames", "Graded", "Not graded"]
AGREEMENT_HEADER = [
    "",
    "Videos",
    "Exact",
    "One grade\napart",
    "More than\none",
    "Higher",
    "Lower",
    "Kappa,\nlinear",
    "Kappa,\nquadratic",
]


def _format_grade(grade: int | None) -> str:
    return "not graded" if grade is None else f"{grade} {GRADE_NAMES[grade]}"


def _build_grade_row(name: str, statistics: GradeStatistics) -> list[str]:
    clean_range = ""
    if statistics.clean_range and statistics.graded_count > 1:
        low, high = statistics.clean_range
        clean_range = f"{low:.0%} to {high:.0%}"
    return [
        name.encode(errors="backslashreplace").decode(),  # A file name may not be valid UTF-8.
        format_percent(statistics.clean_fraction),
        _format_grade(statistics.grade),
        clean_range,
        f"{statistics.graded_count} of {statistics.frame_count}",
        ", ".join(f"{reason} {count}" for reason, count in statistics.rejection_counts.items()),
    ]


def _build_agreement_table(
    title: str, agreements: Iterable[tuple[str, GradeAgreement]], caption: str = ""
) -> TextTable:
    rows = [
        [
            name,
            str(agreement.video_count),
            format_percent(agreement.exact),
            format_percent(agreement.one_apart),
            format_percent(agreement.further_apart),
            format_percent(agreement.higher),
            format_percent(agreement.lower),
            format_number(agreement.kappa_linear, 2),
            format_number(agreement.kappa_quadratic, 2),
        ]
        for name, agreement in agreements
    ]
    return TextTable(title, AGREEMENT_HEADER, rows, caption)


def build_grading_tables(result: GradingResult) -> Iterator[TextTable]:
    """Yield the table of grades in `result`, and the tables for capsule heads if it has any."""
    rows = []
    for item in result.items:
        rows.append(_build_grade_row(item.path, item))
        rows += [_build_grade_row(f"  {segment.name}", segment) for segment in item.segments]
    title = f"Bowel cleansing: {METHOD_NAMES[result.method]}, {result.profile_name} profile"
    caption = "A measured fraction of clean mucosa, not a doctor's Boston score."
    yield TextTable(title, GRADE_HEADER, rows, caption)
    if result.head_agreement:
        rows = [_build_grade_row(" + ".join(capsule.paths), capsule) for capsule in result.capsules]
        yield TextTable("Both heads combined", GRADE_HEADER, rows)
        agreements = [("First with second", result.head_agreement)]
        yield _build_agreement_table("Agreement of the heads", agreements)


def build_video_table(
    title: str, comparison: ReaderComparison, videos: Iterable[CaseComparison]
) -> TextTable:
    """Return a table named `title` with all grades of `videos`, which are from `comparison`."""
    rows = [
        [
            video.name,
            *("" if grade is None else str(grade) for grade in video.reader_grades.values()),
            format_number(video.mean, 2),
            *map(_format_grade, video.method_grades.values()),
        ]
        for video in videos
    ]
    method_names = [METHOD_NAMES[method] for method in comparison.methods]
    header = ["Video", *comparison.readers, "Mean", *method_names]
    return TextTable(title, header, rows, "" if rows else "There are none.")


def build_comparison_tables(comparison: ReaderComparison) -> Iterator[TextTable]:
    """Yield the tables of `comparison`: the average, the pairs, then the unacceptable videos."""
    with_average = []
    with_readers = []
    between_heads = []
    for method, agreement in comparison.methods.items():
        name = METHOD_NAMES[method]
        with_average.append((name, agreement.with_average))
        for reader, reader_agreement in agreement.with_readers.items():
            with_readers.append((f"{name} with {reader}", reader_agreement))
        if agreement.head_agreement:
            between_heads.append((name, agreement.head_agreement))
    yield _build_agreement_table(
        "The methods and the readers' average",
        with_average,
        "The average is rounded to a grade; a tie gives the lower grade. Higher means that the"
        " method graded the bowel cleaner. A video that either side did not grade is excluded.",
    )
    yield _build_agreement_table("The methods and each reader", with_readers)
    if comparison.between_readers:
        pairs = [(" with ".join(pair.readers), pair) for pair in comparison.between_readers]
        yield _build_agreement_table("Between readers", pairs)
    if between_heads:
        yield _build_agreement_table("The first head and the second", between_heads)
    title = "Videos that any reader or method graded unacceptable"
    yield build_video_table(title, comparison, comparison.unacceptable_videos)


def build_fit_table(profile: CleansingProfile, examples: Sequence[GradedExample]) -> TextTable:
    """Return the parameters of `profile`, and its accuracy on the `examples` it was fitted to."""
    parameters = {"svm": f"alpha {profile.svm.alpha:g}", "index": f"T0 {profile.index.t0:g}"}
    rows = []
    for method in profile.methods:
        fractions = (*profile.get_thresholds(method), *evaluate_fit(profile, method, examples))
        rows.append(
            [METHOD_NAMES[method], parameters.get(method, ""), *map(format_percent, fractions)]
        )
    return TextTable(
        f"Fitted to {len(examples)} graded frames",
        ["", "", "Poor from", "Fair from", "Good from", "Exact", "More than\none apart"],
        rows,
        "Measured on the fitted frames. Evaluate on other patients with cleansing-agreement.",
    )
