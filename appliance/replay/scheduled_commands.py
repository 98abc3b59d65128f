"""Parsing and validation of `--mark`, which replaces the pedal during a replay."""

from collections.abc import Iterable, Sequence

from appliance.common.errors import InputError
from appliance.common.formatting import format_minutes_seconds
from appliance.common.time_parsing import parse_seconds
from appliance.control.command_aliases import parse_procedure_command
from appliance.procedure.commands import ScheduledCommand
from appliance.procedure.controller import ProcedureController
from appliance.settings.schema import Settings


def parse_scheduled_commands(arguments: Iterable[str]) -> list[ScheduledCommand]:
    """Return the commands of the `TIME=MARK` `arguments`, sorted by time."""
    return sorted(map(_parse_argument, arguments), key=lambda scheduled: scheduled.time_us)


def validate_commands(
    commands: Sequence[ScheduledCommand], settings: Settings, duration_s: float | None
) -> None:
    """Raise `InputError` if one of `commands` would have no effect, before a long replay starts.

    `settings` are those of the replay, and `duration_s` is the video's duration if it is known.
    """
    controller = ProcedureController(settings.overlay.pause_s, single_procedure=True)
    for index, (time_us, command) in enumerate(commands):
        if duration_s is not None and time_us > duration_s * 1e6:
            reason = f"the recording ends at {format_minutes_seconds(duration_s)}"
        elif not controller.in_procedure or (command == "begin" and index > 0):
            reason = "a recording is one procedure, so `start` must be first and `end` last"
        else:
            reason = controller.get_rejection_reason(command)
        if reason:
            raise InputError(f"--mark at {format_minutes_seconds(time_us / 1e6)}: {reason}")
        controller.execute_command(command, time_us)


def _parse_argument(argument: str) -> ScheduledCommand:
    time_text, _, name = argument.partition("=")
    command = parse_procedure_command(name)
    if command is None:
        raise InputError(
            f"--mark {argument!r} is not TIME=MARK, such as 4:30=caecum; MARK is start, caecum,"
            " segment, end, mute, unmute, pause, resume, not-colonoscopy or colonoscopy"
        )
    return ScheduledCommand(round(parse_seconds(time_text, "--mark") * 1e6), command)
