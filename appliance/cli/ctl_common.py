"""The options and output that the `ctl` commands share."""

import json
import sys
from typing import Annotated

import typer

from appliance.common.formatting import escape_control_characters
from appliance.control.connection import ControlConnection
from appliance.control.framing import JsonObject
from appliance.control.response_formatting import format_settings_change
from appliance.control.responses import Response, SettingsChangeResponse

ForceOption = Annotated[bool, typer.Option("--force", help="Do it now, even during a procedure.")]

MODEL_TRIAL_TIMEOUT_S = 600.0


def get_connection(context: typer.Context) -> ControlConnection:
    """Return the connection that the options of `ctl` have stored in `context`."""
    connection: ControlConnection = context.obj
    return connection


def print_result(result: Response | JsonObject, text: str, as_json: bool) -> None:
    """Print `result` as JSON if `as_json`, otherwise print `text`."""
    if as_json:
        print(json.dumps(result.to_json_object() if isinstance(result, Response) else result))
    else:
        print(escape_control_characters(text))


def print_settings_change(response: SettingsChangeResponse, as_json: bool) -> int:
    """Print `response`, as JSON if `as_json`. Return the exit status: 1 after a rollback."""
    print_result(response, format_settings_change(response), as_json)
    return 1 if response.outcome == "rolled back" else 0


def print_disconnection() -> None:
    """Report on standard error that a transfer is waiting for a reconnection."""
    print("The connection was lost. Waiting for it to be restored...", file=sys.stderr)
