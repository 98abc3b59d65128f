"""The timed inputs of the procedure controller, and their confirmations on the status strip."""

from typing import NamedTuple

from appliance.records.enums import PedalAction, ProcedureCommand

CONFIRMATION_MESSAGES: dict[ProcedureCommand, str] = {
    "begin": "Start marked",
    "start": "Start marked",
    "end": "End marked",
    "unmute": "Tone is back on",
    "resume": "Markers are back on",
    "colonoscopy": "Marked as a colonoscopy",
}


class ScheduledCommand(NamedTuple):
    """A `command` that takes effect at `time_us`, on the time axis of the frames."""

    time_us: int
    command: ProcedureCommand


class PedalPress(NamedTuple):
    """A press of the key `key_name` at `time_us`. `action` is None if the key is not bound."""

    time_us: int
    key_name: str
    action: PedalAction | None


ControllerInput = ScheduledCommand | PedalPress
