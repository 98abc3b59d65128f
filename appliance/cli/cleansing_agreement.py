"""`endowatch cleansing-agreement`: compare the methods' grades with readers' grades."""

from pathlib import Path
from typing import Annotated

import typer

from appliance.cleansing.grader import CleansingGrader
from appliance.cleansing.profile import load_profile
from appliance.cleansing.reader_comparison import compare_with_readers, create_case_recordings
from appliance.cleansing.reader_grades import read_reader_grades
from appliance.cli.cleansing_common import (
    ProfileOption,
    measure_recordings,
    raise_read_errors,
    validate_output_path,
)
from appliance.cli.common import JsonOption, print_notes
from appliance.common.output_files import OutputFormat, check_output_path, write_output
from appliance.detection.scene_classifier import classify_scene
from appliance.reports.cleansing_tables import build_comparison_tables
from appliance.reports.text_table import print_table

REPORT_FORMAT = OutputFormat("cleansing-agreement", rb"<title>Bowel cleansing: agreement with ")


def run_command(
    table_path: Annotated[
        Path,
        typer.Argument(metavar="TABLE", help="A CSV file: a column `video`, and one per reader."),
    ],
    video_directory: Annotated[
        Path | None,
        typer.Option("--videos", help="The directory of the videos. Default: that of the table."),
    ] = None,
    profile_name: ProfileOption = "colonoscope",
    selected_readers: Annotated[
        list[str] | None,
        typer.Option("--reader", help="Compare with this reader only. Can be repeated."),
    ] = None,
    report_path: Annotated[
        Path | None, typer.Option("--report", help="An HTML report with plots.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Compare the grades of each method with those of any number of readers."""
    validate_output_path("--report", report_path, [table_path], (".html", ".htm"))
    check_output_path(report_path, REPORT_FORMAT)
    grades = read_reader_grades(table_path, selected_readers or ())
    profile = load_profile(profile_name)
    recordings = {}
    if not grades.by_method:
        recordings = create_case_recordings(grades.cases, video_directory or table_path.parent)
        graders = [CleansingGrader(profile, classify_scene, method) for method in profile.methods]
        measure_recordings(list(recordings.values()), graders)
        raise_read_errors(recordings.values())
    comparison = compare_with_readers(grades, recordings, profile.name)
    if report_path:
        # matplotlib is slow to import.
        from appliance.reports.cleansing_agreement import render_agreement_report

        write_output(report_path, render_agreement_report(comparison), REPORT_FORMAT)
    if as_json:
        print(comparison.format_json())
    else:
        for table in build_comparison_tables(comparison):
            print_table(table)
    print_notes(comparison.warnings)
