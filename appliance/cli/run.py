"""The `run` command."""

from pathlib import Path
from typing import Annotated

import typer

from appliance.cli.common import ConfigOption, SetOption, require_linux

StateOption = Annotated[
    Path | None,
    typer.Option(
        "--state",
        help="The directory of the settings, the journal and the recordings."
        " Default: ~/.local/state/endowatch.",
    ),
]


def run_command(
    config: ConfigOption = None, assignments: SetOption = None, state_directory: StateOption = None
) -> None:
    """Run the daemon until it is stopped: live capture, markers, display, tones and journal."""
    require_linux()
    from appliance.control.runtime_paths import get_default_state_directory
    from appliance.daemon.runner import run_daemon

    run_daemon(state_directory or get_default_state_directory(), config, assignments or ())
