"""Replacement of a corrupt journal file by a new one with the records that can still be read.

The corrupt file is kept as `NAME.corrupt-N`. Its replacement is built as `NAME.recovering`, and
renamed to `NAME.recovered-N` when it is complete, so the next writer can finish the exchange.
"""

import os
import shutil
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from pathlib import Path
from types import UnionType

from appliance.common.files import find_unused_numbered_path, sync_directory
from appliance.journal.chain import (
    INITIAL_HASH,
    ChainLink,
    ChainWriter,
    JournalEntry,
    compute_link_hash,
    read_format_version,
)
from appliance.journal.database import READ_ERRORS, is_corruption_error, open_for_reading
from appliance.journal.signing import Signer, verify_signature
from appliance.journal.write_ahead_log import has_unreachable_commits
from appliance.records.events import NoteRecord, Record
from appliance.records.notes import JOURNAL_TOPIC

SIDECAR_SUFFIXES = ("-journal", "-wal", "-shm")
# The replacement, its write-ahead log, and a margin.
REQUIRED_SPACE_FACTOR = 3
SELECT_ROWS = "SELECT sequence, boot, monotonic_us, kind, body, hash, signature FROM records"
COLUMN_TYPES: tuple[type | UnionType, ...] = (int, str, int, str, bytes, bytes, bytes | None)


def find_quarantined_files(directory: Path) -> list[str]:
    """Return the names of the corrupt files that were set aside in `directory`, without logs."""
    names = (path.name for path in directory.glob("*.corrupt*"))
    return sorted(name for name in names if not name.endswith(SIDECAR_SUFFIXES))


def is_file_corrupt(path: Path) -> bool:
    """Return whether the journal file `path` has an invalid page or row. It reads the whole file.

    A missing or inaccessible file is not corrupt. Nor is one with a wrong hash: an edited record
    stays in the chain, where verification names it. A newer format raises `JournalReadError`.
    """
    if not path.exists():
        return False
    try:
        with open_for_reading(path) as connection:
            version = read_format_version(connection, path)
            if _is_log_corrupt(Path(f"{path}-wal")):
                return True
            if not version:
                return bool(connection.execute("SELECT 1 FROM sqlite_master").fetchall())
            if connection.execute("PRAGMA quick_check(1)").fetchall() != [("ok",)]:
                return True
            with closing(connection.execute(SELECT_ROWS)) as rows:
                return not all(map(_has_column_types, rows))
    except READ_ERRORS as error:
        return is_corruption_error(error)


def quarantine_file(
    path: Path, signer: Signer, create_entry: Callable[[Record], JournalEntry]
) -> str:
    """Set the corrupt file `path` aside, replace it, and return the name that it now has.

    The replacement has the readable records that `signer` signed, unless the disk has no space for
    them, and then a note from `create_entry`.
    """
    corrupt_path = find_unused_numbered_path(lambda n: path.with_suffix(f".corrupt-{n}"))
    entries = []
    if shutil.disk_usage(path.parent).free > REQUIRED_SPACE_FACTOR * path.stat().st_size:
        entries = _select_authentic_entries(_read_surviving_links(path), signer.public_key)
    text = f"a corrupt file was set aside as {corrupt_path.name}; records recovered: {len(entries)}"
    partial_path = path.with_suffix(".recovering")
    for suffix in (*SIDECAR_SUFFIXES, ""):
        Path(f"{partial_path}{suffix}").unlink(missing_ok=True)
    with closing(ChainWriter(partial_path, True, signer.sign_record)) as chain:
        chain.append_entries([*entries, create_entry(NoteRecord(JOURNAL_TOPIC, text))])
    if Path(f"{partial_path}-wal").exists():  # The rename would separate the file from its log.
        raise sqlite3.OperationalError(f"the log of {partial_path.name} could not be merged")
    partial_path.rename(path.with_suffix(corrupt_path.suffix.replace("corrupt", "recovered")))
    finish_quarantine(path)
    return corrupt_path.name


def finish_quarantine(path: Path) -> str | None:
    """Exchange `path` for its complete replacement, if there is one, and return its new name."""
    recovered_path = next(path.parent.glob(f"{path.stem}.recovered-*"), None)
    if not recovered_path:
        return None
    corrupt_path = path.with_suffix(recovered_path.suffix.replace("recovered", "corrupt"))
    sync_directory(path.parent)
    if path.exists() and not corrupt_path.exists():
        try:
            os.link(path, corrupt_path)  # Unlike a rename, this leaves readers a file at all times.
        except OSError:
            path.rename(corrupt_path)
    for suffix in SIDECAR_SUFFIXES:
        with suppress(FileNotFoundError):
            Path(f"{path}{suffix}").rename(f"{corrupt_path}{suffix}")
    sync_directory(path.parent)
    recovered_path.replace(path)
    sync_directory(path.parent)
    return corrupt_path.name


def _is_log_corrupt(log_path: Path) -> bool:
    try:
        return has_unreachable_commits(log_path)
    except OSError:  # SQLite reports it, if it needs the unreadable part.
        return False


def _has_column_types(row: tuple[object, ...]) -> bool:
    return all(isinstance(cell, expected) for cell, expected in zip(row, COLUMN_TYPES, strict=True))


def _read_surviving_links(path: Path) -> list[ChainLink]:
    """Return the rows before the first invalid page and those after the last, in order."""
    links: dict[int, ChainLink] = {}
    for direction in ("ASC", "DESC"):
        for link in _read_until_corruption(path, direction):
            links.setdefault(link.sequence, link)
    return [links[sequence] for sequence in sorted(links)]


def _read_until_corruption(path: Path, direction: str) -> Iterator[ChainLink]:
    try:
        with open_for_reading(path) as connection:
            for row in connection.execute(f"{SELECT_ROWS} ORDER BY sequence {direction}"):
                if _has_column_types(row):
                    yield ChainLink(row[0], JournalEntry(*row[1:5]), *row[5:])
    except READ_ERRORS as error:
        if not is_corruption_error(error):
            raise


def _select_authentic_entries(links: list[ChainLink], public_key: str) -> list[JournalEntry]:
    """Return the entries of `links` that `public_key` signed, so that no edit is signed anew.

    A hash covers all earlier records, so one signature authenticates a run of consistent links.
    The first link after a gap is lost, because its hash cannot be computed.
    """
    runs: list[list[ChainLink]] = [[]]
    previous_hash = INITIAL_HASH
    for link in links:
        if link.hash == compute_link_hash(previous_hash, link.sequence, link.entry):
            runs[-1].append(link)
        else:
            runs.append([])
        previous_hash = link.hash
    for run in runs:
        while run and not verify_signature(public_key, "record", run[-1].hash, run[-1].signature):
            run.pop()
    return [link.entry for run in runs for link in run]
