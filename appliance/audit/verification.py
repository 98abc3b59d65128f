"""Verification of a bundle against its signed manifest."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from pydantic import Field

from appliance.audit.bundle import BundleArchive, BundleIntegrityError, open_bundle
from appliance.audit.chain_verification import find_first_defect
from appliance.audit.manifest import (
    MANIFEST_MEMBER,
    SIGNATURE_MEMBER,
    BundleManifest,
    get_procedure_member,
)


@dataclass(frozen=True)
class VerificationFailure:
    """One failed check.

    Attributes:
        file: The member's name.
        text: The message, which includes that name.
        record: The sequence number of the first invalid record, for a hash chain.
        predates_export: The bundle is a faithful copy of a journal that was already damaged.
    """

    file: str
    text: str
    record: int | None = None
    predates_export: Annotated[bool, Field(serialization_alias="on_the_box")] = False


@dataclass(frozen=True)
class VerificationResult:
    """The failures of a bundle. `manifest` is None if the manifest itself failed."""

    manifest: BundleManifest | None
    failures: list[VerificationFailure]

    @property
    def is_faithful_copy(self) -> bool:
        """Whether the bundle is unchanged since its export."""
        return all(failure.predates_export for failure in self.failures)

    @property
    def verified_procedures(self) -> list[int]:
        """The closed procedures whose records are in the bundle, complete and intact."""
        if not (self.manifest and self.is_faithful_copy):
            return []
        intact = set(self.manifest.files) - {failure.file for failure in self.failures}
        return [number for number in self.manifest.closed if get_procedure_member(number) in intact]


def _create_earlier_failure(
    name: str, defect: str, sequence: int | None = None
) -> VerificationFailure:
    text = f"{name}: {defect} (before the export)"
    return VerificationFailure(name, text, sequence, predates_export=True)


def _verify_member(bundle: BundleArchive, name: str) -> VerificationFailure | None:
    manifest = bundle.manifest
    if head := manifest.heads.get(name):
        with bundle.extract_unverified(name) as (path, matches_manifest):
            defect = find_first_defect(path, head, [manifest.key, *manifest.earlier_keys])
        if defect and matches_manifest:
            return _create_earlier_failure(name, str(defect), defect.sequence)
        if defect:
            return VerificationFailure(name, f"{name}: {defect}", defect.sequence)
    else:
        matches_manifest = bundle.copy_member(name, None)
    if not matches_manifest:
        return VerificationFailure(name, f"{name} was edited")
    if name in manifest.defects:
        return _create_earlier_failure(name, manifest.defects[name])
    return None


def find_failures(bundle: BundleArchive) -> Iterator[VerificationFailure]:
    """Yield a failure for each member of `bundle` that is damaged, missing, added or repeated."""
    manifest = bundle.manifest
    for name in manifest.files:
        try:
            if failure := _verify_member(bundle, name):
                yield failure
        except BundleIntegrityError as error:
            yield VerificationFailure(name, str(error))
    for name, defect in manifest.defects.items():
        if name not in manifest.files:
            yield _create_earlier_failure(name, defect)
    for name, count in Counter(bundle.member_names).items():
        if name not in manifest.files and name not in (MANIFEST_MEMBER, SIGNATURE_MEMBER):
            yield VerificationFailure(name, f"{name!r} was added: the manifest does not list it")
        elif count > 1:
            yield VerificationFailure(name, f"{name} is in the zip {count} times")


def verify_bundle(path: Path) -> VerificationResult:
    """Verify the bundle at `path`. Raise `InputError` if it is no bundle or has a newer format."""
    try:
        with open_bundle(path) as bundle:
            return VerificationResult(bundle.manifest, list(find_failures(bundle)))
    except BundleIntegrityError as error:
        return VerificationResult(None, [VerificationFailure(MANIFEST_MEMBER, str(error))])
