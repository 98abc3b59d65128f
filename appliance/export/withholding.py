"""Removal of free text and file names, which can name a patient, from copies of journal files."""

import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path, PurePosixPath

from appliance.audit.withheld_records import create_withheld_body
from appliance.common.errors import StorageError
from appliance.journal.chain import INITIAL_HASH, ChainLink, JournalReadError, read_links
from appliance.journal.database import READ_ERRORS, is_corruption_error
from appliance.journal.signing import Signer
from appliance.records.codec import RecordDecodeError, encode_record
from appliance.records.events import ChangeRecord, NoteRecord, Record, SettingsRecord, StateRecord
from appliance.records.notes import COMMAND_TOPIC, USER_NOTE_TOPIC

PLACEHOLDER = "(withheld)"
MESSAGE_PLACEHOLDER = f"a message that names a file {PLACEHOLDER}"
TEXT_KINDS = ("note", "settings", "changed", "state")
FILE_REFERENCE_PATTERN = re.compile(
    r"\bfile:\S|\b(location|uri)\s*=|\w\.(avi|dcm|m2ts|m4v|mkv|mov|mp4|mpe?g|mts|ts|webm|wmv)\b",
    re.IGNORECASE,
)
# A JSON string among raw bytes. Group 1 is set if it is the text of a user's note.
JSON_STRING_PATTERN = re.compile(
    rb'(?:("topic":"%b","text":)|[:,\[])"((?:[^"\\\x00-\x1f]|\\.)*)' % USER_NOTE_TOPIC.encode()
)


def _get_setting_values(record: Record) -> list[object]:
    if isinstance(record, ChangeRecord):
        return [value for old_and_new in record.values.values() for value in old_and_new]
    return list(record.values.values()) if isinstance(record, SettingsRecord) else []


class TextWithholder:
    """Withholds the text in the files of one journal, and signs the replacements with `signer`.

    The appliance file must come first: its settings have the names that error messages repeat.
    """

    def __init__(self, signer: Signer) -> None:
        self._signer = signer
        self._file_names: set[str] = set()

    def withhold_text(self, copy_path: Path) -> None:
        """Rewrite the records with free text or a file name in the journal file `copy_path`."""
        candidates, is_intact = [], True
        try:
            for candidate in self._read_text_links(copy_path):
                candidates.append(candidate)
        except JournalReadError:
            is_intact = False
        updates = []
        for previous_hash, link in candidates:
            try:
                record = link.entry.record
            except RecordDecodeError:
                is_intact = False
                continue
            if (replacement := self._withhold_record(record)) != record:
                body = encode_record(replacement)
                body = create_withheld_body(previous_hash, link, body, self._signer)
                updates.append((body, link.sequence))
        if updates and not _replace_bodies(copy_path, updates):
            is_intact = False
        if not is_intact:
            copy_path.write_bytes(JSON_STRING_PATTERN.sub(self._mask_match, copy_path.read_bytes()))

    def _read_text_links(self, path: Path) -> Iterator[tuple[bytes, ChainLink]]:
        """Yield each link that can have text, with the hash before it, and collect file names."""
        previous_hash = INITIAL_HASH
        for link in read_links(path):
            if link.entry.kind in TEXT_KINDS:
                with suppress(RecordDecodeError):
                    self._collect_file_names(link.entry.record)
                yield previous_hash, link
            previous_hash = link.hash

    def _collect_file_names(self, record: Record) -> None:
        for value in _get_setting_values(record):
            if isinstance(value, str) and value.startswith("file:"):
                self._file_names.add(PurePosixPath(value.removeprefix("file:")).name or value)

    def _names_file(self, text: str) -> bool:
        if FILE_REFERENCE_PATTERN.search(text):
            return True
        return any(re.search(rf"(?<!\w){re.escape(name)}(?!\w)", text) for name in self._file_names)

    def _withhold_message(self, text: str) -> str:
        if not self._names_file(text):
            return text
        scheme = text.partition(":")[0]
        return f"{scheme}:{PLACEHOLDER}" if scheme in ("file", "gst") else MESSAGE_PLACEHOLDER

    def _withhold_value(self, value: object) -> object:
        is_device = isinstance(value, str) and value.startswith(("file:", "gst:"))
        return self._withhold_message(str(value)) if is_device else value

    def _withhold_record(self, record: Record) -> Record:
        withhold = self._withhold_value
        match record:
            case NoteRecord(topic) if topic == USER_NOTE_TOPIC:
                return replace(record, text=PLACEHOLDER)
            case NoteRecord(topic) if topic != COMMAND_TOPIC:
                return replace(record, text=self._withhold_message(record.text))
            case StateRecord():
                return replace(record, cause=self._withhold_message(record.cause))
            case SettingsRecord(values=values):
                return replace(record, values={key: withhold(values[key]) for key in values})
            case ChangeRecord(values=changes):
                pairs = {key: (withhold(old), withhold(new)) for key, (old, new) in changes.items()}
                return replace(record, values=pairs)
        return record

    def _mask_match(self, match: re.Match[bytes]) -> bytes:
        """Overwrite private text in a damaged file, without moving any other byte."""
        text = match[2].decode(errors="replace")
        if text.endswith(PLACEHOLDER) or not (match[1] or self._names_file(text)):
            return match[0]
        return match[0].removesuffix(match[2]) + b"x" * len(match[2])


def _replace_bodies(path: Path, updates: list[tuple[bytes, int]]) -> bool:
    """Store each (body, sequence) of `updates`. Return False if old text can remain in `path`."""
    try:
        with closing(sqlite3.connect(path)) as connection:
            connection.execute("PRAGMA synchronous = OFF")
            with connection:
                connection.executemany("UPDATE records SET body = ? WHERE sequence = ?", updates)
            connection.execute("VACUUM")  # the unused parts of pages hold old rows
    except READ_ERRORS as error:
        if not is_corruption_error(error):
            raise StorageError(f"the copy {path} cannot be written: {error}") from error
        return False
    return True
