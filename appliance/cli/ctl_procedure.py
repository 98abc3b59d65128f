"""The `ctl` commands that send procedure events and notes."""

from typing import Annotated, Literal

import typer

from appliance.cli.common import JsonOption
from appliance.cli.ctl_common import get_connection, print_result
from appliance.common.errors import InputError
from appliance.control.command_aliases import parse_procedure_command
from appliance.control.response_formatting import format_procedure_status
from appliance.control.responses import NoteResponse, StatusResponse
from appliance.records.enums import ProcedureCommand

MAX_NOTE_LENGTH = 200


def _send_command(context: typer.Context, command: ProcedureCommand, as_json: bool) -> None:
    status = get_connection(context).send_request(StatusResponse, "order", order=command)
    print_result(status, format_procedure_status(status), as_json)


def record_event(
    context: typer.Context,
    arguments: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[TEXT]...", help="A procedure event, or a note. Never a patient's name."
        ),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Send a procedure event, as the pedal does, or write a note.

    The procedure events are start, caecum, segment, end, mute, unmute, pause, resume,
    not-colonoscopy and colonoscopy. Any other text is written to the journal as a note.
    """
    text = " ".join(arguments or ())
    if len(text) > MAX_NOTE_LENGTH or not text.isprintable():
        raise InputError(f"the text must be one line of at most {MAX_NOTE_LENGTH} characters")
    if command := parse_procedure_command(text):
        _send_command(context, command, as_json)
    else:
        response = get_connection(context).send_request(NoteResponse, "mark", text=text)
        print_result(response, "Written to the journal as a note.", as_json)


def override_procedure(
    context: typer.Context, action: Literal["start", "end", "auto"], as_json: JsonOption = False
) -> None:
    """Hold a procedure open, end it now, or return to automatic start and end."""
    _send_command(context, action, as_json)


def mute_tone(context: typer.Context, as_json: JsonOption = False) -> None:
    """Mute the polyp tone until this procedure ends."""
    _send_command(context, "mute", as_json)


def unmute_tone(context: typer.Context, as_json: JsonOption = False) -> None:
    """Unmute the polyp tone."""
    _send_command(context, "unmute", as_json)


def pause_markers(context: typer.Context, as_json: JsonOption = False) -> None:
    """Pause the markers, until `resume` or for overlay.pause_s."""
    _send_command(context, "pause", as_json)


def resume_markers(context: typer.Context, as_json: JsonOption = False) -> None:
    """End a pause, so that markers are drawn again."""
    _send_command(context, "resume", as_json)
