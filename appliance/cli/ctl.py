"""`endowatch ctl`: its connection options and the table of its commands."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer

from appliance.cli import ctl_maintenance, ctl_model, ctl_procedure, ctl_records, ctl_settings
from appliance.control.connection import ControlConnection

SUBCOMMANDS: dict[str, Callable[..., int | None]] = {
    "status": ctl_maintenance.show_status,
    "get": ctl_settings.show_settings,
    "set": ctl_settings.set_settings,
    "diff": ctl_settings.diff_settings,
    "save": ctl_settings.save_settings,
    "load": ctl_settings.load_settings,
    "reset": ctl_settings.reset_settings,
    "clock": ctl_maintenance.set_clock,
    "mark": ctl_procedure.record_event,
    "procedure": ctl_procedure.override_procedure,
    "mute": ctl_procedure.mute_tone,
    "unmute": ctl_procedure.unmute_tone,
    "pause": ctl_procedure.pause_markers,
    "resume": ctl_procedure.resume_markers,
    "test-sound": ctl_maintenance.play_test_tones,
    "test-picture": ctl_maintenance.show_test_pattern,
    "self-test": ctl_maintenance.run_self_test,
    "procedures": ctl_records.list_procedures,
    "logs": ctl_records.list_logs,
    "export": ctl_records.export_bundle,
    "stick": ctl_records.manage_usb_drives,
    "model": ctl_model.manage_model,
    "restart": ctl_maintenance.restart_daemon,
}

run_command = typer.Typer(rich_markup_mode=None)
for name, function in SUBCOMMANDS.items():
    run_command.command(name)(function)


@run_command.callback(invoke_without_command=True)
def configure_connection(
    context: typer.Context,
    port: Annotated[
        str | None,
        typer.Option(
            envvar="ENDOWATCH_PORT",
            metavar="DEVICE",
            help="A serial port, or the daemon's state directory. By default it is discovered.",
        ),
    ] = None,
    passphrase_file: Annotated[
        Path | None, typer.Option(help="A file whose first line is the passphrase.")
    ] = None,
) -> None:
    """Configure and query an appliance, over a serial port or on the appliance itself.

    `status`, `get`, `diff`, `save`, `clock` and `model` with no file need no passphrase.
    """
    context.obj = connection = ControlConnection(port, passphrase_file)
    context.call_on_close(connection.close)
    if not context.invoked_subcommand:
        print(context.get_help())
