"""The soak test's video source, and wrappers that can disconnect the real display and speaker."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from typing import Generic, Literal

from appliance.common.clock import TimeSource
from appliance.common.concurrency import ResourceT
from appliance.common.errors import DeviceError
from appliance.daemon.video.device_factories import VideoSink
from appliance.video.frame import Frame
from appliance.video.phantom import Phantom
from tools.room_frames import render_room_frames

SceneName = Literal["body", "room", "frozen", "other mode"]


class FakeVideoSource:
    """A `VideoSource` that always has a frame ready, timed by `clock`.

    Attributes:
        scene: What the frames show, or None while the cable is disconnected.
        frame_count: The number of frames that have been read.
    """

    dropped_count = 0

    def __init__(self, clock: TimeSource) -> None:
        self.scene: SceneName | None = "room"
        self.frame_count = 0
        self._clock = clock
        body_frames = list(Phantom(size_wh=(320, 240), fps=10, format="YUYV", duration_s=4))
        self._frames_by_scene: dict[SceneName | None, list[Frame]] = {
            "body": body_frames,
            "room": render_room_frames(len(body_frames), (320, 240), "YUYV"),
            "frozen": body_frames[:1],
            "other mode": list(Phantom(size_wh=(352, 288), fps=10, duration_s=1)),
        }

    def open(self, name: str, create_fragment: object) -> "FakeVideoSource":
        """Return this source if it is connected. `name` and `create_fragment` are ignored."""
        self.check_health()
        return self

    @contextmanager
    def read_frame(self, timeout_s: float) -> Iterator[Frame]:
        """Provide the next frame of the scene immediately, whatever `timeout_s` is."""
        self.check_health()
        self.frame_count += 1
        frames = self._frames_by_scene[self.scene]
        yield replace(
            frames[self.frame_count % len(frames)], time_us=self._clock.get_monotonic_us()
        )

    def check_health(self) -> None:
        """Raise `DeviceError` while the cable is disconnected."""
        if self.scene is None:
            raise DeviceError("disconnected")

    def close(self) -> None:
        """Do nothing, because the source holds no resource."""


class DisconnectableDevice(Generic[ResourceT]):
    """Wraps the open `device`, and makes it fail after `disconnect`.

    Attributes:
        is_open: False after `disconnect` or `close`.
    """

    def __init__(self, device: ResourceT) -> None:
        self.is_open = True
        self._device = device

    def disconnect(self) -> None:
        """Make the next health check fail, so that the daemon opens a new device."""
        self.is_open = False

    def check_health(self) -> None:
        """Raise `DeviceError` if the device is disconnected or has failed."""
        if not self.is_open:
            raise DeviceError("disconnected")
        self._device.check_health()

    def close(self) -> None:
        """Close the wrapped device."""
        self.is_open = False
        self._device.close()


class DisconnectableSink(DisconnectableDevice[VideoSink]):
    """A `DisconnectableDevice` that is also a `VideoSink`."""

    def open_canvas(self, frame: Frame) -> AbstractContextManager[Frame | None]:
        """Return the wrapped sink's canvas for `frame`, or raise `DeviceError` if disconnected."""
        if not self.is_open:
            raise DeviceError("disconnected")
        return self._device.open_canvas(frame)
