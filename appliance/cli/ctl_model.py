"""`ctl model`: show or install the detection model."""

import hashlib
import re
from pathlib import Path
from typing import Annotated

import typer

from appliance.cli.common import JsonOption, track_progress
from appliance.cli.ctl_common import (
    MODEL_TRIAL_TIMEOUT_S,
    get_connection,
    print_disconnection,
    print_result,
    print_settings_change,
)
from appliance.common.errors import InputError
from appliance.control.connection import ControlConnection
from appliance.control.framing import MAX_MODEL_BYTES, JsonObject
from appliance.control.responses import (
    ModelInstalledResponse,
    ModelRejectedResponse,
    StatusResponse,
    parse_response,
)
from appliance.control.transfer import ChunkedTransfer, upload_model


def _read_card(file: Path, sha256: str) -> JsonObject:
    from appliance.detection.model_card import read_model_card

    if not re.fullmatch("[0-9a-f]{64}", sha256):
        raise InputError("give the model's SHA-256, as its publisher states it, with --sha256")
    card = read_model_card(file)
    if card.sha256 != sha256:
        raise InputError(f"the card of {file} is for SHA-256 {card.sha256}, expected {sha256}")
    return card.model_dump(exclude_none=True)


def _upload_file(connection: ControlConnection, file: Path, sha256: str) -> None:
    if not 0 < file.stat().st_size <= MAX_MODEL_BYTES:
        raise InputError(f"{file} is empty, or exceeds the limit of {MAX_MODEL_BYTES >> 20} MB")
    weights = file.read_bytes()
    actual_sha256 = hashlib.sha256(weights).hexdigest()
    if actual_sha256 != sha256:
        raise InputError(f"{file} has SHA-256 {actual_sha256}, expected {sha256}")
    progress = upload_model(ChunkedTransfer(connection, print_disconnection), weights, sha256)
    for _ in track_progress(progress, "Uploading the model", len(weights), float):
        pass


def _install_model(
    connection: ControlConnection, card: JsonObject | None, usb_file_name: str | None, as_json: bool
) -> int:
    body = connection.get_client().send_request(
        "model", execution_timeout_s=MODEL_TRIAL_TIMEOUT_S, card=card, on_stick=usb_file_name
    )
    if body.get("outcome") == "failed":
        rejection = parse_response(ModelRejectedResponse, body)
        print_result(rejection, f"The model was not installed: {rejection.reason}", as_json)
        return 1
    return print_settings_change(parse_response(ModelInstalledResponse, body), as_json)


def manage_model(
    context: typer.Context,
    file: Annotated[Path | None, typer.Argument(help="An ONNX or TFLite file.")] = None,
    sha256: Annotated[str | None, typer.Option(help="The file's hash, from its publisher.")] = None,
    on_usb_drive: Annotated[
        bool,
        typer.Option("--on-stick", help="The appliance reads the file from a USB drive's root."),
    ] = False,
    shipped: Annotated[bool, typer.Option("--shipped", help="Restore the shipped model.")] = False,
    as_json: JsonOption = False,
) -> int:
    """Show the active model, or install another between procedures."""
    if file and shipped:
        raise InputError("name a file or --shipped, not both")
    connection = get_connection(context)
    if shipped:
        return _install_model(connection, None, None, as_json)
    if file:
        expected_sha256 = (sha256 or "").strip().lower()
        card = _read_card(file, expected_sha256)
        if not on_usb_drive:
            _upload_file(connection, file, expected_sha256)
        return _install_model(connection, card, file.name if on_usb_drive else None, as_json)
    if sha256 or on_usb_drive:
        raise InputError("--sha256 and --on-stick need the model's file")
    status = connection.send_unsigned_request(StatusResponse, "status")
    text = f"{status.model} on {status.runtime}" if status.model else "No model is loaded yet."
    print_result({"model": status.model, "runtime": status.runtime}, text, as_json)
    return 0
