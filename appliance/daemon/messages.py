"""The typed messages between the daemon's processes.

The video process is the parent, and has one channel to each child. Besides the messages here, it
sends the detector process a `FrameHandle` per frame and receives `FrameAnalysis` values.
"""

from dataclasses import dataclass
from pathlib import Path

from appliance.alerts.progress import NO_PROGRESS, ProcedureProgress
from appliance.common.boxes import Box
from appliance.daemon.frame_ring import FrameHandle
from appliance.daemon.startup import StartupConfig
from appliance.detection.model_card import ScoreThresholds
from appliance.journal.chain import JournalEntry
from appliance.procedure.lifecycle import ProcedureBoundary
from appliance.records.enums import ProcedureCommand, SystemState, Tone
from appliance.records.events import CleansingSample, LandmarkRecord, ModelRecord, TimingRecord
from appliance.settings.schema import Settings

# Between the video process and the detector process.


@dataclass(frozen=True)
class DetectorProcessConfig:
    """The detector process's first message: the ring's file descriptor, and its settings."""

    ring_descriptor: int
    model: Path | None
    runtime: str
    area: Box | None
    profile: str


VERIFIER_FAILED_NOTICE = "Verifier failed: small model only"


@dataclass(frozen=True)
class DetectorReady:
    """Later results come from `model`. `notice` is set while an expected GPU is not in use."""

    model: ModelRecord
    thresholds: ScoreThresholds
    notice: str = ""


@dataclass(frozen=True)
class DetectorFailed:
    """The model could not be loaded, for `reason`. The process exits."""

    reason: str


@dataclass(frozen=True)
class CleansingFailed:
    """Cleansing is no longer graded, for `reason`. Detection continues."""

    reason: str


# From the video process to the service process.

JournalItem = JournalEntry | ProcedureBoundary


@dataclass(frozen=True)
class ServiceProcessConfig:
    """The service process's first message. `in_procedure` reflects the items stored so far."""

    startup: StartupConfig
    in_procedure: bool


@dataclass(frozen=True)
class StoreItem:
    """Write `item` to the journal. The next item is sent only after `ItemStored`."""

    item: JournalItem


@dataclass(frozen=True)
class VideoStatus:
    """The state of the video process, sent several times per second.

    Attributes:
        state: The system state of the last frame.
        in_procedure: Whether a procedure is open.
        muted: Whether polyp tones are muted.
        notices: The lines on the status strip.
        video_mode: The source's size and pixel format, or an empty string without frames.
        discovered_devices: The devices that `auto` selected and that have worked, by role.
        model: The model in use, or None before one is loaded.
        timing: The frame counts and delays of the last period, or None during the first.
        settings: The active settings.
        settings_number: The number of their snapshot in the journal.
        settings_pending: Whether a change is waiting for the end of the procedure.
        working_devices: The devices that are open as configured and stable, by role.
        device_errors: The error of each failed device, by role.
        faults: The `notices` that report a fault.
        model_failed: Whether the shipped model replaces the configured one.
        progress: The cleansing gauge, withdrawal time and segment.
        colonoscopy: False if the procedure was declared not to be a colonoscopy.
        settings_revision: The `revision` of the last `ApplySettings` processed, or 0.
    """

    state: SystemState
    in_procedure: bool
    muted: bool
    notices: tuple[str, ...]
    video_mode: str
    discovered_devices: dict[str, str]
    model: ModelRecord | None
    timing: TimingRecord | None
    settings: Settings
    settings_number: int
    settings_pending: bool
    working_devices: dict[str, str]
    device_errors: dict[str, str]
    faults: tuple[str, ...]
    model_failed: bool
    progress: ProcedureProgress = NO_PROGRESS
    colonoscopy: bool = True
    settings_revision: int = 0

    @property
    def is_displaying_video(self) -> bool:
        """Whether there is a signal, and both the source and the sink are working."""
        return self.state.name != "no signal" and {"source", "sink"} <= set(self.working_devices)


# From the service process to the video process.


@dataclass(frozen=True)
class ItemStored:
    """The last item is on disk or counted in a gap. `procedure_number` is the latest procedure."""

    procedure_number: int


@dataclass(frozen=True)
class ProcedureResumed:
    """The procedure that just opened continues, with `landmarks` and `samples`, after a restart."""

    landmarks: list[LandmarkRecord]
    samples: list[CleansingSample]


@dataclass(frozen=True)
class ServiceHeartbeat:
    """The reply to each `VideoStatus`.

    Attributes:
        notices: The service's lines for the status strip.
        disk_full: Whether the disk has no space for a recording.
        clock_offset_s: Local time minus monotonic time, or None if it is not known.
    """

    notices: tuple[str, ...]
    disk_full: bool
    clock_offset_s: float | None = None


@dataclass(frozen=True)
class ApplySettings:
    """Request `settings`.

    The dotted `forced_keys` apply immediately, even during a procedure. The video process
    acknowledges with a `VideoStatus` whose `settings_revision` is `revision`.
    """

    settings: Settings
    forced_keys: frozenset[str] = frozenset()
    revision: int = 0


@dataclass(frozen=True)
class ExecuteCommand:
    """Execute `command` with the next frame. No `VideoStatus` is sent before that."""

    command: ProcedureCommand


@dataclass(frozen=True)
class StartupConfigChanged:
    """Settings were saved. A restarted service process must start from `startup`."""

    startup: StartupConfig


@dataclass(frozen=True)
class PlayTestTone:
    """Play `tone`, unless a procedure is open."""

    tone: Tone


@dataclass(frozen=True)
class ShowTestPattern:
    """Display colour bars for `seconds`, unless a procedure is open."""

    seconds: float


@dataclass(frozen=True)
class RestartDaemon:
    """Stop all processes and start again."""


# From the video process to the recorder process.


@dataclass(frozen=True)
class RecorderProcessConfig:
    """The recorder's first message: the ring's file descriptor, and the output `directory`."""

    ring_descriptor: int
    directory: Path


@dataclass(frozen=True)
class RecordFrame:
    """Append the picture `area` of the frame at `handle` to the recording."""

    handle: FrameHandle
    area: Box
