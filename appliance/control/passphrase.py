"""Passphrase input, key derivation and message authentication. The passphrase is never sent."""

import getpass
import hmac
import os
import sys
import unicodedata
from pathlib import Path

from appliance.common.errors import InputError

PASSPHRASE_VARIABLE = "ENDOWATCH_PASSPHRASE"
MIN_PASSPHRASE_LENGTH = 10
MAX_PASSPHRASE_LENGTH = 1000
PASSPHRASE_INPUT_HINT = f"type it at a terminal, or use --passphrase-file or {PASSPHRASE_VARIABLE}"


def derive_key(passphrase: str, salt: str) -> bytes:
    """Return the 32-byte scrypt key of `passphrase` with the hexadecimal `salt`."""
    # hashlib.scrypt is missing from some Python builds for macOS.
    from cryptography.hazmat.primitives.kdf.scrypt import Scrypt

    # Keyboards produce accented letters in either composed or decomposed form.
    normalized = unicodedata.normalize("NFKC", passphrase)
    scrypt = Scrypt(bytes.fromhex(salt), length=32, n=1 << 15, r=8, p=1)
    return scrypt.derive(normalized.encode(errors="surrogateescape"))


def compute_mac(key: bytes, nonce: str, sequence_number: int, body: bytes) -> str:
    """Return the hexadecimal HMAC-SHA-256 of `nonce`, `sequence_number` and `body` with `key`."""
    return hmac.digest(key, f"{nonce} {sequence_number} ".encode() + body, "sha256").hex()


def read_passphrase(file: Path | None) -> str:
    """Return the first line of `file`. With no file, return `PASSPHRASE_VARIABLE`, if it is set."""
    if not file:
        return os.environ.get(PASSPHRASE_VARIABLE, "").strip()
    try:
        with file.open(encoding="utf-8-sig") as stream:
            passphrase = stream.readline(MAX_PASSPHRASE_LENGTH + 1).strip()
    except UnicodeDecodeError as error:
        raise InputError(f"{file} is not UTF-8 text; save it as UTF-8") from error
    if not passphrase:
        raise InputError(f"{file} has no passphrase on its first line")
    return passphrase


def prompt_for_passphrase(prompt: str) -> str:
    """Show `prompt` and return the typed passphrase. It is empty if there is no terminal."""
    return getpass.getpass(prompt).strip() if sys.stdin.isatty() else ""
