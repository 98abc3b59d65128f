"""The schema of every response. `ctl --json` prints the JSON keys: rename only by alias."""

from typing import Generic, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from appliance.common.errors import format_validation_error
from appliance.control.errors import ProtocolError
from appliance.control.framing import JsonObject
from appliance.settings.serialization import SettingChanges, SettingValues

ResponseT = TypeVar("ResponseT", bound="Response")


class Response(BaseModel):
    """The base class of responses and their parts. Unknown keys are ignored."""

    # `ctl` uses one or two of these classes per run, so validators are built on first use.
    model_config = ConfigDict(frozen=True, populate_by_name=True, defer_build=True)

    def to_json_object(self) -> JsonObject:
        """Return the fields by their protocol keys."""
        return self.model_dump(mode="json", by_alias=True)


def parse_response(response_type: type[ResponseT], body: JsonObject) -> ResponseT:
    """Return `body` as a `response_type`. Raises `ProtocolError` if it does not match."""
    try:
        return response_type.model_validate(body)
    except ValidationError as error:
        raise ProtocolError(
            f"invalid response ({format_validation_error(error)});"
            " use the same Endowatch release on this computer and on the appliance"
        ) from error


class HelloResponse(Response):
    """Opens a session. The name and salt are absent until the appliance has read its identity."""

    protocol: int
    nonce: str
    appliance_name: str | None = Field(None, alias="box")
    salt: str | None = None


class DelayStatistics(Response):
    """Delays from capture, in milliseconds."""

    median: float
    p99: float
    worst: float


class CleansingStatus(Response):
    """The cleansing gauge: the clean fraction and the grade, or None if not yet assessed."""

    clean: float | None
    grade: int | None
    from_caecum: bool


class ClockStatus(Response):
    """The appliance's local time in ISO 8601 form, and the reason it is trusted or not."""

    time: str | None
    time_zone: str
    trusted: bool
    reason: str = Field(alias="why")


class OldestProcedure(Response):
    """The oldest procedure whose journal is still on the disk."""

    procedure: int
    time: str | None
    clock_trusted: bool


class DiskStatus(Response):
    """The free space above the reserve, and the estimated days until it is used.

    `set_aside` has the names of the corrupt files that the appliance keeps.
    """

    free_mb: int
    days_left: int
    oldest: OldestProcedure | None
    set_aside: tuple[str, ...] = ()


class StatusResponse(Response):
    """The state of the appliance. None means not applicable or not yet measured."""

    appliance_name: str = Field(alias="box")
    room: str
    version: str
    state: str
    cause: str
    in_procedure: bool = False
    muted: bool = False
    colonoscopy: bool = True
    withdrawal_s: int | None = None
    segment: str | None = None
    cleansing: CleansingStatus | None = None
    signal: str | None = None
    fps: float | None = None
    analysed_fps: float | None = None
    video_delay_ms: DelayStatistics | None = None
    result_delay_ms: DelayStatistics | None = None
    runtime: str | None = None
    model: str | None = None
    faults: tuple[str, ...]
    notices: tuple[str, ...] = Field((), alias="notes")
    settings_pending: bool = Field(False, alias="change_waiting")
    clock: ClockStatus | None
    disk: DiskStatus | None
    fingerprint: str


class SettingsResponse(Response):
    """The settings, by dotted key.

    Attributes:
        values: The active value of every setting.
        pending: The values that apply when the procedure ends.
        saved: The values in the settings file, where `run --set` overrides them.
        help: The description of every setting.
    """

    values: SettingValues
    pending: SettingValues = Field(alias="waiting")
    saved: SettingValues
    help: dict[str, str]


class SettingsDiffResponse(Response):
    """The changes that loading a settings file would make."""

    changes: SettingChanges


SettingsOutcome = Literal["in force", "waiting", "rolled back"]


class SettingsChangeResponse(Response):
    """The result of a change: applied, deferred to the end of the procedure, or rolled back."""

    outcome: SettingsOutcome
    changes: SettingChanges


class ModelInstalledResponse(SettingsChangeResponse):
    """A model passed its trial, on `runtime` and at `frame_ms` per frame."""

    runtime: str
    frame_ms: float


class ModelRejectedResponse(Response):
    """A model failed its trial, and was not installed."""

    outcome: Literal["failed"] = "failed"
    reason: str = Field(alias="why")


class SetClockResponse(Response):
    """The clock before and after the request, and whether the request was signed."""

    before: ClockStatus | None
    clock: ClockStatus | None
    authenticated: bool = Field(alias="vouched")


class NoteResponse(Response):
    """The note `text` is on the disk."""

    text: str = Field(alias="marked")
    clock: ClockStatus | None


class DeviceTestResponse(Response):
    """The device that plays the test tone or shows the test pattern."""

    device: str


class SelfTestCheck(Response):
    """The result of one check of the self-test."""

    name: str = Field(alias="check")
    ok: bool
    text: str


class SelfTestResponse(Response):
    """All checks of the self-test. `ok` is true if every check passed."""

    ok: bool
    checks: list[SelfTestCheck]


class RestartResponse(Response):
    """The daemon restarts shortly after this response."""

    restarting: bool = True


class ListingRow(Response):
    """The base class of the rows of a paginated listing."""

    @property
    def number(self) -> int:
        """The key by which the listing is ordered and paginated."""
        raise NotImplementedError


class ProcedureListingRow(ListingRow):
    """One procedure, with local times in ISO 8601 form."""

    procedure: int
    start: str | None
    end: str | None
    clock_trusted: bool
    status: str
    exported: bool

    @property
    def number(self) -> int:
        """The procedure number."""
        return self.procedure


class LogListingRow(ListingRow):
    """One event of the appliance's journal, with its local time in ISO 8601 form."""

    record: int
    time: str | None
    clock_trusted: bool
    kind: str
    text: str

    @property
    def number(self) -> int:
        """The record's sequence number."""
        return self.record


RowT = TypeVar("RowT", bound=ListingRow)


class PageResponse(Response, Generic[RowT]):
    """One page of a listing, oldest row first. `has_more` is true if older rows remain."""

    rows: list[RowT]
    has_more: bool = Field(alias="more")


class ExportResponse(Response):
    """The hash and size in bytes of the bundle that is ready for download."""

    sha256: str = Field(pattern="^[0-9a-f]{64}$")  # the client puts it in a file name
    size: int


class ChunkResponse(Response):
    """A chunk of the bundle, in base64."""

    data: str


class DownloadConfirmedResponse(Response):
    """The number of procedures that the bundle `sha256` has marked as exported."""

    sha256: str
    exported_count: int = Field(alias="exported")


class UploadProgressResponse(Response):
    """The number of bytes of the model that the appliance has."""

    received_bytes: int = Field(alias="have")


class UsbDrivesResponse(Response):
    """The labels of the enrolled USB drives."""

    labels: list[str] = Field(alias="sticks")
