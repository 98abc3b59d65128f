"""A ring buffer of the last few frames, in memory that is shared with the child processes.

There is no lock, because a killed process would never release it. A reader copies a slot, and
then checks that the slot still has the frame's number.
"""

import mmap
import os
from dataclasses import dataclass, replace

import numpy as np

from appliance.video.frame import Frame

SLOT_COUNT = 3
SLOT_BYTES = 4096 * 2160 * 3  # only the pages that are written use memory
HEADER_BYTES = 64
SLOT_BEING_WRITTEN = -1  # replaces the frame number in the header


@dataclass(frozen=True)
class FrameHandle:
    """A reference to a frame in the ring: its slot, plane shapes, and metadata without pixels."""

    slot_index: int
    plane_shapes: tuple[tuple[int, ...], ...]
    metadata: Frame


class FrameRing:
    """Creates a ring, or maps the existing ring whose file descriptor is `descriptor`."""

    def __init__(self, descriptor: int | None = None) -> None:
        size_bytes = HEADER_BYTES + SLOT_COUNT * SLOT_BYTES
        if descriptor is None:
            descriptor = os.memfd_create("endowatch-frames")
            os.ftruncate(descriptor, size_bytes)
        self.descriptor = descriptor
        self._memory = np.frombuffer(mmap.mmap(descriptor, size_bytes), np.uint8)
        self._frame_numbers = self._memory[:HEADER_BYTES].view(np.int64)
        self._slot_index = 0

    def publish_frame(self, frame: Frame) -> FrameHandle:
        """Copy `frame` over the oldest slot, and return its handle."""
        self._slot_index = index = (self._slot_index + 1) % SLOT_COUNT
        plane_shapes = tuple(plane.shape for plane in frame.planes)
        handle = FrameHandle(index, plane_shapes, replace(frame, planes=()))
        self._frame_numbers[index] = SLOT_BEING_WRITTEN
        frame.copy_to(self._get_slot_view(handle))
        self._frame_numbers[index] = frame.number
        return handle

    def fetch_frame(self, handle: FrameHandle) -> Frame | None:
        """Return a private copy of the frame at `handle`, or None if it has been overwritten."""
        if not self._is_current(handle):
            return None
        frame = self._get_slot_view(handle).copy()
        return frame if self._is_current(handle) else None

    def _is_current(self, handle: FrameHandle) -> bool:
        return bool(self._frame_numbers[handle.slot_index] == handle.metadata.number)

    def _get_slot_view(self, handle: FrameHandle) -> Frame:
        start = HEADER_BYTES + handle.slot_index * SLOT_BYTES
        planes = []
        for row_count, cell_count, channel_count in handle.plane_shapes:
            end = start + row_count * cell_count * channel_count
            planes.append(self._memory[start:end].reshape(row_count, cell_count, channel_count))
            start = end
        return replace(handle.metadata, planes=tuple(planes))


def fits_in_slot(frame: Frame) -> bool:
    """Return whether `frame` is small enough for the ring."""
    return sum(plane.size for plane in frame.planes) <= SLOT_BYTES
