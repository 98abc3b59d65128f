"""Frame capture: a continuous numbered sequence, with black frames while the source gives none."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace

import numpy as np

from appliance.common.clock import TimeSource
from appliance.common.concurrency import SupervisedResource
from appliance.common.errors import DeviceError
from appliance.daemon.frame_ring import fits_in_slot
from appliance.daemon.video.device_factories import VideoSource
from appliance.video.convert import convert_rgb_to_frame
from appliance.video.frame import Frame

READ_TIMEOUT_S = 0.04
NO_SIGNAL_TIMEOUT_S = 0.3
REOPEN_TIMEOUT_S = 1.0
MAX_FIRST_FRAME_TIMEOUT_S = 5.0
FIRST_FRAME_TIMEOUT_GROWTH = 1.15


class FrameCapture:
    """Reads frames from the source that `supervisor` keeps open. `clock` times the black frames.

    Attributes:
        is_source_frame: Whether the last read gave a frame from the source.
        video_mode: The size and format of the last frame, or an empty string if that was black.
        dropped_count: The total number of frames that the sources dropped.
    """

    def __init__(self, supervisor: SupervisedResource[VideoSource], clock: TimeSource) -> None:
        self.is_source_frame = False
        self.video_mode = ""
        self.dropped_count = 0
        self._supervisor = supervisor
        self._clock = clock
        self._source: VideoSource | None = None
        self._source_dropped_count = 0
        self._opened_s = self._last_frame_s = time.monotonic()
        self._first_frame_timeout_s = MAX_FIRST_FRAME_TIMEOUT_S
        self._black_frame = convert_rgb_to_frame(np.zeros((720, 1280, 3), np.uint8), "I420")
        self._frame_number = -1
        self._time_us = -1

    @contextmanager
    def read_frame(self) -> Iterator[Frame | None]:
        """Provide the next frame, whose pixels are valid until the context exits.

        It provides None if the source has no frame yet but `NO_SIGNAL_TIMEOUT_S` has not elapsed.
        """
        with ExitStack() as stack:
            frame = self._read_source(stack)
            self.is_source_frame = frame is not None
            if frame is not None:
                self.video_mode = f"{frame.width}×{frame.height} {frame.format}"
            elif time.monotonic() - self._last_frame_s > NO_SIGNAL_TIMEOUT_S:
                self.video_mode = ""
                frame = replace(self._black_frame, time_us=self._clock.get_monotonic_us())
            if frame is not None:
                self._frame_number += 1
                self._time_us = max(self._time_us + 1, frame.time_us)
                frame = replace(frame, number=self._frame_number, time_us=self._time_us)
            yield frame

    def _read_source(self, stack: ExitStack) -> Frame | None:
        if not (source := self._supervisor.resource):
            time.sleep(READ_TIMEOUT_S)
            return None
        if source is not self._source:
            self._source = source
            self._opened_s = time.monotonic()
            self._source_dropped_count = 0
        try:
            frame = stack.enter_context(source.read_frame(READ_TIMEOUT_S))
            if frame is None:
                self._check_timeout(time.monotonic())
            else:
                self._accept_frame(frame, time.monotonic())
        except DeviceError as error:
            self._supervisor.request_reopen(source, str(error))
            return None
        dropped_count = source.dropped_count
        self.dropped_count += dropped_count - self._source_dropped_count
        self._source_dropped_count = dropped_count
        return frame

    @property
    def _is_awaiting_first_frame(self) -> bool:
        return self._last_frame_s < self._opened_s

    def _check_timeout(self, now_s: float) -> None:
        is_first = self._is_awaiting_first_frame
        timeout_s = self._first_frame_timeout_s if is_first else REOPEN_TIMEOUT_S
        if now_s - max(self._last_frame_s, self._opened_s) <= timeout_s:
            return
        if is_first:  # the device may only need more time to start
            self._set_first_frame_timeout(FIRST_FRAME_TIMEOUT_GROWTH * timeout_s)
        raise DeviceError("no frames")

    def _accept_frame(self, frame: Frame, now_s: float) -> None:
        if not fits_in_slot(frame):
            raise DeviceError("frame size exceeds 4096×2160")
        if self._is_awaiting_first_frame:  # a device that starts quickly is reopened sooner
            self._set_first_frame_timeout(REOPEN_TIMEOUT_S + 2 * (now_s - self._opened_s))
        self._last_frame_s = now_s

    def _set_first_frame_timeout(self, timeout_s: float) -> None:
        self._first_frame_timeout_s = min(timeout_s, MAX_FIRST_FRAME_TIMEOUT_S)
