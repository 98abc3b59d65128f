"""Read access to a journal's SQLite files, in any state that a power cut can leave them in.

A power cut can leave a hot rollback journal (`-journal`) or a write-ahead log (`-wal`). SQLite must
write to recover from the first, and to create the index of the second. A reader must not write: the
disk can be read-only, and the files are evidence. It recovers a temporary copy instead.
"""

import errno
import os
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

# The `-shm` index is not copied, because SQLite rebuilds it from the log.
DATABASE_FILE_SUFFIXES = ("", "-journal", "-wal")
# Python 3.10 does not expose SQLite's error codes, so these are matched by message.
WRITE_ACCESS_ERRORS = (
    "readonly database",
    "unable to open database file",
    "disk I/O error",
    "locking protocol",
)
CONTENT_ERRORS = ("Could not decode", "no such ", "unsupported file format")
# The second is raised if SQLite's error message quotes an invalid schema.
READ_ERRORS = (sqlite3.Error, UnicodeDecodeError)
MAX_COPY_ATTEMPTS = 5
PAGE_BYTES = 4096
LOG_HEADER_BYTES = 32


def is_corruption_error(error: Exception) -> bool:
    """Return whether `error`, one of `READ_ERRORS`, is caused by the contents of the file.

    Otherwise the disk has failed or the file is locked, and the file can be intact.
    """
    if isinstance(error, sqlite3.OperationalError):
        return any(message in str(error) for message in CONTENT_ERRORS)
    return True


@contextmanager
def open_for_reading(path: Path) -> Iterator[sqlite3.Connection]:
    """Yield a connection to the committed contents of `path`, inside a read transaction.

    The database and its logs are not modified, and a concurrent writer is not blocked.

    Raises:
        sqlite3.Error: The file is missing, unreadable, locked or not a database.
    """
    for _ in range(MAX_COPY_ATTEMPTS):
        if connection := _connect_read_only(path):
            with closing(connection):
                yield connection
            return
        with tempfile.TemporaryDirectory() as temporary_directory:
            copy_path = Path(temporary_directory, path.name)
            if _copy_if_unchanged(path.resolve(), copy_path):
                with closing(sqlite3.connect(copy_path)) as connection:
                    _begin_read_transaction(connection)
                    yield connection
                return
    raise sqlite3.OperationalError(f"it changed during each of {MAX_COPY_ATTEMPTS} recoveries")


def copy_database(path: Path, copy_path: Path) -> None:
    """Write the committed contents of `path` to `copy_path`, as one file without a log."""
    # Without the open read transaction, `backup` would wait for a lock with no timeout.
    with open_for_reading(path) as source, closing(sqlite3.connect(copy_path)) as target:
        target.execute("PRAGMA synchronous = OFF")
        source.backup(target)
        target.execute("PRAGMA journal_mode = DELETE")


def copy_readable_pages(path: Path, copy_path: Path) -> None:
    """Copy `path` to `copy_path` byte for byte, with zeros for each page that the disk has lost."""
    size_bytes = path.stat().st_size
    with path.open("rb", buffering=0) as source, copy_path.open("wb") as target:
        for offset in range(0, size_bytes, PAGE_BYTES):
            try:
                source.seek(offset)
                page = source.read(PAGE_BYTES)
            except OSError as error:
                if error.errno != errno.EIO:
                    raise
                page = bytes(min(PAGE_BYTES, size_bytes - offset))
            target.write(page)


def _begin_read_transaction(connection: sqlite3.Connection) -> None:
    connection.execute("BEGIN")
    connection.execute("SELECT count(*) FROM sqlite_master").fetchall()


def _connect_read_only(path: Path) -> sqlite3.Connection | None:
    """Return a connection to `path`, or None if reading it needs write access."""
    if not os.access(path, os.W_OK, effective_ids=os.access in os.supports_effective_ids):
        with suppress(OSError):  # SQLite would retry a log without pages for 10 s, and then fail.
            if Path(f"{path.resolve()}-wal").stat().st_size == LOG_HEADER_BYTES:
                return None
    connection = sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)
    try:
        _begin_read_transaction(connection)
    except READ_ERRORS as error:
        connection.close()
        if any(message in str(error) for message in WRITE_ACCESS_ERRORS):
            return None
        raise
    return connection


def _get_file_versions(path: Path) -> dict[str, tuple[int, int]]:
    """Return the size and modification time of `path` and of its logs, by suffix."""
    versions = {}
    for suffix in DATABASE_FILE_SUFFIXES:
        with suppress(FileNotFoundError):
            status = Path(f"{path}{suffix}").stat()
            versions[suffix] = status.st_size, status.st_mtime_ns
    return versions


def _copy_if_unchanged(path: Path, copy_path: Path) -> bool:
    """Copy `path` and its logs. Return False if a writer changed them during the copy."""
    try:
        versions = _get_file_versions(path)
        for suffix in versions:
            shutil.copyfile(f"{path}{suffix}", f"{copy_path}{suffix}")
        return "" in versions and versions == _get_file_versions(path)
    except FileNotFoundError:
        return False
    except OSError as error:
        raise sqlite3.OperationalError(f"cannot copy it for recovery: {error}") from error
