"""Enumerations that several layers share. Their values are stored, or are sent by the protocol."""

from typing import Literal, NamedTuple

Tone = Literal["polyp", "fault", "ready"]

Preset = Literal["sensitive", "balanced", "quiet"]

# A procedure event, from a pedal, `ctl` or `--mark`.
ProcedureCommand = Literal[
    "start",  # Opens a procedure, and keeps it open until `end` or `auto`.
    "begin",  # Opens a procedure that closes automatically.
    "end",
    "auto",
    "mute",
    "unmute",
    "pause",
    "resume",
    "caecum",
    "segment",
    "not-colonoscopy",
    "colonoscopy",
]

# The function that the settings assign to a pedal or keypad key.
PedalAction = Literal["start", "end", "caecum", "segment", "mute", "pause", "not-colonoscopy"]

# `scope out` and `scope in` are detected automatically. The others come from procedure events.
Landmark = Literal[
    "start",
    "caecum",
    "transverse",
    "left",
    "end",
    "not-colonoscopy",
    "colonoscopy",
    "scope out",
    "scope in",
]

StateName = Literal["detecting", "slow", "off", "paused", "still picture", "no signal"]


class SystemState(NamedTuple):
    """The state that the status strip, the tones, the journal and `status` all report."""

    name: StateName
    cause: str = ""
