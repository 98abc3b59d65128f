"""Frames that are rendered to a file before the run, so that playing one costs only a copy."""

import os
import shutil
import tempfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from appliance.common.errors import StorageError
from appliance.latency.video_mode import RigVideoMode
from appliance.video.frame import Pixels

RESERVED_BYTES = 1 << 30  # For the differences of the received frames.


def check_free_space(work_directory: Path, mode: RigVideoMode, frame_count: int) -> None:
    """Raise `StorageError` if `frame_count` frames in `mode` do not fit in `work_directory`."""
    required_bytes = frame_count * mode.frame_bytes + RESERVED_BYTES
    free_bytes = shutil.disk_usage(work_directory).free
    if required_bytes > free_bytes:
        raise StorageError(
            f"the run needs {required_bytes / 1e9:.1f} GB of temporary space, and"
            f" {work_directory.parent} has {free_bytes / 1e9:.1f} GB;"
            " split the video, choose a smaller --size, or set TMPDIR"
        )


def write_frame_cache(work_directory: Path, mode: RigVideoMode, planes: Iterable[Pixels]) -> Pixels:
    """Write the YUYV `planes` in `mode` to a file in `work_directory`, and return its memory map.

    The first index of the result is the cache index. The kernel decides how much stays in memory.
    """
    with tempfile.TemporaryFile(dir=work_directory) as file:
        for plane in planes:
            file.write(np.ascontiguousarray(plane).data)
        file.flush()
        os.fsync(file.fileno())  # Otherwise the kernel would write it back during the run.
        return np.asarray(np.memmap(file, np.uint8, "r")).reshape(-1, *mode.plane_shape)
