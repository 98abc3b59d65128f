"""The random token that identifies an enrolled USB drive."""

import hashlib
import os
import secrets
from pathlib import Path

from appliance.common.errors import InputError

USB_TOKEN_FILE = "endowatch-stick.txt"
TOKEN_LENGTH = 64
MAX_TOKEN_FILE_BYTES = 200


def read_token_digest(drive_directory: Path) -> str | None:
    """Return the SHA-256 of the token in `drive_directory`, or None if there is no valid token.

    An appliance stores only this digest, from which the token cannot be reconstructed.
    """
    path = drive_directory / USB_TOKEN_FILE
    if not path.is_file():
        return None
    with path.open("rb") as file:
        token = file.read(MAX_TOKEN_FILE_BYTES).strip()
    return hashlib.sha256(token).hexdigest() if len(token) >= TOKEN_LENGTH else None


def ensure_token(drive_directory: Path) -> str:
    """Create a token in `drive_directory` if there is none, and return its digest.

    An existing token is kept, so one drive can be enrolled with several appliances.
    """
    if not drive_directory.is_dir():
        raise InputError(f"{drive_directory} is not a directory; name the USB drive's root")
    path = drive_directory / USB_TOKEN_FILE
    if not path.exists():
        with path.open("x") as file:
            file.write(secrets.token_hex(TOKEN_LENGTH // 2) + "\n")
            file.flush()
            os.fsync(file.fileno())
    digest = read_token_digest(drive_directory)
    if not digest:
        raise InputError(f"{path} holds no valid token; delete it and enrol the USB drive again")
    return digest
