"""Access to a bundle's zip archive. No member is trusted before its signature or hash matches."""

import hashlib
import lzma
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, NamedTuple

from pydantic import ValidationError
from pydantic_core import from_json

from appliance.audit.manifest import (
    BUNDLE_FORMAT,
    MANIFEST_MEMBER,
    SIGNATURE_MEMBER,
    SUMMARY_MEMBER,
    TABLES_MEMBER,
    BundleManifest,
    FileDigest,
)
from appliance.common.errors import InputError, format_validation_error
from appliance.journal.signing import verify_signature

MAX_MANIFEST_BYTES = 64 << 20
MAX_SIGNATURE_BYTES = 1024
# A member that has grown by up to this size is still extracted, to diagnose the edit.
MAX_GROWTH_BYTES = 64 << 20
COPY_CHUNK_BYTES = 1 << 20
ZIP_MAGIC = b"PK\x03\x04"
TOP_LEVEL_MEMBERS = (MANIFEST_MEMBER, SIGNATURE_MEMBER, TABLES_MEMBER, SUMMARY_MEMBER)
ZIP_ERRORS = (
    zipfile.BadZipFile,
    zlib.error,
    lzma.LZMAError,
    EOFError,
    RuntimeError,
    ValueError,
    OverflowError,
)


class BundleIntegrityError(InputError):
    """A bundle, or one of its members, fails verification. The message names the file."""


class ExtractedMember(NamedTuple):
    """A temporary copy of a member, and whether its size and hash match the manifest."""

    path: Path
    matches_manifest: bool


def copy_with_digest(source: IO[bytes], target: IO[bytes] | None) -> FileDigest:
    """Read `source` to its end, write it to `target` if given, and return its size and hash."""
    digest, size_bytes = hashlib.sha256(), 0
    while chunk := source.read(COPY_CHUNK_BYTES):
        digest.update(chunk)
        size_bytes += len(chunk)
        if target:
            target.write(chunk)
    return FileDigest(bytes=size_bytes, sha256=digest.hexdigest())


def _is_archiver_metadata(name: str) -> bool:
    """Return whether `name` is a directory entry or a macOS file, which repacking a zip adds."""
    file_name = name.rpartition("/")[2]
    is_resource_fork = name.startswith("__MACOSX/") and file_name.startswith("._")
    return is_resource_fork or file_name in ("", ".DS_Store")


class BundleArchive:
    """The open zip `archive` at `path`, whose manifest signature has been verified.

    `member_names` are relative to the manifest's directory, since repacking can add a parent.
    """

    def __init__(self, archive: zipfile.ZipFile, path: Path) -> None:
        self.path = path
        self._archive = archive
        names = [name for name in archive.namelist() if not _is_archiver_metadata(name)]
        known_names = [name for name in names if name.rpartition("/")[2] in TOP_LEVEL_MEMBERS]
        if not known_names:
            raise InputError(f"{path} is not an Endowatch bundle: it has no {MANIFEST_MEMBER}")
        parent, separator, _ = min(known_names, key=len).rpartition("/")
        self._prefix = parent + separator
        self.member_names = [name.removeprefix(self._prefix) for name in names]
        self.manifest = self._read_manifest()

    def copy_member(self, name: str, target: IO[bytes] | None) -> bool:
        """Write member `name` to `target` if given. Return whether it matches the manifest."""
        expected = self.manifest.files[name]
        with self._open_member(name, expected.bytes + MAX_GROWTH_BYTES) as source:
            return copy_with_digest(source, target) == expected

    @contextmanager
    def extract_unverified(self, name: str) -> Iterator[ExtractedMember]:
        """Yield a temporary copy of member `name`, even if it does not match the manifest."""
        with tempfile.TemporaryDirectory() as directory:
            path = Path(directory, "member")
            with path.open("wb") as target:
                matches_manifest = self.copy_member(name, target)
            yield ExtractedMember(path, matches_manifest)

    @contextmanager
    def _open_member(self, name: str, max_bytes: int) -> Iterator[IO[bytes]]:
        try:
            info = self._archive.getinfo(self._prefix + name)
        except KeyError:
            raise BundleIntegrityError(f"{name} is missing") from None
        if info.file_size > max_bytes:
            raise BundleIntegrityError(f"{name} was edited: its size exceeds {max_bytes} bytes")
        try:
            if info.header_offset < 0 or info.compress_type == zipfile.ZIP_BZIP2:
                raise ValueError("its zip directory entry is invalid")
            with self._archive.open(info) as source:
                yield source
        except ZIP_ERRORS as error:
            raise BundleIntegrityError(f"{name} is damaged: {error}") from error

    def _read_manifest(self) -> BundleManifest:
        with self._open_member(MANIFEST_MEMBER, MAX_MANIFEST_BYTES) as file:
            text = file.read()
        with self._open_member(SIGNATURE_MEMBER, MAX_SIGNATURE_BYTES) as file:
            signature = file.read()
        try:
            document = from_json(text)
            public_key, version = str(document["key"]), int(document["format"])
        except (ValueError, TypeError, KeyError) as error:
            message = f"{MANIFEST_MEMBER} was edited: it cannot be parsed"
            raise BundleIntegrityError(message) from error
        if not verify_signature(public_key, "manifest", text, signature):
            message = f"{MANIFEST_MEMBER} was edited: {SIGNATURE_MEMBER} does not match it"
            raise BundleIntegrityError(message)
        if version > BUNDLE_FORMAT:
            raise InputError(f"{self.path} is in bundle format {version}, from a newer Endowatch")
        try:
            return BundleManifest.model_validate_json(text)
        except ValidationError as error:
            message = f"{MANIFEST_MEMBER} is not valid: {format_validation_error(error)}"
            raise BundleIntegrityError(message) from error


@contextmanager
def open_bundle(path: Path) -> Iterator[BundleArchive]:
    """Yield the bundle at `path`.

    Raises:
        BundleIntegrityError: The zip file is damaged, or the manifest fails verification.
        InputError: The file is not a bundle, or has a newer format.
    """
    with ExitStack() as stack:
        file = stack.enter_context(path.open("rb"))
        has_zip_magic = file.read(len(ZIP_MAGIC)) == ZIP_MAGIC
        try:
            archive = stack.enter_context(zipfile.ZipFile(file))
        except ZIP_ERRORS as error:
            if has_zip_magic:
                raise BundleIntegrityError("the zip file is truncated or damaged") from error
            raise InputError(f"{path} is not an Endowatch bundle: it is not a zip file") from error
        yield BundleArchive(archive, path)


def find_bundle_paths(paths: list[Path]) -> list[Path]:
    """Return `paths` without duplicates, with each directory replaced by the zip files under it."""
    bundle_paths: list[Path] = []
    for path in paths:
        matches = sorted(path.rglob("[!.]*.[zZ][iI][pP]")) if path.is_dir() else [path]
        if not matches:
            raise InputError(f"{path} contains no bundle")
        bundle_paths += matches
    return list(dict.fromkeys(bundle_paths))
