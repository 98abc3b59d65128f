"""A zip writer that hashes each member and ends with a signed manifest."""

import io
import zipfile
from pathlib import Path

from appliance.audit.bundle import copy_with_digest
from appliance.audit.manifest import MANIFEST_MEMBER, SIGNATURE_MEMBER, BundleManifest, FileDigest
from appliance.journal.signing import Signer


class SignedArchiveWriter:
    """Adds members to `zip_file`, and signs their list with `signer`.

    Frame blocks and recordings are already compressed, so files are deflated only on request.
    `compress_all` requests it for every file.
    """

    def __init__(self, zip_file: zipfile.ZipFile, signer: Signer, compress_all: bool) -> None:
        self.public_key = signer.public_key
        self._zip_file = zip_file
        self.signer = signer
        self._compress_all = compress_all
        self._digests: dict[str, FileDigest] = {}

    def add_bytes(self, name: str, content: bytes) -> None:
        """Add `content` as the deflated member `name`."""
        self._write_member(name, content)
        self._digests[name] = copy_with_digest(io.BytesIO(content), None)

    def add_file(self, name: str, path: Path, always_compress: bool = False) -> None:
        """Add the file at `path` as member `name`. `always_compress` deflates it."""
        should_compress = always_compress or self._compress_all
        self._zip_file.compression = zipfile.ZIP_DEFLATED if should_compress else zipfile.ZIP_STORED
        with path.open("rb") as source, self._zip_file.open(name, "w", force_zip64=True) as target:
            self._digests[name] = copy_with_digest(source, target)

    def write_manifest(self, manifest: BundleManifest) -> None:
        """Write `manifest` with the digests of all added members, and its signature."""
        manifest = manifest.model_copy(update={"files": self._digests})
        content = manifest.model_dump_json(indent=1, by_alias=True).encode()
        self._write_member(MANIFEST_MEMBER, content)
        self._write_member(SIGNATURE_MEMBER, self.signer.sign_data("manifest", content))

    def _write_member(self, name: str, content: bytes) -> None:
        # Members are undated: a stopped clock reads 1970, which a zip file cannot represent.
        self._zip_file.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
