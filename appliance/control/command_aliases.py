"""The names of procedure events that `ctl mark` and `replay --mark` accept."""

import re

from appliance.records.enums import ProcedureCommand

COMMAND_ALIASES: dict[str, ProcedureCommand] = {
    "start": "begin",
    "end": "end",
    "caecum": "caecum",
    "caecum reached": "caecum",
    "segment": "segment",
    "next segment": "segment",
    "mute": "mute",
    "unmute": "unmute",
    "pause": "pause",
    "resume": "resume",
    "not colonoscopy": "not-colonoscopy",
    "not a colonoscopy": "not-colonoscopy",
    "colonoscopy": "colonoscopy",
}


def parse_procedure_command(text: str) -> ProcedureCommand | None:
    """Return the command that `text` names, or None.

    Case is ignored, `-` and `_` count as spaces, and `cecum` and `coecum` mean `caecum`.
    """
    normalized = " ".join(re.findall(r"[^\s_-]+", text.casefold()))
    return COMMAND_ALIASES.get(re.sub(r"^co?ecum", "caecum", normalized))
