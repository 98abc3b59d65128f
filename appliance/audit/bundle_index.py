"""The verified reader of bundles, and the grouping of many bundles by journal."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from appliance.audit.bundle import (
    BundleArchive,
    BundleIntegrityError,
    find_bundle_paths,
    open_bundle,
)
from appliance.audit.manifest import APPLIANCE_MEMBER, BundleManifest, get_procedure_member
from appliance.audit.verification import find_failures


@dataclass(frozen=True)
class BundleReference:
    """A bundle's path and signed manifest. Each member is checked against it on extraction.

    Its methods raise `BundleIntegrityError`, with a message that names `path`.
    """

    path: Path
    manifest: BundleManifest

    @property
    def procedure_numbers(self) -> list[int]:
        """The procedures whose journal files are in the bundle, in ascending order."""
        numbers = self.manifest.procedure_numbers
        return sorted(n for n in numbers if get_procedure_member(n) in self.manifest.files)

    @property
    def warnings(self) -> list[str]:
        """A message if the appliance file was already damaged at the export."""
        if defect := self.manifest.defects.get(APPLIANCE_MEMBER):
            location = f"{self.path}: {APPLIANCE_MEMBER}"
            return [f"{location}: {defect} on the appliance, so times and settings may be wrong"]
        return []

    def verify_members(self) -> None:
        """Verify every member and hash chain. Damage from before the export is accepted."""
        with _open_named_bundle(self.path) as bundle:
            for failure in find_failures(bundle):
                if not failure.predates_export:
                    raise BundleIntegrityError(failure.text)

    def copy_members(self, target_paths: dict[str, Path]) -> None:
        """Write each member named in `target_paths` to its path, and check its hash."""
        with _open_named_bundle(self.path) as bundle:
            if bundle.manifest != self.manifest:
                raise BundleIntegrityError("it was replaced while it was being read")
            for name, target_path in target_paths.items():
                if name not in self.manifest.files:
                    raise BundleIntegrityError(f"{name} is not in the manifest")
                target_path.parent.mkdir(parents=True, exist_ok=True)
                with target_path.open("wb") as target:
                    if not bundle.copy_member(name, target):
                        raise BundleIntegrityError(f"{name} was edited")

    @contextmanager
    def extract_member(self, name: str) -> Iterator[Path]:
        """Yield the path of a temporary copy of member `name`, whose hash matches the manifest."""
        with tempfile.TemporaryDirectory() as directory:
            path = Path(directory, "member")
            self.copy_members({name: path})
            yield path

    @contextmanager
    def extract_procedure(self, number: int) -> Iterator[Path]:
        """Yield the path of a temporary, verified copy of the file of procedure `number`."""
        with self.extract_member(get_procedure_member(number)) as path:
            yield path

    def get_procedure_size(self, number: int) -> int:
        """Return the size in bytes of the file of procedure `number`."""
        return self.manifest.files[get_procedure_member(number)].bytes

    def count_intact_records(self, number: int) -> int:
        """Return the record count of procedure `number`, or 0 if it is absent or damaged."""
        name, manifest = get_procedure_member(number), self.manifest
        is_intact = name in manifest.files and name not in manifest.defects
        return manifest.heads[name].records if is_intact else 0


@contextmanager
def _open_named_bundle(path: Path) -> Iterator[BundleArchive]:
    """Open the bundle, and add `path` to the message of any integrity error."""
    try:
        with open_bundle(path) as bundle:
            yield bundle
    except BundleIntegrityError as error:
        raise BundleIntegrityError(f"{path} failed verification: {error}") from error


def read_bundle_reference(path: Path) -> BundleReference:
    """Verify the manifest signature of the bundle at `path`, and return a reference to it."""
    with _open_named_bundle(path) as bundle:
        return BundleReference(path, bundle.manifest)


def select_procedure_source(bundles: list[BundleReference], number: int) -> BundleReference | None:
    """Return the first of `bundles` with the most intact records of procedure `number`, if any."""
    bundle = max(bundles, key=lambda bundle: bundle.count_intact_records(number))
    return bundle if bundle.count_intact_records(number) else None


def _get_recency(bundle: BundleReference) -> tuple[int, int, datetime]:
    manifest = bundle.manifest
    return manifest.heads[APPLIANCE_MEMBER].records, len(manifest.earlier_keys), manifest.created


def group_bundles_by_journal(paths: list[Path]) -> list[list[BundleReference]]:
    """Return the bundles in the files and directories `paths`, by journal and newest first.

    Appliances are distinguished by key, not by name. Anyone can claim a journal ID, so a bundle
    with another key joins a group only if the group's newest bundle lists that key.
    """
    bundles = map(read_bundle_reference, find_bundle_paths(paths))
    groups: list[list[BundleReference]] = []
    groups_by_key: dict[tuple[str, str], list[BundleReference]] = {}
    for bundle in sorted(bundles, key=_get_recency, reverse=True):
        manifest = bundle.manifest
        if (manifest.key, manifest.journal) not in groups_by_key:
            groups.append([])
            for key in manifest.key, *manifest.earlier_keys:
                groups_by_key.setdefault((key, manifest.journal), groups[-1])
        groups_by_key[manifest.key, manifest.journal].append(bundle)
    return groups
