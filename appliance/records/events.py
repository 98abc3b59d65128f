"""The schema of every journal record. No record contains pixels or a patient's name.

A field is stored under its `alias` if it has one, and otherwise under its name. To rename a field,
give it its old name as an alias. Frame timestamps (`time_us`) are in microseconds.
"""

from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import Field

from appliance.records.debouncer_state import DebouncerState
from appliance.records.enums import Landmark, StateName, Tone
from appliance.records.frame_events import FrameEvent

PruneCategory = Literal["recording", "exported journal", "unexported journal"]


@dataclass(frozen=True)
class StartupRecord:
    """The daemon or a replay started. Frame and track numbers start again after it."""

    version: str
    mode: Literal["live", "replay", "paced replay"]
    kind: Literal["started"] = "started"

    def get_origin_us(self, started_us: int) -> int:
        """Return the monotonic time of frame timestamp 0. A replay counts from `started_us`."""
        return 0 if self.mode == "live" else started_us


@dataclass(frozen=True)
class SettingsRecord:
    """Settings snapshot `number` took effect, with `values` by dotted key."""

    number: int
    values: dict[str, Any]
    kind: Literal["settings"] = "settings"


@dataclass(frozen=True)
class ModelRecord:
    """The detector loaded the model with hash `sha256`."""

    sha256: str
    runtime: str
    runtime_version: str
    proposer_sha256: str = ""  # in a cascade, where the other fields describe the verifier
    kind: Literal["model"] = "model"


@dataclass(frozen=True)
class VideoModeRecord:
    """The source's size and pixel `format`, from `frame` onwards."""

    frame: int
    time_us: int
    width: int
    height: int
    format: str
    kind: Literal["video"] = "video"


@dataclass(frozen=True)
class StateRecord:
    """The system state, from `frame` onwards."""

    frame: int
    time_us: int
    state: StateName
    cause: str
    kind: Literal["state"] = "state"


@dataclass(frozen=True)
class ToneRecord:
    """A tone was due at `frame`. It was not `sounded` without an open speaker, or at volume 0."""

    frame: int
    time_us: int
    tone: Tone
    sounded: bool = True
    kind: Literal["tone"] = "tone"


@dataclass(frozen=True)
class FrameBlock:
    """Half a second of the debouncer's events. `initial_state` makes the block self-contained."""

    initial_state: DebouncerState = field(metadata={"alias": "before"})
    events: list[Annotated[FrameEvent, Field(discriminator="kind")]] = field(
        metadata={"alias": "steps"}
    )
    kind: Literal["frames"] = "frames"


@dataclass(frozen=True)
class LandmarkRecord:
    """A landmark was reached. `scope out` is written some seconds after its `time_us`."""

    time_us: int
    landmark: Landmark
    kind: Literal["landmark"] = "landmark"


class CleansingSample(NamedTuple):
    """The `clean` fraction of one frame's mucosa and its `grade`; both None if it is ungradable.

    `pixels` is the number of classified pixels, which is the sample's weight in the median.
    """

    time_us: int
    clean: float | None
    grade: int | None
    pixels: int


@dataclass(frozen=True)
class CleansingRecord:
    """About a second of cleansing `samples`, and the values that the gauge showed after them."""

    profile: str
    samples: list[CleansingSample]
    clean: float | None
    grade: int | None
    from_caecum: bool
    kind: Literal["cleansing"] = "cleansing"


@dataclass(frozen=True)
class ProcedureOpenedRecord:
    """A procedure was opened. This is in the appliance file, and first in the procedure file."""

    procedure: int
    kind: Literal["opened"] = "opened"


@dataclass(frozen=True)
class ProcedureClosedRecord:
    """A procedure was closed. Its chain has `records` records, and the last hash `head`."""

    procedure: int
    records: int
    head: str
    kind: Literal["closed"] = "closed"


@dataclass(frozen=True)
class GapRecord:
    """The numbers of frame blocks and of other records that could not be stored."""

    frame_blocks: int
    events: int
    kind: Literal["gap"] = "gap"


@dataclass(frozen=True)
class TimingRecord:
    """Frame counts and delays over a few `seconds` of live video.

    `dropped` frames were captured, but replaced before they were read. Each delay is measured from
    capture, and given as the median, the 99th percentile and the maximum.
    """

    seconds: float
    frames: int
    dropped: int
    analysed: int
    video_delay_ms: tuple[float, float, float]
    result_delay_ms: tuple[float, float, float]
    kind: Literal["timing"] = "timing"


@dataclass(frozen=True)
class ExportRecord:
    """These `procedures` have a verified copy at `destination`, so they are pruned first."""

    procedures: list[int]
    destination: str = field(default="", metadata={"alias": "to"})
    kind: Literal["exported"] = "exported"


@dataclass(frozen=True)
class PruneRecord:
    """A file of `procedure` was deleted to keep the reserve of free disk space."""

    procedure: int
    category: PruneCategory = field(metadata={"alias": "what"})
    size_bytes: int = field(metadata={"alias": "bytes"})
    kind: Literal["pruned"] = "pruned"


@dataclass(frozen=True)
class IdentityRecord:
    """The appliance that writes the journal, and the public `key` that signs it.

    `passphrase_id` is random, and changes whenever the passphrase is set.
    """

    appliance_name: str = field(metadata={"alias": "box"})
    room: str
    time_zone: str
    key: str
    passphrase_id: str = ""
    kind: Literal["identity"] = "identity"


@dataclass(frozen=True)
class ClockRecord:
    """The reading of one clock at the record's monotonic time.

    Attributes:
        source: `box` is the system clock, and `laptop` a client's clock on connection. `told` is
            `ctl clock` without the passphrase, and `vouched` is `ctl clock` with it.
        wall_us: The reading, in microseconds since the Unix epoch.
        battery: The system clock agrees with the hardware clock, which runs without power.
    """

    source: Literal["box", "laptop", "told", "vouched"]
    wall_us: int
    battery: bool = False
    kind: Literal["clock"] = "clock"


@dataclass(frozen=True)
class ChangeRecord:
    """A change that `origin` requested, as old and new `values` by key."""

    values: dict[str, tuple[Any, Any]]
    stage: Literal["saved", "rolled back"]
    origin: str = field(metadata={"alias": "by"})
    kind: Literal["changed"] = "changed"


@dataclass(frozen=True)
class RefusalRecord:
    """The `count` of requests that were refused for `reason` since the previous such record."""

    reason: str
    count: int
    kind: Literal["refused"] = "refused"


@dataclass(frozen=True)
class NoteRecord:
    """Any other event, as text. The `notes` module has the topics and texts that readers compare.

    For a device, `text` is its name if `working` is true, and its error if `working` is false.
    """

    topic: str
    text: str
    working: bool | None = None
    kind: Literal["note"] = "note"


Record = (
    StartupRecord
    | SettingsRecord
    | ModelRecord
    | VideoModeRecord
    | StateRecord
    | ToneRecord
    | FrameBlock
    | LandmarkRecord
    | CleansingRecord
    | ProcedureOpenedRecord
    | ProcedureClosedRecord
    | GapRecord
    | TimingRecord
    | ExportRecord
    | PruneRecord
    | IdentityRecord
    | ClockRecord
    | ChangeRecord
    | RefusalRecord
    | NoteRecord
)
