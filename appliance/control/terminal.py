"""Read-only text commands for a user who has only a serial terminal program."""

import re
from collections.abc import Callable

from appliance.common.errors import InputError
from appliance.control.response_formatting import format_settings, format_status
from appliance.control.responses import SettingsResponse, StatusResponse

MAX_COMMAND_BYTES = 200
COMMAND_PATTERN = re.compile(r"help|\?|status|get( [a-z_.]+)?")
BACKSPACE_CHARACTERS = "\b\x7f"
HELP_TEXT = """\
Endowatch. Type one of these commands and press Enter. Input is not echoed.
  status     the state of the appliance
  get        every setting
  get NAME   one setting or one section, with its description
For everything else, use `endowatch ctl` on the laptop."""


def parse_terminal_command(line: bytes) -> str | None:
    """Return the normalised command in `line`, or None if there is none.

    Other input must get no response, because it may be a modem probe, noise or an echo.
    """
    if len(line) > MAX_COMMAND_BYTES:
        return None
    text = ""
    for character in line.decode("latin-1"):
        text = text[:-1] if character in BACKSPACE_CHARACTERS else text + character
    command = " ".join(text.lower().split())
    return command if COMMAND_PATTERN.fullmatch(command) else None


def run_terminal_command(
    command: str,
    get_status: Callable[[], StatusResponse],
    get_settings: Callable[[], SettingsResponse],
) -> bytes:
    """Return the terminal output for `command`, using `get_status` or `get_settings`."""
    name, *arguments = command.split()
    try:
        if name == "status":
            text = format_status(get_status())
        elif name == "get":
            text = format_settings(get_settings(), arguments)
        else:
            text = HELP_TEXT
    except InputError as error:
        text = str(error)
    # If the terminal echoes this output, the prefix prevents a line from parsing as a command.
    lines = (f"| {line}\r\n" for line in (f"> {command}", *text.splitlines()))
    return ("\r\n" + "".join(lines)).encode()
