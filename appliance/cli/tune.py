"""The `tune` command."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from appliance.cli.common import JsonOption, print_notes, track_progress
from appliance.cli.score_options import (
    CountFromOption,
    FrameCountOption,
    LabelledOnlyOption,
    LabelOption,
    ProcedureOption,
    ReportOption,
    RuleOption,
    TruthOption,
)
from appliance.common.output_files import OutputFormat, check_output_path, write_output
from appliance.endotest.tuning import TuningOptions, tune_debouncer
from appliance.endotest.tuning_results import format_alert_rate
from appliance.endotest.video_metadata import VideoProperties
from appliance.reports.text_table import print_table
from appliance.reports.tune_report import (
    build_frontier_table,
    format_set_options,
    render_tune_report,
)
from appliance.settings.parsing import parse_assignments

REPORT_FORMAT = OutputFormat("tune", rb"<title>False alerts against detection, ")


def run_command(
    journal: Annotated[Path, typer.Argument(help="A journal or a bundle, or a directory of them.")],
    truth_path: TruthOption,
    budget: Annotated[
        float | None,
        typer.Option(min=0, max=1e6, help="The maximum number of false alerts per minute."),
    ] = None,
    min_alert_duration_s: Annotated[
        float,
        typer.Option(
            "--lasting", help="Count only false alerts of at least 0, 0.5, 1 or 2 seconds."
        ),
    ] = 0,
    assignments: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Hold a setting fixed.")
    ] = None,
    rule: RuleOption = None,
    as_json: JsonOption = False,
    report_path: ReportOption = None,
    frame_count: FrameCountOption = None,
    labels: LabelOption = None,
    count_from: CountFromOption = None,
    procedure: ProcedureOption = None,
    labelled_only: LabelledOnlyOption = False,
) -> None:
    """Replay a journal's detections with other debouncer settings, without video or inference."""
    check_output_path(report_path, REPORT_FORMAT)
    options = TuningOptions(
        properties=VideoProperties(frame_count=frame_count),
        rule=rule,
        labels=tuple(labels or ()),
        count_from=count_from,
        procedure=procedure,
        labelled_only=labelled_only,
        budget=budget,
        min_alert_duration_s=min_alert_duration_s,
        fixed_settings=parse_assignments(assignments or ()),
    )
    results = tune_debouncer(journal, truth_path, options, track_progress)
    budget_text = format_alert_rate(budget or 0)
    if report_path:
        write_output(report_path, render_tune_report(results), REPORT_FORMAT)
    if as_json:
        print(results.format_json())
    else:
        print_table(build_frontier_table(results))
        if results.chosen:
            print(f"For at most {budget_text}:\n{format_set_options(results.chosen)}")
    print_notes(results.notes)
    if budget is not None and not results.chosen:
        print(f"No setting finds a lesion with at most {budget_text}.", file=sys.stderr)
        raise typer.Exit(1)
