"""The signed manifest of a bundle, and the names of a bundle's members."""

from datetime import date
from typing import Annotated

from pydantic import (
    AwareDatetime,
    BaseModel,
    ConfigDict,
    Field,
    SerializerFunctionWrapHandler,
    model_serializer,
)

from appliance.journal.chain import INITIAL_HASH, ChainLink
from appliance.journal.store import APPLIANCE_FILE_NAME

BUNDLE_FORMAT = 1
MANIFEST_MEMBER = "manifest.json"
SIGNATURE_MEMBER = "manifest.sig"
TABLES_MEMBER = "tables.json"
SUMMARY_MEMBER = "summary.html"
APPLIANCE_MEMBER = f"journal/{APPLIANCE_FILE_NAME}"
PROCEDURE_MEMBER_PREFIX = "journal/procedure-"

Hex32 = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]


def get_procedure_member(number: int) -> str:
    """Return the member name of the journal file of procedure `number`."""
    return f"{PROCEDURE_MEMBER_PREFIX}{number:06}.sqlite"


def get_report_member(number: int) -> str:
    """Return the member name of the report of procedure `number`."""
    return f"reports/procedure-{number:06}.html"


class ManifestModel(BaseModel):
    """Base of the manifest's models. An `alias` is the stored JSON key."""

    model_config = ConfigDict(frozen=True, extra="forbid", populate_by_name=True)


class ExportSelection(ManifestModel):
    """What to export. Without days or procedure numbers, that is the whole journal.

    `records` adds the journal files: a bundle without them is a summary. `pixels` adds the
    recordings, and `notes` the free text and file names.
    """

    first_day: date | None = None
    last_day: date | None = None
    procedures: list[int] | None = None
    records: bool = True
    pixels: bool = False
    notes: bool = False

    @model_serializer(mode="wrap")
    def _omit_default_notes(self, serialize: SerializerFunctionWrapHandler):  # type: ignore[no-untyped-def]
        """Release 0.3.0 refuses unknown keys. A return annotation would replace the schema."""
        values = serialize(self)
        if not self.notes:
            values.pop("notes", None)
        return values


class FileDigest(ManifestModel):
    """The size and hash of a member."""

    bytes: int
    sha256: Hex32


class ChainHead(ManifestModel):
    """The record count and the last hash of a chain."""

    records: int
    hash: Hex32

    @classmethod
    def from_link(cls, last_link: ChainLink | None) -> "ChainHead":
        """Return the head at `last_link`. A malformed hash is left for verification to report."""
        if last_link is None:
            return cls(records=0, hash=INITIAL_HASH.hex())
        is_well_formed = len(last_link.hash) == len(INITIAL_HASH)
        link_hash = last_link.hash if is_well_formed else INITIAL_HASH
        return cls(records=last_link.sequence, hash=link_hash.hex())


class BundleManifest(ManifestModel):
    """The contents of a bundle.

    Attributes:
        format: The bundle format version.
        version: The release that wrote the bundle.
        key: The public key that signs the manifest.
        earlier_keys: The keys that signed records before the key file was lost.
        journal: The journal ID, from the first record's hash. A new journal has a new ID.
        closed: The procedures in `heads` that had been closed.
        heads: The chain heads by member name, also in a summary bundle.
        defects: Damage that the journal files had before the export, by member name.
        files: The digest of every member except the manifest and its signature.
    """

    format: int = BUNDLE_FORMAT
    version: str
    appliance_name: str = Field(alias="box")
    room: str
    time_zone: str
    key: Hex32
    earlier_keys: list[Hex32]
    journal: str
    created: AwareDatetime = Field(alias="made")
    selection: ExportSelection
    closed: list[int]
    heads: dict[str, ChainHead]
    defects: dict[str, str] = Field(alias="flaws")
    files: dict[str, FileDigest]

    @property
    def procedure_numbers(self) -> list[int]:
        """The numbers of the procedures that have a chain head."""
        names = (name.removeprefix(PROCEDURE_MEMBER_PREFIX) for name in self.heads)
        stems = (name.removesuffix(".sqlite") for name in names)
        return [int(stem) for stem in stems if stem.isdecimal()]
