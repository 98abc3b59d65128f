"""The interfaces of the video source and sink, and the functions that open each kind of device.

GStreamer and PyAV are imported only when a device needs them.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path
from typing import Protocol

from appliance.alerts.tones import ToneMixer
from appliance.common.concurrency import Resource
from appliance.daemon.video.device_port import FragmentFactory
from appliance.daemon.video.file_video import FileSink, NullDevice, PlaybackSource
from appliance.video.frame import Frame


class VideoSource(Resource, Protocol):
    """A device that captures frames."""

    @property
    def dropped_count(self) -> int:
        """The total number of frames that a newer frame replaced before they were read."""

    def read_frame(self, timeout_s: float) -> AbstractContextManager[Frame | None]:
        """Provide the newest frame, or None after `timeout_s`.

        The frame is timed on the monotonic clock. Its pixels are valid until the context exits.
        """


class VideoSink(Resource, Protocol):
    """A device that displays frames."""

    def open_canvas(self, frame: Frame) -> AbstractContextManager[Frame | None]:
        """Provide a buffer in the format of `frame`, which is displayed when the context exits.

        It provides None if the sink discards frames.
        """


def open_source(name: str, create_fragment: FragmentFactory) -> VideoSource:
    """Return the open source `name`. A GStreamer source is built from `create_fragment()`."""
    kind, _, argument = name.partition(":")
    if kind == "file":
        return PlaybackSource(partial(_read_file_frames, Path(argument)))
    if kind == "phantom":
        from appliance.video.phantom import Phantom

        phantom = Phantom(seed=int(argument or 0))
        return PlaybackSource(lambda: iter(phantom))
    from appliance.daemon.video.gst_video import GstSource

    return GstSource(create_fragment())


def open_sink(name: str, create_fragment: FragmentFactory) -> VideoSink:
    """Return the open display `name`. A GStreamer sink is built from `create_fragment()`."""
    if name == "none":
        return NullDevice()
    if name.startswith("file:"):
        return FileSink(Path(name.removeprefix("file:")))
    from appliance.daemon.video.gst_video import GstSink

    return GstSink(create_fragment())


def open_speaker(mixer: ToneMixer, name: str, create_fragment: FragmentFactory) -> Resource:
    """Return the open audio output `name`, built from `create_fragment()` and playing `mixer`."""
    if name == "none":
        return NullDevice()
    from appliance.daemon.video.gst_speaker import GstSpeaker

    return GstSpeaker(create_fragment(), mixer)


def _read_file_frames(path: Path) -> Iterator[Frame]:
    from appliance.video.file_source import VideoFile

    with VideoFile(path) as video:
        yield from video
