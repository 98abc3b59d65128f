"""A hash chain in one SQLite file. Each hash covers a record's stored bytes and the last hash."""

import hashlib
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

from appliance.common.errors import InputError
from appliance.journal.database import READ_ERRORS, open_for_reading
from appliance.records.codec import decode_record
from appliance.records.events import Record

JOURNAL_FORMAT = 1
INITIAL_HASH = bytes(32)
DUPLICATE_WINDOW_RECORDS = 64
WRITE_LOCK_TIMEOUT_S = 0.2
# An export replaces the body of a record that has free text. See `audit.withheld_records`.
WITHHELD_PREFIX = b'{"withheld":"'
SCHEMA = f"""
    BEGIN;
    CREATE TABLE records (
        sequence INTEGER PRIMARY KEY, boot TEXT NOT NULL, monotonic_us INTEGER NOT NULL,
        kind TEXT NOT NULL, body BLOB NOT NULL, hash BLOB NOT NULL, signature BLOB
    );
    PRAGMA user_version = {JOURNAL_FORMAT};
    COMMIT;
"""
# SQLite accepts any type in any column, so the cells of an edited file need a cast.
SELECT_LINKS = """
    SELECT CAST(ifnull(sequence, 0) AS INTEGER), CAST(boot AS TEXT),
        CAST(ifnull(monotonic_us, 0) AS INTEGER), CAST(kind AS TEXT),
        CAST(ifnull(body, '') AS BLOB), CAST(ifnull(hash, '') AS BLOB), CAST(signature AS BLOB)
    FROM records WHERE :kind IS NULL OR kind = :kind ORDER BY sequence
"""


class JournalReadError(InputError):
    """A journal file is unreadable, has a newer format, or has a broken hash chain."""


class JournalEntry(NamedTuple):
    """An encoded record and its creation time, which does not depend on the wall clock."""

    boot: str
    monotonic_us: int
    kind: str
    body: bytes

    @property
    def record(self) -> Record:
        """The decoded record. Raises `RecordDecodeError` if `body` is invalid."""
        return decode_record(self.kind, self.body)


class ChainLink(NamedTuple):
    """One stored row. `sequence` counts from 1, and `signature` signs `hash`."""

    sequence: int
    entry: JournalEntry
    hash: bytes
    signature: bytes | None


def compute_link_hash(previous_hash: bytes, sequence: int, entry: JournalEntry) -> bytes:
    """Return the hash of `entry` at position `sequence`, after the link with `previous_hash`."""
    header = f"{sequence}\n{entry.boot}\n{entry.monotonic_us}\n{entry.kind}\n".encode()
    return hashlib.sha256(previous_hash + header + entry.body).digest()


def read_format_version(connection: sqlite3.Connection, path: Path) -> int:
    """Return the format of `path`, open as `connection`. It is 0 before the schema is created."""
    (version,) = connection.execute("PRAGMA user_version").fetchone()
    if version > JOURNAL_FORMAT:
        raise JournalReadError(f"{path} is in journal format {version}, from a newer Endowatch")
    return int(version)


class ChainWriter:
    """The only writer of one file.

    Args:
        path: The file, which is created if it does not exist.
        durable: Whether appending returns only once the records would survive a power cut.
        sign_hash: Returns the signature of a link's hash. Without it, links are unsigned.
    """

    length: int
    head_hash: bytes

    def __init__(
        self, path: Path, durable: bool = True, sign_hash: Callable[[bytes], bytes] | None = None
    ) -> None:
        self._sign_hash = sign_hash
        connection = sqlite3.connect(path, timeout=WRITE_LOCK_TIMEOUT_S, check_same_thread=False)
        self._connection = connection
        try:
            version = read_format_version(connection, path)
            connection.execute("PRAGMA journal_mode = WAL")
            connection.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
            if not version:
                connection.executescript(SCHEMA)
            rows = connection.execute("SELECT sequence, hash FROM records ORDER BY 1 DESC LIMIT 1")
            self.length, self.head_hash = rows.fetchone() or (0, INITIAL_HASH)
        except BaseException:
            connection.close()
            raise

    def append_entries(self, entries: Iterable[JournalEntry]) -> None:
        """Store `entries` in one transaction."""
        length, head_hash = self.length, self.head_hash
        with self._connection:
            for entry in entries:
                length += 1
                head_hash = compute_link_hash(head_hash, length, entry)
                signature = self._sign_hash(head_hash) if self._sign_hash else None
                row = (length, *entry, head_hash, signature)
                self._connection.execute("INSERT INTO records VALUES (?, ?, ?, ?, ?, ?, ?)", row)
        self.length, self.head_hash = length, head_hash

    def has_recent_entry(self, entry: JournalEntry) -> bool:
        """Return whether `entry` is among the last `DUPLICATE_WINDOW_RECORDS` records."""
        query = """SELECT 1 FROM records
            WHERE sequence > ? AND (boot, monotonic_us, kind, body) = (?, ?, ?, ?)"""
        parameters = (self.length - DUPLICATE_WINDOW_RECORDS, *entry)
        return bool(self._connection.execute(query, parameters).fetchall())

    def find_last_entry(self, *kinds: str) -> JournalEntry | None:
        """Return the newest entry of one of `kinds`, or of any kind if none is given."""
        query = "SELECT boot, monotonic_us, kind, body FROM records ORDER BY sequence DESC"
        with closing(self._connection.execute(query)) as rows:
            entries = map(JournalEntry._make, rows)
            return next((entry for entry in entries if not kinds or entry.kind in kinds), None)

    def close(self) -> None:
        """Close the file and merge its write-ahead log, so that it can be copied alone."""
        # The mode cannot change while a reader has the file open. The log then stays valid.
        with closing(self._connection), suppress(sqlite3.DatabaseError):
            self._connection.execute("PRAGMA journal_mode = DELETE")


def read_links(path: Path, kind: str | None = None) -> Iterator[ChainLink]:
    """Yield the rows of `path` in order, unverified: all of them, or those of `kind`.

    Raises:
        JournalReadError: The file is unreadable, or has a newer format.
    """
    try:
        with open_for_reading(path) as connection:
            # A query on a view might never terminate.
            if connection.execute("SELECT 1 FROM sqlite_master WHERE type = 'view'").fetchall():
                raise sqlite3.DatabaseError("it contains a view")
            if read_format_version(connection, path):
                for row in connection.execute(SELECT_LINKS, {"kind": kind}):
                    yield ChainLink(row[0], JournalEntry(*row[1:5]), *row[5:])
    except READ_ERRORS as error:
        raise JournalReadError(f"{path} cannot be read as a journal: {error}") from error


def read_entries(path: Path) -> Iterator[JournalEntry]:
    """Yield the entries of `path` in order. Raise `JournalReadError` at the first wrong hash."""
    expected_hash = INITIAL_HASH
    for sequence, link in enumerate(read_links(path), 1):
        expected_hash = compute_link_hash(expected_hash, sequence, link.entry)
        if link.entry.body.startswith(WITHHELD_PREFIX):
            expected_hash = link.hash  # `verify` checks the signature of the replacement
        if link.hash != expected_hash:
            raise JournalReadError(f"{path}: record {sequence} was changed, moved or removed")
        yield link.entry
