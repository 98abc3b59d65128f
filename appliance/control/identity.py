"""`box.json`: the appliance's name, time zone and passphrase key."""

import secrets
from pathlib import Path

from pydantic import Field, ValidationError

from appliance.common.errors import InputError, format_validation_error
from appliance.common.state_file import StateFile
from appliance.control.passphrase import derive_key

IDENTITY_FILE = "box.json"


class ApplianceIdentity(StateFile):
    """The schema of `box.json`. `endowatch setup` writes it; `ctl save` never copies it.

    `salt` and `key` are hexadecimal, and empty until a passphrase is set.
    """

    name: str = ""
    room: str = ""
    time_zone: str = "UTC"
    salt: str = Field("", pattern="^([0-9a-f]{32})?$")
    key: str = Field("", pattern="^([0-9a-f]{64})?$", repr=False)

    def with_passphrase(self, passphrase: str) -> "ApplianceIdentity":
        """Return a copy with a new random salt and the key derived from `passphrase`."""
        salt = secrets.token_hex(16)
        return self.model_copy(update={"salt": salt, "key": derive_key(passphrase, salt).hex()})


def load_identity(state_directory: Path) -> ApplianceIdentity:
    """Return the identity in `state_directory`, or an empty one if the file does not exist.

    Raises `InputError` if the file is corrupt or has an unsupported format.
    """
    path = state_directory / IDENTITY_FILE
    try:
        return ApplianceIdentity.model_validate_json(path.read_bytes())
    except FileNotFoundError:
        return ApplianceIdentity()
    except ValidationError as error:
        # The cause is dropped because its text can contain the key.
        raise InputError(
            f"{path} is corrupt or from a newer release: {format_validation_error(error)}"
        ) from None


def save_identity(state_directory: Path, identity: ApplianceIdentity) -> None:
    """Write `identity` to `state_directory` atomically."""
    identity.write(state_directory / IDENTITY_FILE)
