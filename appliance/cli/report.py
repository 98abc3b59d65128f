"""The `report` command."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from appliance.audit.bundle import BundleIntegrityError
from appliance.audit.manifest import ExportSelection, get_report_member
from appliance.audit.summary_reader import open_summary_reader
from appliance.audit.verification_report import escape_line
from appliance.cli import export_options
from appliance.cli.common import track_progress
from appliance.common.errors import InputError
from appliance.common.files import find_unused_path
from appliance.common.output_files import write_output
from appliance.reports.procedure import ProcedureSheet, create_recorded_sheet, render_procedure_page


def _create_sheets(
    source: Path, selection: ExportSelection, include_images: bool
) -> Iterator[ProcedureSheet]:
    with open_summary_reader(source) as reader:
        rows = reader.select_procedures(selection)
        for row in track_progress(rows, "Reporting", len(rows)):
            recordings = reader.get_recordings_directory(row.procedure) if include_images else None
            yield create_recorded_sheet(reader.read_summary(row), recordings)


def _write_report(path: Path, sheets: list[ProcedureSheet]) -> None:
    write_output(path, render_procedure_page(sheets))
    print(path)


def run_command(
    journal: Annotated[Path, typer.Argument(help="A journal directory, its parent, or a bundle.")],
    output_path: Annotated[
        Path,
        typer.Option("--out", help="A directory, for one file each; or FILE.html, for all in one."),
    ] = Path("reports"),
    first_day: export_options.FromOption = None,
    last_day: export_options.ToOption = None,
    procedures: export_options.ProcedureOption = None,
    include_images: Annotated[
        bool,
        typer.Option(
            "--pictures/--no-pictures", "--with-pixels", help="Add images from the recordings."
        ),
    ] = False,
) -> int:
    """Create a printable page for each procedure: times, cleansing, alerts and faults."""
    selection = export_options.parse_selection(first_day, last_day, procedures)
    is_single_file = output_path.suffix.lower() in (".html", ".htm")
    if is_single_file:
        export_options.prepare_output_path(output_path)
    elif output_path.suffix.lower() == ".pdf":
        raise InputError("--out takes a directory or FILE.html; a browser prints that to PDF")
    elif output_path.is_file():
        raise InputError(f"--out {output_path} is a file; name a directory, or a new FILE.html")
    sheets = _create_sheets(journal, selection, include_images)
    try:
        if is_single_file:
            _write_report(output_path, list(sheets))
        else:
            for sheet in sheets:
                file_name = Path(get_report_member(sheet.summary.number)).name
                _write_report(find_unused_path(output_path / file_name), [sheet])
    except BundleIntegrityError as error:
        print("endowatch:", escape_line(str(error)), file=sys.stderr)
        return 1
    return 0
