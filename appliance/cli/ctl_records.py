"""The `ctl` commands that list and export records."""

from pathlib import Path
from typing import Annotated

import typer

from appliance.cli import export_options
from appliance.cli.common import JsonOption, track_progress
from appliance.cli.ctl_common import get_connection, print_disconnection, print_result
from appliance.common.errors import InputError
from appliance.common.files import find_unused_path
from appliance.control.response_formatting import format_logs, format_procedures
from appliance.control.responses import (
    LogListingRow,
    PageResponse,
    ProcedureListingRow,
    UsbDrivesResponse,
)
from appliance.control.transfer import BundleDownload, ChunkedTransfer
from appliance.control.usb_token import ensure_token

RowCountOption = Annotated[int, typer.Option("--last", min=1, help="The number of newest rows.")]
DEFAULT_ROW_COUNT = 25
DEFAULT_LABEL_LENGTH = 8  # digits of the token's digest


def list_procedures(
    context: typer.Context,
    row_count: RowCountOption = DEFAULT_ROW_COUNT,
    as_json: JsonOption = False,
) -> None:
    """List procedures, and whether each has been exported."""
    page_type = PageResponse[ProcedureListingRow]
    rows = get_connection(context).fetch_rows(page_type, "procedures", row_count)
    result = {"procedures": [row.to_json_object() for row in rows]}
    print_result(result, format_procedures(rows), as_json)


def list_logs(
    context: typer.Context,
    row_count: RowCountOption = DEFAULT_ROW_COUNT,
    as_json: JsonOption = False,
) -> None:
    """List the appliance's events: starts, devices, changes, refusals and exports."""
    rows = get_connection(context).fetch_rows(PageResponse[LogListingRow], "logs", row_count)
    print_result({"logs": [row.to_json_object() for row in rows]}, format_logs(rows), as_json)


def export_bundle(
    context: typer.Context,
    output_path: export_options.OutputOption,
    first_day: export_options.FromOption = None,
    last_day: export_options.ToOption = None,
    procedures: export_options.ProcedureOption = None,
    include_records: Annotated[
        bool, typer.Option("--full", help="Include the records, not only a summary.")
    ] = False,
    include_pixels: export_options.PixelsOption = False,
    include_notes: export_options.NotesOption = False,
    as_json: JsonOption = False,
) -> int:
    """Download and verify an audit bundle. Run it again to resume a download."""
    from appliance.audit.verification import verify_bundle
    from appliance.audit.verification_report import (
        build_verification_report,
        format_verification_report,
    )

    selection = export_options.parse_selection(
        first_day,
        last_day,
        procedures,
        include_records or include_pixels,
        include_pixels,
        include_notes,
    )
    export_options.prepare_output_path(output_path)
    transfer = ChunkedTransfer(get_connection(context), print_disconnection)
    download = BundleDownload(transfer, output_path, selection.model_dump(mode="json"))
    title = f"Downloading {download.size_bytes / 1000:,.0f} kB"
    for _ in track_progress(download.fetch_chunks(), title, download.size_bytes, float):
        pass
    verification = verify_bundle(download.partial_path)
    exported_count = download.confirm_download() if verification.is_faithful_copy else 0
    # This is the last step, so that after any earlier failure the same command can resume.
    output_path = find_unused_path(output_path)  # A file can appear during a long download.
    download.partial_path.rename(output_path)

    report = build_verification_report(output_path, verification)
    transfer_result = {"resumed_at": download.resumed_at, "now_exported": exported_count}
    text = f"{format_verification_report(report)}\nExported:    {exported_count} in full"
    print_result(report.to_json_object() | transfer_result, text, as_json)
    return 0 if report.ok else 1


def manage_usb_drives(
    context: typer.Context,
    drive_directory: Annotated[
        Path | None,
        typer.Option("--enrol", help="The root directory of a USB drive in this computer."),
    ] = None,
    label: Annotated[str, typer.Option(help="A name for the USB drive to enrol.")] = "",
    removed_label: Annotated[
        str | None,
        typer.Option("--forget", metavar="LABEL", help="Stop exporting to this USB drive."),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """List, enrol or remove the USB drives to which the appliance exports."""
    if drive_directory and removed_label is not None:
        raise InputError("--enrol and --forget cannot be used together")
    connection = get_connection(context)
    connection.get_client().derive_key()  # fail before a token is written to the drive
    digest = ensure_token(drive_directory) if drive_directory else None
    response = connection.send_request(
        UsbDrivesResponse,
        "sticks",
        enrol=digest,
        forget=removed_label is not None,
        label=removed_label or label or (digest or "")[:DEFAULT_LABEL_LENGTH],
    )
    print_result(response, f"Enrolled: {', '.join(response.labels) or 'none'}", as_json)
