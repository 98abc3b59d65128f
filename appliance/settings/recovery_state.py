"""`memory.json`: what the daemon needs to recover from invalid settings or repeated crashes."""

from contextlib import suppress
from pathlib import Path

from pydantic import Field, ValidationError

from appliance.common.state_file import StateFile
from appliance.settings.serialization import SettingValues

RECOVERY_STATE_FILE = "memory.json"


class RecoveryState(StateFile):
    """The schema of `memory.json`.

    Attributes:
        devices: The name of the last discovered device, by role.
        last_good: The saved settings with which detection last worked.
        boot: The boot ID of the last start.
        quick_starts: The number of starts in that boot since the last stable run or clean stop.
    """

    devices: dict[str, str] = Field(default_factory=dict)
    last_good: SettingValues = Field(default_factory=dict)
    boot: str = ""
    quick_starts: int = 0


def load_recovery_state(state_directory: Path) -> RecoveryState:
    """Return the state saved in `state_directory`, or the defaults if it cannot be read."""
    try:
        return RecoveryState.model_validate_json(
            (state_directory / RECOVERY_STATE_FILE).read_bytes()
        )
    except (OSError, ValidationError):
        return RecoveryState()


def update_recovery_state(
    state_directory: Path,
    *,
    devices: dict[str, str] | None = None,
    last_good: SettingValues | None = None,
    boot: str | None = None,
    quick_starts: int | None = None,
) -> None:
    """Save the given fields of `RecoveryState` in `state_directory`, and keep the others.

    A write error is ignored: nothing depends on this file, and the journal reports disk failures.
    """
    fields = {
        "devices": devices,
        "last_good": last_good,
        "boot": boot,
        "quick_starts": quick_starts,
    }
    previous = load_recovery_state(state_directory)
    updated = previous.model_copy(
        update={name: value for name, value in fields.items() if value is not None}
    )
    if updated != previous:
        with suppress(OSError):
            updated.write(state_directory / RECOVERY_STATE_FILE)
