"""The result of a verification, as JSON and as text."""

from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field, JsonValue

from appliance.audit.manifest import BundleManifest
from appliance.audit.verification import VerificationFailure, VerificationResult
from appliance.common.formatting import escape_control_characters
from appliance.journal.signing import compute_fingerprint

MAX_LISTED_FAILURES = 20


class BundleContents(BaseModel):
    """What a verified manifest states. A `serialization_alias` is the JSON key."""

    model_config = ConfigDict(frozen=True)

    appliance_name: str = Field(serialization_alias="box")
    room: str
    fingerprint: str
    earlier_fingerprints: list[str]
    created: str = Field(serialization_alias="made")
    summary_only: bool
    with_pixels: bool
    procedures: list[int]
    record_count: int = Field(serialization_alias="records")
    file_count: int = Field(serialization_alias="files")


class VerificationReport(BaseModel):
    """The outcome for the file `bundle`. `contents` is None if the manifest failed."""

    model_config = ConfigDict(frozen=True)

    bundle: str
    contents: BundleContents | None
    failures: list[VerificationFailure]

    @property
    def ok(self) -> bool:
        """Whether the bundle passed."""
        return not self.failures

    def to_json_object(self) -> dict[str, JsonValue]:
        """Return the document that `--json` prints."""
        values = self.model_dump(by_alias=True)
        contents = values["contents"] or {}
        return {"bundle": self.bundle, "ok": self.ok, **contents, "problems": values["failures"]}


def escape_line(text: str) -> str:
    """Return `text` as one printable line, so that a bundle's text cannot forge a line."""
    return escape_control_characters(text).replace("\n", "\\n")


def _describe_contents(manifest: BundleManifest) -> BundleContents:
    verified_heads = manifest.heads.values() if manifest.selection.records else ()
    return BundleContents(
        appliance_name=manifest.appliance_name,
        room=manifest.room,
        fingerprint=compute_fingerprint(manifest.key),
        earlier_fingerprints=[compute_fingerprint(key) for key in manifest.earlier_keys],
        created=manifest.created.isoformat(),
        summary_only=not manifest.selection.records,
        with_pixels=any(name.startswith("recordings/") for name in manifest.files),
        procedures=manifest.procedure_numbers,
        record_count=sum(head.records for head in verified_heads),
        file_count=len(manifest.files),
    )


def build_verification_report(path: Path, result: VerificationResult) -> VerificationReport:
    """Return the report of `result` for the bundle at `path`."""
    contents = _describe_contents(result.manifest) if result.manifest else None
    return VerificationReport(bundle=str(path), contents=contents, failures=result.failures)


def format_verification_report(report: VerificationReport) -> str:
    """Return `report` as lines of text that are safe for a terminal."""
    lines = [f"{report.bundle}: {'verified' if report.ok else 'FAILED'}"]
    lines += [f"  {failure.text}" for failure in report.failures[:MAX_LISTED_FAILURES]]
    if len(report.failures) > MAX_LISTED_FAILURES:
        lines.append(f"  and {len(report.failures) - MAX_LISTED_FAILURES} more")
    if contents := report.contents:
        name, room = contents.appliance_name or "unnamed", contents.room or "unnamed"
        records = "a summary only" if contents.summary_only else f"{contents.record_count} records"
        pixels = "WITH PIXELS" if contents.with_pixels else "no pixels"
        lines += [
            f"Appliance:   {name}, room {room}",
            f"Procedures:  {len(contents.procedures)} ({records}, {pixels})",
            f"Fingerprint: {contents.fingerprint}",
        ]
        lines += [f"Earlier key: {key} (THE KEY CHANGED)" for key in contents.earlier_fingerprints]
    return "\n".join(map(escape_line, lines))
