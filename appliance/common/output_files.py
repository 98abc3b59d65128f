"""Writing of a command's output files: atomically, and never over a file that is not its own.

The user's cache directory holds a digest of each output, which proves later that the file is
unmodified. An existing file with that digest is replaced. One that has only the format's signature
may have been edited, so a copy is kept. Any other file is refused.
"""

import hashlib
import logging
import os
import re
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from appliance.common.errors import InputError
from appliance.common.files import back_up_file, get_cache_directory, sync_directory

SIGNATURE_WINDOW_BYTES = 4096
DIGEST_BLOCK_BYTES = 1 << 20

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class OutputFormat:
    """A kind of file that a command replaces when it runs again.

    Attributes:
        command: The name of the command that writes it.
        signature: A regular expression that matches within the first `SIGNATURE_WINDOW_BYTES`.
        needs_suffix: Whether the writer selects its encoding by the suffix of the path.
    """

    command: str
    signature: bytes
    needs_suffix: bool = False


def check_output_path(path: Path | None, output_format: OutputFormat | None = None) -> None:
    """Raise `InputError` if `path` exists and is not an earlier output in `output_format`.

    Without `output_format`, every existing file is refused. A `path` of None passes.
    """
    if path is None or not path.exists():
        return
    if path.is_dir():
        raise InputError(f"{path} is a directory; name a file")
    if output_format is None:
        raise InputError(f"{path} exists already; name another file")
    if not path.is_file():  # A pipe or a device has no contents to lose.
        return
    if not os.access(path, os.W_OK):
        raise InputError(f"{path} is read-only; name another file")
    with path.open("rb") as file:
        prefix = file.read(SIGNATURE_WINDOW_BYTES)
    has_signature = not prefix or re.search(output_format.signature, prefix)
    if not has_signature and not _is_unmodified_output(path.resolve(), output_format):
        raise InputError(
            f"this would overwrite {path}, which `{output_format.command}` did not write;"
            " name another file"
        )


@contextmanager
def stage_output(path: Path, output_format: OutputFormat | None = None) -> Iterator[Path]:
    """Yield an empty temporary file, which becomes `path` if the block raises no exception.

    The parent directory is created if necessary. `check_output_path(path, output_format)` is
    applied before and after the block.
    """
    check_output_path(path, output_format)
    if path.exists() and not path.is_file():
        yield path
        return
    target_path = path.resolve()
    target_path.parent.mkdir(parents=True, exist_ok=True)
    suffix = path.suffix if output_format and output_format.needs_suffix else ""
    staged_path = target_path.with_name(f".endowatch-{secrets.token_hex(8)}.part{suffix}")
    try:
        staged_path.touch(exist_ok=False)
    except OSError as error:  # The temporary name means nothing to the user.
        raise OSError(error.errno, error.strerror, str(path)) from error
    try:
        yield staged_path
        check_output_path(path, output_format)
        _commit_output(staged_path, target_path, output_format)
    finally:
        staged_path.unlink(missing_ok=True)


def write_output(path: Path, text: str, output_format: OutputFormat | None = None) -> None:
    """Write `text` to `path` as UTF-8, by the rules of `stage_output` for `output_format`."""
    with stage_output(path, output_format) as staged_path:
        staged_path.write_text(text, encoding="utf-8", errors="backslashreplace")


def _commit_output(staged_path: Path, path: Path, output_format: OutputFormat | None) -> None:
    with staged_path.open("r+b") as file:
        os.fsync(file.fileno())
    digest = ""
    if output_format:
        digest = _compute_digest(staged_path, output_format)
        if path.exists():
            _back_up_if_modified(path, output_format, digest)
            with suppress(OSError):  # FAT has no permission bits.
                shutil.copymode(path, staged_path)
    staged_path.replace(path)
    with suppress(OSError):  # Some network file systems cannot sync a directory.
        sync_directory(path.parent)
    if digest:
        with suppress(OSError, RuntimeError):  # Without the digest, the next run keeps a copy.
            digest_path = _get_digest_path(path)
            digest_path.parent.mkdir(parents=True, exist_ok=True)
            digest_path.write_bytes(digest.encode())


def _back_up_if_modified(path: Path, output_format: OutputFormat, new_digest: str) -> None:
    if not path.stat().st_size:
        return
    if _compute_digest(path, output_format) not in (new_digest, _read_stored_digest(path)):
        backup_path = back_up_file(path, "earlier")
        logger.warning("Note: %s may have been edited, so it is kept as %s.", path, backup_path)


def _is_unmodified_output(path: Path, output_format: OutputFormat) -> bool:
    stored_digest = _read_stored_digest(path)
    return bool(stored_digest) and stored_digest == _compute_digest(path, output_format)


def _compute_digest(path: Path, output_format: OutputFormat) -> str:
    digest = hashlib.sha256(f"{output_format.command}\n".encode())
    with path.open("rb") as file:
        while block := file.read(DIGEST_BLOCK_BYTES):
            digest.update(block)
    return digest.hexdigest()


def _get_digest_path(path: Path) -> Path:
    """The file is named by a hash, because `path` can contain a patient's name."""
    return get_cache_directory() / "outputs" / hashlib.sha256(os.fsencode(path)).hexdigest()


def _read_stored_digest(path: Path) -> str:
    try:
        return _get_digest_path(path).read_text(encoding="ascii", errors="replace")
    except (OSError, RuntimeError):  # `Path.home` raises the second if there is no home directory.
        return ""
