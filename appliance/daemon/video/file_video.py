"""Video devices without hardware: playback as a live source, and a file or nothing as a display."""

import queue
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

from appliance.common.clock import get_monotonic_us
from appliance.common.concurrency import start_thread
from appliance.common.errors import DeviceError, EndowatchError, InputError
from appliance.common.files import find_unused_path
from appliance.video.frame import Frame

NOMINAL_FPS = 60
CLOSE_POLL_INTERVAL_S = 0.1


class LatestFrameQueue:
    """A queue of one frame. A new frame replaces an unread one, which adds to `dropped_count`."""

    def __init__(self) -> None:
        self.dropped_count = 0
        self._frames: queue.SimpleQueue[Frame] = queue.SimpleQueue()

    def put_frame(self, frame: Frame) -> None:
        """Make `frame` the only frame in the queue."""
        if self.get_frame(0) is not None:
            self.dropped_count += 1
        self._frames.put(frame)

    def get_frame(self, timeout_s: float) -> Frame | None:
        """Remove and return the frame, or return None after `timeout_s`."""
        try:
            return self._frames.get(timeout=timeout_s)
        except queue.Empty:
            return None


class FrameWorker:
    """The base of a device that runs `target` on a thread, which must return once it is closed."""

    def __init__(self, target: Callable[[], None]) -> None:
        self._queue = LatestFrameQueue()
        self._close_requested = threading.Event()
        self._error = "stopped"
        self._thread = start_thread(lambda: self._run_target(target))

    def check_health(self) -> None:
        """Raise `DeviceError`, with the thread's error, if the thread has exited."""
        if not self._thread.is_alive():
            raise DeviceError(self._error)

    def close(self) -> None:
        """Stop the thread and wait for it."""
        self._close_requested.set()
        self._thread.join()

    def _run_target(self, target: Callable[[], None]) -> None:
        try:
            target()
        except (EndowatchError, OSError) as error:
            self._error = str(error)


class PlaybackSource(FrameWorker):
    """A `VideoSource` that plays the frames of `read_frames()` in real time, in a loop."""

    def __init__(self, read_frames: Callable[[], Iterator[Frame]]) -> None:
        self._read_frames = read_frames
        super().__init__(self._play_frames)

    @property
    def dropped_count(self) -> int:
        """The number of frames that were replaced before they were read."""
        return self._queue.dropped_count

    @contextmanager
    def read_frame(self, timeout_s: float) -> Iterator[Frame | None]:
        """Provide the newest frame, or None after `timeout_s`."""
        yield self._queue.get_frame(timeout_s)

    def _play_frames(self) -> None:
        while True:
            start_s = time.monotonic()
            for frame in self._read_frames():
                if self._close_requested.wait(start_s + frame.time_us / 1e6 - time.monotonic()):
                    return
                self._queue.put_frame(replace(frame, time_us=get_monotonic_us()))


class FileSink(FrameWorker):
    """A `VideoSink` that writes H.264 without audio to `path`, or beside it if `path` exists."""

    def __init__(self, path: Path) -> None:
        self._path = find_unused_path(path)
        super().__init__(self._write_frames)

    @contextmanager
    def open_canvas(self, frame: Frame) -> Iterator[Frame]:
        """Provide a buffer in the format of `frame`, which is queued when the context exits."""
        canvas = frame.empty_like()
        yield canvas
        self._queue.put_frame(canvas)

    def _write_frames(self) -> None:
        from appliance.video.file_sink import VideoWriter

        try:
            writer = VideoWriter(self._path, NOMINAL_FPS)
        except ValueError as error:
            name = self._path.name
            raise InputError(f"{name} cannot hold H.264; use a .mkv or .mp4 file") from error
        start_us = None
        with closing(writer):
            while not self._close_requested.is_set():
                if frame := self._queue.get_frame(CLOSE_POLL_INTERVAL_S):
                    if start_us is None:
                        start_us = frame.time_us
                    writer.write(replace(frame, time_us=frame.time_us - start_us))


class NullDevice:
    """The display or speaker for the setting `none`."""

    @contextmanager
    def open_canvas(self, frame: Frame) -> Iterator[None]:
        """Provide no buffer, so that `frame` is not rendered."""
        yield None

    def check_health(self) -> None:
        """Do nothing: this device cannot fail."""

    def close(self) -> None:
        """Do nothing: this device has no resources."""
