"""The `score` command."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, get_args

import typer

from appliance.cli.common import JsonOption, print_notes
from appliance.cli.score_options import (
    CountFromOption,
    FpsOption,
    FrameCountOption,
    LabelledOnlyOption,
    LabelOption,
    ProcedureOption,
    ReportOption,
    ResolutionOption,
    RuleOption,
    TruthOption,
    parse_video_properties,
)
from appliance.common.errors import InputError
from appliance.common.output_files import OutputFormat, check_output_path, write_output
from appliance.endotest.annotations import MarkerKind
from appliance.endotest.csv_export import check_csv_directory, write_csv_tables
from appliance.endotest.evaluation import ScoreOptions, score_markers
from appliance.endotest.systems import parse_system_paths
from appliance.reports.score_tables import build_summary_tables
from appliance.reports.text_table import print_table

REPORT_FORMAT = OutputFormat("score", rb"<title>Polyp detection, scored by ")


def _parse_kinds(assignments: Sequence[str]) -> dict[str, MarkerKind]:
    """Parse NAME=KIND items, where KIND is a kind's full name or one word of it."""
    kinds: dict[str, MarkerKind] = {}
    for assignment in assignments:
        name, _, value = assignment.rpartition("=")
        matches = [kind for kind in get_args(MarkerKind) if value in (kind, *kind.split())]
        if not matches:
            raise InputError(
                f"--kind must be NAME=raw, NAME=offline or NAME=screen, not {assignment!r}"
            )
        kinds[name] = matches[0]
    return kinds


def run_command(
    markers: Annotated[list[str], typer.Argument(help="For each system, PATH or NAME=PATH.")],
    truth_path: TruthOption,
    fps: FpsOption = None,
    rule: RuleOption = None,
    as_json: JsonOption = False,
    report_path: ReportOption = None,
    csv_directory: Annotated[
        Path | None, typer.Option("--csv", help="A directory for CSV tables.")
    ] = None,
    lesion_table: Annotated[
        Path | None, typer.Option("--lesions", help="A table of lesion properties to group by.")
    ] = None,
    include_raw: Annotated[
        bool, typer.Option("--raw", help="Also score each journal's detections, undebounced.")
    ] = False,
    min_score: Annotated[
        float | None, typer.Option(min=0, max=1, help="Exclude raw detections below this score.")
    ] = None,
    kind_assignments: Annotated[
        list[str] | None,
        typer.Option(
            "--kind", metavar="NAME=raw|offline|screen", help="How a system was measured."
        ),
    ] = None,
    frame_count: FrameCountOption = None,
    resolution: ResolutionOption = None,
    labels: LabelOption = None,
    count_from: CountFromOption = None,
    procedure: ProcedureOption = None,
    labelled_only: LabelledOnlyOption = False,
) -> None:
    """Score one or more systems against ground truth, by the ENDOTEST rules."""
    check_output_path(report_path, REPORT_FORMAT)
    if csv_directory:
        check_csv_directory(csv_directory)
    options = ScoreOptions(
        properties=parse_video_properties(fps, frame_count, resolution),
        rule=rule,
        labels=tuple(labels or ()),
        count_from=count_from,
        procedure=procedure,
        labelled_only=labelled_only,
        lesion_table=lesion_table,
        include_raw=include_raw,
        min_score=min_score,
        kinds=_parse_kinds(kind_assignments or ()),
    )
    evaluation = score_markers(parse_system_paths(markers), truth_path, options)
    results = evaluation.results
    if csv_directory:
        write_csv_tables(csv_directory, results)
    if report_path:
        from appliance.reports.score_report import render_score_report

        write_output(report_path, render_score_report(evaluation), REPORT_FORMAT)
    if as_json:
        print(results.format_json())
    else:
        for table in build_summary_tables(results):
            print_table(table)
    print_notes(results.notes)
