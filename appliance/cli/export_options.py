"""The options that select procedures, shared by `export`, `ctl export` and `report`."""

import re
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from appliance.common.errors import InputError

if TYPE_CHECKING:
    from appliance.audit.manifest import ExportSelection

MAX_SELECTED_PROCEDURES = 5000
NUMBER_RANGE_PATTERN = re.compile(r"\s*(\d{1,6})\s*(?:-\s*(\d{1,6})\s*)?")

OutputOption = Annotated[Path, typer.Option("--out", help="The zip file to create.")]
FromOption = Annotated[
    str | None,
    typer.Option("--from", metavar="YYYY-MM-DD", help="The first day, in the room's time zone."),
]
ToOption = Annotated[str | None, typer.Option("--to", metavar="YYYY-MM-DD", help="The last day.")]
ProcedureOption = Annotated[
    list[str] | None,
    typer.Option("--procedure", metavar="N", help="Only these procedures, such as 4 or 4,7-9."),
]
PixelsOption = Annotated[
    bool, typer.Option("--with-pixels", help="Add the recordings, and images in the reports.")
]
NotesOption = Annotated[
    bool,
    typer.Option("--with-notes", help="Keep notes and file names. They can name a patient."),
]


def _parse_day(option: str, text: str | None) -> date | None:
    try:
        return date.fromisoformat(text.strip()) if text is not None else None
    except ValueError as error:
        raise InputError(f"{option} takes a day as YYYY-MM-DD, not {text!r}") from error


def _parse_procedure_numbers(arguments: list[str]) -> list[int]:
    numbers: list[int] = []
    for part in ",".join(arguments).split(","):
        match = NUMBER_RANGE_PATTERN.fullmatch(part)
        number_range = range(int(match[1]), int(match[2] or match[1]) + 1) if match else None
        if not number_range:
            raise InputError(f"--procedure takes numbers such as 4 or 4,7-9, not {part!r}")
        numbers += number_range
        if len(numbers) > MAX_SELECTED_PROCEDURES:
            limit = MAX_SELECTED_PROCEDURES
            raise InputError(f"--procedure takes at most {limit} numbers; use --from and --to")
    return numbers


def parse_selection(
    first: str | None,
    last: str | None,
    procedures: list[str] | None,
    include_records: bool = True,
    include_pixels: bool = False,
    include_notes: bool = False,
) -> "ExportSelection":
    """Return the selection for the `first` and `last` days and the `procedures` arguments.

    `include_records` adds the journal files, `include_pixels` the recordings, and `include_notes`
    the free text and file names.
    """
    # Imported here, because the other `ctl` commands do not need the journal package.
    from appliance.audit.manifest import ExportSelection

    first_day, last_day = _parse_day("--from", first), _parse_day("--to", last)
    if first_day and last_day and first_day > last_day:
        raise InputError(f"--from {first_day} is after --to {last_day}")
    return ExportSelection(
        first_day=first_day,
        last_day=last_day,
        procedures=_parse_procedure_numbers(procedures) if procedures else None,
        records=include_records,
        pixels=include_pixels,
        notes=include_notes,
    )


def prepare_output_path(output_path: Path) -> None:
    """Create the parent directory of `output_path`. Raise `InputError` if the file exists."""
    if output_path.exists():
        raise InputError(f"{output_path} exists already; name another file with --out")
    output_path.parent.mkdir(parents=True, exist_ok=True)
