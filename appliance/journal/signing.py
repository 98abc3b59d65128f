"""The appliance's Ed25519 signing key, and signature verification."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path
from typing import Literal

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from appliance.common.errors import InputError
from appliance.common.files import find_unused_path, sync_directory

KEY_FILE_NAME = "signing.key"

# The purpose is part of the signed message, so a signature is valid for one purpose only.
SignaturePurpose = Literal["record", "manifest"]


def _build_message(purpose: SignaturePurpose, data: bytes) -> bytes:
    return f"endowatch {purpose}\n".encode() + data


class Signer:
    """Signs with the private key in `key_path`. `public_key` is in hexadecimal."""

    def __init__(self, key_path: Path) -> None:
        try:
            self._private_key = Ed25519PrivateKey.from_private_bytes(key_path.read_bytes())
        except ValueError as error:
            raise InputError(f"{key_path} is not a signing key") from error
        self.public_key = self._private_key.public_key().public_bytes_raw().hex()

    @classmethod
    def load_or_create(cls, key_path: Path) -> "Signer":
        """Return a signer for `key_path`, creating the key if needed. A corrupt file is renamed."""
        if key_path.exists():
            with suppress(InputError):
                return cls(key_path)
            # An empty file is left by an earlier attempt on a full disk, and is not kept.
            if key_path.stat().st_size:
                key_path.rename(find_unused_path(key_path.with_suffix(".corrupt")))
        with open(key_path, "wb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            file.write(Ed25519PrivateKey.generate().private_bytes_raw())
            file.flush()
            os.fsync(file.fileno())
        sync_directory(key_path.parent)  # Records are unverifiable if a power cut loses their key.
        return cls(key_path)

    def sign_data(self, purpose: SignaturePurpose, data: bytes) -> bytes:
        """Return the signature of `data` for `purpose`."""
        return self._private_key.sign(_build_message(purpose, data))

    def sign_record(self, link_hash: bytes) -> bytes:
        """Return the signature of a record's `link_hash`."""
        return self.sign_data("record", link_hash)


def load_journal_signer(journal_directory: Path) -> Signer:
    """Return the signer whose key is in `journal_directory` (a replay) or in its parent."""
    for directory in (journal_directory, journal_directory.resolve().parent):
        if (directory / KEY_FILE_NAME).is_file():
            return Signer(directory / KEY_FILE_NAME)
    raise InputError(
        f"there is no {KEY_FILE_NAME} in {journal_directory} or in its parent directory; "
        "export on the appliance that wrote the journal"
    )


def verify_signature(
    public_key: str, purpose: SignaturePurpose, data: bytes, signature: bytes | None
) -> bool:
    """Return whether `signature` is that of `data` for `purpose` by hexadecimal `public_key`."""
    try:
        key = Ed25519PublicKey.from_public_bytes(bytes.fromhex(public_key))
        key.verify(signature or b"", _build_message(purpose, data))
    except (InvalidSignature, ValueError):
        return False
    return True


def compute_fingerprint(public_key: str) -> str:
    """Return the first 128 bits of the SHA-256 of `public_key`, in groups of four digits."""
    return hashlib.sha256(bytes.fromhex(public_key)).digest()[:16].hex("-", 2)
