"""The `export` command."""

import json
from pathlib import Path
from typing import Annotated

import typer

from appliance.audit.verification import verify_bundle
from appliance.audit.verification_report import (
    build_verification_report,
    format_verification_report,
)
from appliance.cli import export_options
from appliance.cli.common import JsonOption, track_progress
from appliance.common.output_files import stage_output
from appliance.export.bundle_writer import write_bundle
from appliance.journal.store import find_journal_directory


def run_command(
    journal: Annotated[Path, typer.Argument(help="A journal directory, or its parent.")],
    output_path: export_options.OutputOption,
    first_day: export_options.FromOption = None,
    last_day: export_options.ToOption = None,
    procedures: export_options.ProcedureOption = None,
    summary_only: Annotated[
        bool, typer.Option("--summary", help="Only tables and reports, without the journal.")
    ] = False,
    include_pixels: export_options.PixelsOption = False,
    include_notes: export_options.NotesOption = False,
    as_json: JsonOption = False,
) -> int:
    """Create a signed zip of records, tables and reports, then read it back and verify it."""
    selection = export_options.parse_selection(
        first_day, last_day, procedures, not summary_only, include_pixels, include_notes
    )
    journal_directory = find_journal_directory(journal)
    export_options.prepare_output_path(output_path)
    with stage_output(output_path) as staged_path, staged_path.open("wb") as file:
        write_bundle(
            journal_directory,
            file,
            selection,
            lambda rows: track_progress(rows, "Exporting", len(rows)),
        )
    report = build_verification_report(output_path, verify_bundle(output_path))
    print(json.dumps(report.to_json_object()) if as_json else format_verification_report(report))
    return 0 if report.ok else 1
