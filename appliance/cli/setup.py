"""`endowatch setup`: set the appliance's name, time zone and passphrase."""

import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from appliance.cli.common import JsonOption
from appliance.common.errors import InputError
from appliance.common.files import find_unused_path
from appliance.common.time_zones import get_time_zone
from appliance.control import runtime_paths
from appliance.control.identity import (
    IDENTITY_FILE,
    ApplianceIdentity,
    load_identity,
    save_identity,
)
from appliance.control.passphrase import (
    MAX_PASSPHRASE_LENGTH,
    MIN_PASSPHRASE_LENGTH,
    PASSPHRASE_INPUT_HINT,
    prompt_for_passphrase,
    read_passphrase,
)
from appliance.control.response_formatting import format_columns
from appliance.journal.signing import KEY_FILE_NAME, Signer, compute_fingerprint

MAX_NAME_LENGTH = 60


@contextmanager
def _switch_to_owner(directory: Path) -> Iterator[None]:
    """Create files as the owner of `directory`, so that only the daemon's user can read them."""
    stat = directory.stat()
    user_id, group_id = os.geteuid(), os.getegid()
    previous_umask = os.umask(0o077)
    try:
        if user_id == 0:
            os.setegid(stat.st_gid)
            os.seteuid(stat.st_uid)
        yield
    finally:
        os.seteuid(user_id)
        os.setegid(group_id)
        os.umask(previous_umask)


def _resolve_state_directory(option: Path | None) -> Path:
    if option:
        return option
    if runtime_paths.INSTALLED_STATE_DIRECTORY.exists():
        return runtime_paths.INSTALLED_STATE_DIRECTORY
    return runtime_paths.get_default_state_directory()


def _resolve_value(option_name: str, option: str | None, stored: str, prompt: str) -> str:
    """Return `option` if it was given, else the `stored` value, else the answer to `prompt`."""
    if option is None and not stored:
        if not sys.stdin.isatty():
            raise InputError(f"an appliance that is not yet set up needs {option_name}")
        option = typer.prompt(prompt)
    value = stored if option is None else option.strip()
    if not 0 < len(value) <= MAX_NAME_LENGTH or not value.isprintable():
        raise InputError(f"{option_name} takes one line of 1 to {MAX_NAME_LENGTH} characters")
    return value


def _update_names(
    stored: ApplianceIdentity, name: str | None, room: str | None, time_zone: str | None
) -> ApplianceIdentity:
    name = _resolve_value("--name", name, stored.name, "Appliance name")
    room = _resolve_value("--room", room, stored.room, "Room")
    stored_zone = stored.time_zone if stored.name else ""  # the default, UTC, was not chosen
    time_zone = _resolve_value("--time-zone", time_zone, stored_zone, "Time zone (Europe/Berlin)")
    return stored.model_copy(
        update={"name": name, "room": room, "time_zone": str(get_time_zone(time_zone))}
    )


def _read_new_passphrase(file: Path | None) -> str:
    passphrase = read_passphrase(file)
    if not passphrase:
        passphrase = prompt_for_passphrase("New passphrase: ")
        if not passphrase:
            raise InputError(f"there is no default passphrase: {PASSPHRASE_INPUT_HINT}")
        if prompt_for_passphrase("Repeat the passphrase: ") != passphrase:
            raise InputError("the two passphrases differ; nothing was changed")
    if not MIN_PASSPHRASE_LENGTH <= len(passphrase) <= MAX_PASSPHRASE_LENGTH:
        raise InputError(
            f"a passphrase must have {MIN_PASSPHRASE_LENGTH} to {MAX_PASSPHRASE_LENGTH}"
            " characters; nothing was changed"
        )
    return passphrase


def _print_identity(
    identity: ApplianceIdentity, fingerprint: str, passphrase_changed: bool, as_json: bool
) -> None:
    if as_json:
        names = {"box": identity.name, "room": identity.room, "time_zone": identity.time_zone}
        print(json.dumps(names | {"fingerprint": fingerprint}))
        return
    rows = {
        "Appliance": identity.name,
        "Room": identity.room,
        "Time zone": identity.time_zone,
        "Passphrase": "set" if passphrase_changed else "kept",
        "Fingerprint": fingerprint,
    }
    print(format_columns(rows.items()))
    print("Store the fingerprint separately from the appliance: auditors verify bundles with it.")


def run_command(
    name: Annotated[str | None, typer.Option(help="The appliance's name in the records.")] = None,
    room: Annotated[str | None, typer.Option(help="The appliance's room.")] = None,
    time_zone: Annotated[str | None, typer.Option(help="For example, Europe/Berlin.")] = None,
    reset_passphrase: Annotated[
        bool,
        typer.Option("--reset-passphrase", help="Set a new passphrase. The old is not needed."),
    ] = False,
    passphrase_file: Annotated[
        Path | None, typer.Option(help="A file whose first line is the new passphrase.")
    ] = None,
    state_directory: Annotated[
        Path | None, typer.Option("--state", help="The daemon's state directory.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Name this appliance and set its passphrase, as root. A running daemon applies this at once.

    It prompts for missing values, keeps the others, and prints the signing key's fingerprint.
    """
    if sys.platform != "linux":
        raise InputError("`setup` must be run on the appliance")
    directory = _resolve_state_directory(state_directory)
    if directory.exists() and not os.access(directory, os.W_OK):
        raise InputError(f"{directory} is not writable; run this with sudo")
    try:
        stored, is_corrupt = load_identity(directory), False
    except InputError:
        stored, is_corrupt = ApplianceIdentity(), True
    identity = _update_names(stored, name, room, time_zone)
    if reset_passphrase or not stored.key:
        identity = identity.with_passphrase(_read_new_passphrase(passphrase_file))
    elif passphrase_file:
        raise InputError("this appliance has a passphrase; to replace it, add --reset-passphrase")

    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    with _switch_to_owner(directory):
        if is_corrupt:
            path = directory / IDENTITY_FILE
            path.rename(find_unused_path(path.with_suffix(".corrupt")))
        if identity != stored:
            save_identity(directory, identity)
        public_key = Signer.load_or_create(directory / KEY_FILE_NAME).public_key
    _print_identity(identity, compute_fingerprint(public_key), identity.key != stored.key, as_json)
