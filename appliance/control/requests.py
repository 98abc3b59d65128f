"""The schema of every request. The JSON keys are part of the protocol: rename only by alias."""

from typing import Annotated, ClassVar, Literal

from pydantic import Base64Bytes, BaseModel, ConfigDict, Field, TypeAdapter

from appliance.audit.manifest import ExportSelection, Hex32
from appliance.control.framing import MAX_CHUNK_BYTES, MAX_MODEL_BYTES
from appliance.detection.model_card import ModelCard
from appliance.records.enums import ProcedureCommand, Tone
from appliance.settings.serialization import SettingValues

WallTimeUs = Annotated[int, Field(ge=0, lt=7_258_118_400_000_000)]  # up to the year 2200
FileOffset = Annotated[int, Field(ge=0, lt=1 << 48)]
SingleLineText = Annotated[str, Field(max_length=200, pattern=r"^[^\p{Cc}]*$")]


class HelloRequest(BaseModel):
    """Opens a session, and reports the client's wall time."""

    time_us: WallTimeUs


class Request(BaseModel):
    """The base class of the requests within a session. `command` selects the subclass."""

    model_config = ConfigDict(frozen=True, extra="forbid")
    requires_passphrase: ClassVar[bool] = True

    command: str


class StatusRequest(Request):
    """Returns a `StatusResponse`."""

    requires_passphrase = False
    command: Literal["status"]


class GetSettingsRequest(Request):
    """Returns a `SettingsResponse`."""

    requires_passphrase = False
    command: Literal["get"]


class DiffSettingsRequest(Request):
    """Returns what a `LoadSettingsRequest` with `values` would change."""

    requires_passphrase = False
    command: Literal["diff"]
    values: SettingValues


class SetClockRequest(Request):
    """Reports the client's wall time. The time is trusted only if the request is signed."""

    requires_passphrase = False
    command: Literal["clock"]
    time_us: WallTimeUs


class SetSettingsRequest(Request):
    """Changes `values`. With `force`, they apply even during a procedure."""

    command: Literal["set"]
    values: SettingValues
    force: bool = False


class LoadSettingsRequest(Request):
    """Changes `values`, and resets every other setting except the model."""

    command: Literal["load"]
    values: SettingValues
    force: bool = False


class ResetSettingsRequest(Request):
    """Resets the settings or sections named in `keys`, or all if it is empty."""

    command: Literal["reset"]
    keys: list[str]
    force: bool = False


class NoteRequest(Request):
    """Writes `text` to the journal."""

    command: Literal["mark"]
    text: SingleLineText


class ProcedureCommandRequest(Request):
    """Executes a procedure command, as a pedal does."""

    command: Literal["order"]
    procedure_command: ProcedureCommand = Field(alias="order")


class PlayToneRequest(Request):
    """Plays `tone`, between procedures."""

    command: Literal["test-sound"]
    tone: Tone


class ShowPatternRequest(Request):
    """Shows colour bars for `seconds`, between procedures."""

    command: Literal["test-picture"]
    seconds: float = Field(gt=0, le=120)


class SelfTestRequest(Request):
    """Checks the devices, the model, the journal, the disk and the clock."""

    command: Literal["self-test"]


class RestartRequest(Request):
    """Restarts the daemon. During a procedure this needs `force`."""

    command: Literal["restart"]
    force: bool = False


class PageRequest(Request):
    """Returns up to `count` of the newest rows whose number is less than `before`."""

    count: int = Field(ge=1)
    before: int | None = None


class ListProceduresRequest(PageRequest):
    """Returns a page of procedures."""

    command: Literal["procedures"]


class ListLogsRequest(PageRequest):
    """Returns a page of the appliance's events."""

    command: Literal["logs"]


class ExportRequest(Request):
    """Prepares a bundle of `selection` for download.

    `partial_downloads` has the SHA-256 prefix of each bundle that the client has partly fetched.
    """

    command: Literal["export"]
    selection: ExportSelection
    partial_downloads: list[str] = Field(default_factory=list, alias="begun")


class FetchChunkRequest(Request):
    """Returns up to `size` bytes from `offset` of the prepared bundle `sha256`."""

    command: Literal["fetch"]
    sha256: Hex32
    offset: FileOffset
    size: int = Field(ge=1, le=MAX_CHUNK_BYTES)


class ConfirmDownloadRequest(Request):
    """Confirms that the client has read the bundle `sha256` from its own disk and verified it."""

    command: Literal["received"]
    sha256: Hex32


class UploadChunkRequest(Request):
    """Uploads `data` at `offset` of a model of `size` bytes. Empty `data` queries the progress."""

    command: Literal["model-piece"]
    sha256: Hex32
    size: int = Field(ge=1, le=MAX_MODEL_BYTES)
    offset: FileOffset = 0
    data: Base64Bytes = b""


class InstallModelRequest(Request):
    """Installs the uploaded model, or `usb_file_name` from a USB drive.

    `card` holds the model's hash and thresholds, so the request's MAC authenticates both.
    None selects the shipped model.
    """

    command: Literal["model"]
    card: ModelCard | None
    usb_file_name: str | None = Field(
        None, alias="on_stick", pattern=r"^[^/\\\x00.][^/\\\x00]{0,200}$"
    )


class UsbDrivesRequest(Request):
    """Lists the enrolled USB drives, after an optional change to the drive `label`.

    `token_digest` enrols a drive, whose token is never sent. `remove` ends its enrolment.
    """

    command: Literal["sticks"]
    token_digest: Hex32 | None = Field(None, alias="enrol")
    remove: bool = Field(False, alias="forget")
    label: SingleLineText = ""


AnyRequest = (
    StatusRequest
    | GetSettingsRequest
    | DiffSettingsRequest
    | SetClockRequest
    | SetSettingsRequest
    | LoadSettingsRequest
    | ResetSettingsRequest
    | NoteRequest
    | ProcedureCommandRequest
    | PlayToneRequest
    | ShowPatternRequest
    | SelfTestRequest
    | RestartRequest
    | ListProceduresRequest
    | ListLogsRequest
    | ExportRequest
    | FetchChunkRequest
    | ConfirmDownloadRequest
    | UploadChunkRequest
    | InstallModelRequest
    | UsbDrivesRequest
)
_REQUEST_ADAPTER: TypeAdapter[AnyRequest] = TypeAdapter(
    Annotated[AnyRequest, Field(discriminator="command")]
)


def parse_request(body: bytes) -> Request:
    """Return the request in the JSON `body`. Raises `ValidationError` if it is invalid."""
    return _REQUEST_ADAPTER.validate_json(body)
