"""Atomic file writes, and file names that do not overwrite an existing file."""

import os
from collections.abc import Callable
from itertools import count
from pathlib import Path


def write_atomically(path: Path, data: bytes) -> None:
    """Write `data` to `path`. After a power cut the file has all the old or all the new bytes."""
    temporary_path = path.with_name(f".{path.name}.new")
    with temporary_path.open("wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
    temporary_path.replace(path)
    sync_directory(path.parent)


def back_up_file(path: Path, label: str) -> Path:
    """Copy `path` atomically to the first unused `STEM-LABEL.SUFFIX`, and return that path."""
    backup_path = find_unused_path(path.with_stem(f"{path.stem}-{label}"))
    write_atomically(backup_path, path.read_bytes())
    return backup_path


def sync_directory(directory: Path) -> None:
    """Flush the entries of `directory` to the disk, except on Windows, which cannot open one."""
    if os.name == "nt":
        return
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def get_cache_directory() -> Path:
    """Return Endowatch's directory in the user's XDG cache."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "endowatch"


def find_unused_numbered_path(build_path: Callable[[int], Path]) -> Path:
    """Return the first of `build_path(1)`, `build_path(2)` and so on that does not exist."""
    return next(path for path in map(build_path, count(1)) if not path.exists())


def find_unused_path(path: Path) -> Path:
    """Return `path` if it does not exist, otherwise the first unused `NAME-2`, `NAME-3`, ..."""
    return find_unused_numbered_path(
        lambda number: path.with_stem(f"{path.stem}-{number}") if number > 1 else path
    )
