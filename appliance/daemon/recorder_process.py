"""The recorder process: encodes the redacted picture area in segments that survive truncation.

A CSV index beside each segment gives the journal's frame number and time for each of its frames.
"""

import math
import os
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path

import cv2

from appliance.common.boxes import Box
from appliance.common.concurrency import run_child_process
from appliance.common.errors import DeviceError
from appliance.common.ipc import Channel
from appliance.daemon.frame_ring import FrameRing
from appliance.daemon.messages import RecorderProcessConfig, RecordFrame
from appliance.video.file_sink import VideoWriter
from appliance.video.frame import Frame
from appliance.video.redaction import DelayedFrame, VideoRedactor

SEGMENT_DURATION_US = 60_000_000
SYNC_INTERVAL_US = 1_000_000
NOMINAL_FPS = 60
NICENESS = 19
MAX_BACKLOG_FRAMES = 12  # for each multiple of this, one more frame is encoded per frame received


class RecordingSegment:
    """The next video file in `directory`, and its index, for `area` from `first_frame` onwards."""

    def __init__(self, directory: Path, first_frame: Frame, area: Box) -> None:
        numbers = [int(path.stem[-5:]) for path in directory.glob("segment-?????.*")]
        self._path = directory / f"segment-{max(numbers, default=0) + 1:05}.ts"
        self._writer = VideoWriter(self._path, NOMINAL_FPS, low_latency=True)
        self._index_file = self._path.with_suffix(".csv").open("x", buffering=1)
        self._index_file.write("index,frame,time_ms,x1,y1\n")
        self._area = area
        self._frame_count = 0
        self._start_us = first_frame.time_us
        self._last_sync_us = first_frame.time_us

    def accepts_frame(self, frame: Frame, area: Box) -> bool:
        """Return whether `frame`, with the picture `area`, belongs in this segment."""
        return area == self._area and frame.time_us - self._start_us < SEGMENT_DURATION_US

    def write_frame(self, frame: Frame) -> None:
        """Append the picture area of `frame`, and sync the files once per `SYNC_INTERVAL_US`."""
        # Round inwards to whole chroma samples, because patient names are printed in the margin.
        x1, y1, x2, y2 = map(int, self._area)
        crop = Box((x1 + 1) & ~1, (y1 + 1) & ~1, x2 & ~1, y2 & ~1)
        self._index_file.write(
            f"{self._frame_count},{frame.number},{frame.time_us / 1000},{crop.x1},{crop.y1}\n"
        )
        planes = tuple(frame.crop_planes(crop))
        self._writer.write(replace(frame, planes=planes, time_us=frame.time_us - self._start_us))
        self._frame_count += 1
        if frame.time_us - self._last_sync_us >= SYNC_INTERVAL_US:
            self._last_sync_us = frame.time_us
            with self._path.open("rb") as video_file:
                os.fsync(self._index_file.fileno())
                os.fsync(video_file.fileno())

    def close(self) -> None:
        """Finish the video file and close the index."""
        self._writer.close()
        self._index_file.close()


def _redact_frames(frames: Iterable[tuple[Frame, Box]]) -> Iterator[DelayedFrame[Box]]:
    """Yield `frames` with their redactions, at the rate of their arrival.

    The redactor releases frames in groups. Encoding a whole group would drop the next frames.
    """
    redactor: VideoRedactor[Box] = VideoRedactor()
    due_frames: deque[DelayedFrame[Box]] = deque()
    for frame, area in frames:
        due_frames += redactor.add_frame(frame, area)
        for _ in range(math.ceil(len(due_frames) / MAX_BACKLOG_FRAMES)):
            yield due_frames.popleft()
    yield from due_frames
    yield from redactor.flush_frames()


def record_frames(frames: Iterable[tuple[Frame, Box]], directory: Path) -> None:
    """Redact `frames` in place, and write the given area of each to segments in `directory`."""
    with ExitStack() as open_segment:
        segment = None
        for delayed in _redact_frames(frames):
            frame, area = delayed.frame, delayed.context
            if segment is None or not segment.accepts_frame(frame, area):
                open_segment.close()
                segment = RecordingSegment(directory, frame, area)
                open_segment.callback(segment.close)
            delayed.redaction.blank_frame(frame)
            segment.write_frame(frame)


def _receive_frames(channel: Channel, ring: FrameRing) -> Iterator[tuple[Frame, Box]]:
    """Yield the announced frames that are still in `ring`, until the parent disconnects."""
    with suppress(DeviceError):
        while True:
            for message in channel.wait_for_messages():
                assert isinstance(message, RecordFrame)
                if frame := ring.fetch_frame(message.handle):
                    yield frame, message.area


def run_recorder(channel: Channel, config: object) -> None:
    """Record the frames announced on `channel`, as the `RecorderProcessConfig` `config` states."""
    assert isinstance(config, RecorderProcessConfig)
    os.nice(NICENESS)
    cv2.setNumThreads(1)
    config.directory.mkdir(parents=True, exist_ok=True)
    record_frames(_receive_frames(channel, FrameRing(config.ring_descriptor)), config.directory)


if __name__ == "__main__":
    run_child_process(run_recorder)
