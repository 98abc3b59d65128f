"""The disk cache of GPU engines, which take minutes to build."""

import hashlib
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from appliance.common.files import get_cache_directory

MAX_CACHED_ENGINES = 4
COMPLETION_FILE_NAME = "whole"  # changing it would invalidate the engines on installed appliances


def select_evicted_entries(entries: Iterable[Path], current: Path, max_count: int) -> list[Path]:
    """Return the oldest `entries`, to delete so that `max_count` remain including `current`."""
    others = sorted(set(entries) - {current}, key=lambda entry: entry.stat().st_mtime, reverse=True)
    return others[max_count - 1 :]


@contextmanager
def open_engine_directory(model_bytes: bytes, version: str) -> Iterator[Path]:
    """Yield the directory in which to build or load the engine for `model_bytes` and `version`.

    Unless the context exits normally, the next use starts with an empty directory.

    ONNX Runtime identifies an engine by its graph's names and not by its weights, so after
    retraining it would run the old weights. It also never replaces an engine that is truncated or
    was built by an older TensorRT.
    """
    import fcntl  # Windows lacks it, and the CPU runtimes import this module there too

    root = get_cache_directory() / "engines"
    root.mkdir(parents=True, exist_ok=True)
    directory = root / f"{hashlib.sha256(model_bytes).hexdigest()[:16]}-{version}"
    completion_file = directory / COMPLETION_FILE_NAME
    with (root / ".lock").open("w") as lock:
        # Concurrent builds would distort the timings by which each selects its kernels.
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not completion_file.exists():
            shutil.rmtree(directory, ignore_errors=True)
        directory.mkdir(exist_ok=True)
        completion_file.unlink(missing_ok=True)
        for evicted in select_evicted_entries(root.glob("*-*"), directory, MAX_CACHED_ENGINES):
            shutil.rmtree(evicted)
        yield directory
        for path in filter(Path.is_file, directory.iterdir()):
            with path.open("rb") as file:
                os.fsync(file.fileno())
        completion_file.touch()
