"""The frame rate, length and resolution of a labelled video, from the user or the video file."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from appliance.common.errors import InputError
from appliance.endotest.annotations import FrameTimestamps

RESOLUTION_PATTERN = re.compile(r"\s*([1-9]\d{0,4})\s*[xX×]\s*([1-9]\d{0,4})\s*")


@dataclass(frozen=True)
class VideoProperties:
    """The properties that an option, a manifest or a metadata file specifies, or None for each."""

    fps: float | None = None
    frame_count: int | None = None
    size_wh: tuple[int, int] | None = None


def parse_resolution(text: str) -> tuple[int, int]:
    """Return the width and height in a `text` such as `1920x1080`, or raise `InputError`."""
    resolution_match = RESOLUTION_PATTERN.fullmatch(text)
    if not resolution_match:
        raise InputError(f"expected a resolution such as 1920x1080, not {text!r}")
    return int(resolution_match[1]), int(resolution_match[2])


@dataclass(frozen=True)
class VideoProbe:
    """The properties of the video file at `path`.

    The file is opened, and the video libraries are imported, only when a property is accessed.
    """

    path: Path

    @cached_property
    def size_wh(self) -> tuple[int, int]:
        """The width and height of the first frame."""
        from appliance.video.file_source import VideoFile

        with VideoFile(self.path) as video:
            frame = next(iter(video))
            return frame.width, frame.height

    @cached_property
    def timestamps(self) -> FrameTimestamps:
        """The time of every frame, read from the packets without decoding them."""
        import av

        try:
            with av.open(f"file:{self.path}", options={"protocol_whitelist": "file"}) as container:
                stream = container.streams.video[0]
                packet_pts = [
                    packet.pts
                    for packet in container.demux(stream)
                    if packet.size and not packet.is_discard
                ]
                time_base_ms = 1000 * float(stream.time_base or 0)
                fps = float(stream.guessed_rate or 0)
        except (av.FFmpegError, IndexError) as error:
            raise InputError(f"{self.path} cannot be read as a video") from error
        frames = np.arange(len(packet_pts))
        if None in packet_pts or len(set(packet_pts)) < len(packet_pts):
            if not fps:
                raise InputError(f"{self.path} has no frame rate; specify --fps")
            return FrameTimestamps(frames, frames * 1000 / fps)
        times_ms = np.sort(np.array(packet_pts, float)) * time_base_ms
        return FrameTimestamps(frames, times_ms - times_ms[:1])
