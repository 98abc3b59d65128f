"""The `models` directory: partial uploads, installed models, and their rollback targets."""

import hashlib
import re
import shutil
from collections.abc import Collection
from pathlib import Path

from appliance.common.errors import InputError, StorageError
from appliance.common.files import write_atomically
from appliance.control.framing import MAX_MODEL_BYTES
from appliance.control.transfer import compute_file_sha256
from appliance.detection.model_card import ModelCard, get_card_path
from appliance.detection.runtimes import detect_model_format
from appliance.journal.pruning import get_usable_bytes

# Format 1 of a rollback file is the earlier value of `detection.model` as plain UTF-8 text. It has
# no header, so the suffix identifies the format: another format must use another suffix.
ROLLBACK_SUFFIX_V1 = ".before"
REQUIRED_SPACE_FACTOR = 3  # the upload, its installed copy, and a margin
# Only these files are deleted: a technician can keep other models in the directory.
INSTALLED_NAME_PATTERN = re.compile(r"\.?[0-9a-f]{16}-[0-9a-f]{8}\..+")
UPLOAD_NAME_GLOB = "[0-9a-f]" * 64 + ".part"


def read_rollback_target(model_path: Path) -> str | None:
    """Return the value of `detection.model` that `model_path` replaced, or None if unknown."""
    path = model_path.with_suffix(ROLLBACK_SUFFIX_V1)
    return path.read_text(encoding="utf-8") if path.exists() else None


def write_rollback_target(model_path: Path, previous_model: str) -> None:
    """Save `previous_model` as the value of `detection.model` to use if `model_path` fails."""
    write_atomically(model_path.with_suffix(ROLLBACK_SUFFIX_V1), previous_model.encode())


class ModelStore:
    """The model files in `state_directory`. The caller must serialise all calls."""

    def __init__(self, state_directory: Path) -> None:
        self._directory = state_directory / "models"

    def append_chunk(self, sha256: str, size_bytes: int, offset: int, data: bytes) -> int:
        """Append `data` to the upload `sha256`, and return the number of bytes now stored.

        `data` is ignored unless `offset` is the end of the upload and it fits in `size_bytes`,
        so a repeated chunk has no effect.
        """
        path = self._get_upload_path(sha256)
        stored_bytes = path.stat().st_size if path.exists() else 0
        if not stored_bytes:
            self._prepare_upload(size_bytes)
        if offset == stored_bytes and stored_bytes + len(data) <= size_bytes:
            with path.open("ab") as file:
                stored_bytes += file.write(data)
        return stored_bytes

    def copy_upload(self, sha256: str, source_path: Path) -> None:
        """Use the file at `source_path` as the upload `sha256`."""
        path = self._get_upload_path(sha256)
        size_bytes = source_path.stat().st_size
        if size_bytes > MAX_MODEL_BYTES:
            raise InputError(f"{source_path.name} exceeds the limit of {MAX_MODEL_BYTES >> 20} MB")
        self._prepare_upload(size_bytes)
        shutil.copyfile(source_path, path)

    def commit_upload(self, card: ModelCard) -> Path:
        """Verify the upload that `card` describes, store both, and return the model's path."""
        upload_path = self._get_upload_path(card.sha256)
        if not upload_path.exists():
            raise InputError("the model file has not been uploaded")
        actual_sha256 = compute_file_sha256(upload_path)
        if actual_sha256 != card.sha256:
            upload_path.unlink()
            raise InputError(f"the file has SHA-256 {actual_sha256}, expected {card.sha256}")
        card_json = card.model_dump_json(exclude_none=True).encode()
        weights = upload_path.read_bytes()
        # The name includes the card's hash, so a new card never overwrites the one in use.
        name = f"{card.sha256[:16]}-{hashlib.sha256(card_json).hexdigest()[:8]}"
        model_path = self._directory / f"{name}.{detect_model_format(weights).lower()}"
        write_atomically(get_card_path(model_path), card_json)
        write_atomically(model_path, weights)
        upload_path.unlink()
        return model_path

    def delete_unused_models(self, used_paths: Collection[Path]) -> None:
        """Delete the files of installed models except `used_paths` and their rollback targets."""
        rollback_targets = filter(None, map(read_rollback_target, used_paths))
        kept_paths = {*used_paths, *map(Path, rollback_targets)}
        for path in self._directory.glob("*-*.*"):
            is_kept = any(kept.with_suffix(path.suffix) == path for kept in kept_paths)
            if not is_kept and INSTALLED_NAME_PATTERN.fullmatch(path.name):
                path.unlink()

    def _get_upload_path(self, sha256: str) -> Path:
        if not re.fullmatch("[0-9a-f]{64}", sha256):
            raise InputError("the model's sha256 is not 64 hexadecimal digits")
        return self._directory / f"{sha256}.part"

    def _prepare_upload(self, size_bytes: int) -> None:
        self._directory.mkdir(exist_ok=True)
        for path in self._directory.glob(UPLOAD_NAME_GLOB):
            path.unlink()
        if REQUIRED_SPACE_FACTOR * size_bytes > get_usable_bytes(self._directory.parent, 0):
            raise StorageError("the appliance has insufficient disk space for the model")
