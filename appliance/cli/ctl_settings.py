"""The `ctl` commands that read and change settings."""

from pathlib import Path
from typing import Annotated

import typer

from appliance.cli.common import JsonOption
from appliance.cli.ctl_common import (
    ForceOption,
    get_connection,
    print_result,
    print_settings_change,
)
from appliance.common.errors import InputError
from appliance.common.output_files import check_output_path, write_output
from appliance.control.response_formatting import format_changes, format_settings
from appliance.control.responses import (
    SettingsChangeResponse,
    SettingsDiffResponse,
    SettingsResponse,
)
from appliance.settings.serialization import (
    MODEL_KEY,
    SettingValues,
    format_toml,
    select_setting_keys,
)

NamesArgument = Annotated[
    list[str] | None, typer.Argument(help="Settings or sections. By default, all.")
]


def _read_settings_file(file: Path) -> SettingValues:
    # The schema imports NumPy, which the other commands do not need.
    from appliance.settings.parsing import flatten_settings, read_settings

    if not file.stat().st_size:
        raise InputError(f"{file} holds no settings; for the defaults, use `ctl reset`")
    return flatten_settings(read_settings(file))


def show_settings(
    context: typer.Context, names: NamesArgument = None, as_json: JsonOption = False
) -> None:
    """Show the active settings. Named settings are shown with their description."""
    settings = get_connection(context).send_unsigned_request(SettingsResponse, "get")
    keys = select_setting_keys(settings.values, names or ())
    values = {key: settings.values[key] for key in keys}
    print_result(values, format_settings(settings, names or ()), as_json)


def set_settings(
    context: typer.Context,
    assignments: Annotated[
        list[str], typer.Argument(metavar="KEY=VALUE", help="`get` lists the keys.")
    ],
    force: ForceOption = False,
    as_json: JsonOption = False,
) -> int:
    """Change and save settings: all of them, or none."""
    from appliance.settings.parsing import parse_assignments

    values = parse_assignments(assignments)
    response = get_connection(context).send_request(
        SettingsChangeResponse, "set", values=values, force=force
    )
    return print_settings_change(response, as_json)


def diff_settings(
    context: typer.Context,
    file: Annotated[
        Path | None, typer.Argument(help="A TOML file. Without it, the defaults are compared.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Show what `load FILE`, or `reset`, would change."""
    values = _read_settings_file(file) if file else {}
    response = get_connection(context).send_unsigned_request(
        SettingsDiffResponse, "diff", values=values
    )
    print_result(response, format_changes(response.changes) or "There is no difference.", as_json)


def save_settings(context: typer.Context, file: Path, as_json: JsonOption = False) -> None:
    """Write the settings to a TOML file, for `load` on another appliance."""
    check_output_path(file)
    settings = get_connection(context).send_unsigned_request(SettingsResponse, "get")
    values = settings.values | settings.pending | settings.saved
    del values[MODEL_KEY]  # it can be a file that exists only on this appliance
    write_output(file, format_toml(values))
    print_result({"file": str(file), "values": values}, f"The settings are in {file}.", as_json)


def load_settings(
    context: typer.Context, file: Path, force: ForceOption = False, as_json: JsonOption = False
) -> int:
    """Load a TOML file. Settings that it omits are reset to their defaults."""
    values = _read_settings_file(file)
    response = get_connection(context).send_request(
        SettingsChangeResponse, "load", values=values, force=force
    )
    return print_settings_change(response, as_json)


def reset_settings(
    context: typer.Context,
    names: NamesArgument = None,
    force: ForceOption = False,
    as_json: JsonOption = False,
) -> int:
    """Reset settings to their defaults. The model, the name and the records are kept."""
    response = get_connection(context).send_request(
        SettingsChangeResponse, "reset", keys=names or [], force=force
    )
    return print_settings_change(response, as_json)
