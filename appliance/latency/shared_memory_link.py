"""A GStreamer shared-memory connection that replaces a cable between two processes."""

from dataclasses import dataclass
from pathlib import Path

from appliance.alerts.tones import SAMPLE_RATE
from appliance.devices.fragment import quote_property_value
from appliance.latency.video_mode import RigVideoMode

AUDIO_CAPS = f"audio/x-raw,format=F32LE,rate={SAMPLE_RATE},channels=1,layout=interleaved"
MAX_BUFFERED_FRAMES = 32
AUDIO_BUFFER_BYTES = 1 << 22


@dataclass(frozen=True)
class SharedMemoryLink:
    """A link at `socket_path`. It carries raw bytes, so both ends are configured with `caps`.

    With `is_clocked`, the sink consumes data in real time, as a sound card does.
    """

    socket_path: Path
    caps: str
    buffer_bytes: int
    is_clocked: bool = False

    @classmethod
    def for_video(cls, socket_path: Path, mode: RigVideoMode) -> "SharedMemoryLink":
        """Return a link at `socket_path` for frames in `mode`."""
        return cls(socket_path, mode.caps, MAX_BUFFERED_FRAMES * mode.frame_bytes)

    @classmethod
    def for_audio(cls, socket_path: Path) -> "SharedMemoryLink":
        """Return a link at `socket_path` for mono audio."""
        return cls(socket_path, AUDIO_CAPS, AUDIO_BUFFER_BYTES, is_clocked=True)

    @property
    def sink(self) -> str:
        """The device name of the sending end."""
        element = (
            f"shmsink socket-path={quote_property_value(self.socket_path)}"
            f" shm-size={self.buffer_bytes} wait-for-connection=false"
        )
        if self.is_clocked:
            return f"gst:{self.caps} ! {element} sync=true"
        return f"gst:{element} sync=false"

    @property
    def source(self) -> str:
        """The device name of the receiving end."""
        return (
            f"gst:shmsrc socket-path={quote_property_value(self.socket_path)}"
            f" is-live=true do-timestamp=true ! {self.caps}"
        )
