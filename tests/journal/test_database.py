"""Reading of journal files in the states that a power cut leaves, also without write access."""

import shutil
import sqlite3
import tempfile
from contextlib import closing, nullcontext
from pathlib import Path

import pytest

from appliance.journal.chain import JournalReadError
from appliance.journal.database import copy_database
from appliance.journal.reading import read_records
from appliance.journal.store import APPLIANCE_FILE_NAME, Journal
from appliance.records.events import NoteRecord
from tests.support.journal_builder import build_two_day_journal
from tests.support.kill_points import deny_writes

NOTES = [NoteRecord("test", f"{index} " * 500) for index in range(40)]


def read_files(directory):
    return {path: path.read_bytes() for path in directory.iterdir() if "-shm" not in path.name}


def leave_hot_rollback_journal(path):
    """Restore the files of `path` as they are in the middle of a transaction."""
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("PRAGMA cache_size = 1")  # Uncommitted pages are written to the file.
        connection.execute("UPDATE records SET body = zeroblob(5000)")
        contents = read_files(path.parent)
    assert contents[Path(f"{path}-journal")][:8] == bytes.fromhex("d9d505f920a163d7")
    for file, content in contents.items():
        file.write_bytes(content)


def write_interrupted_journal(directory, state):
    path = directory / APPLIANCE_FILE_NAME
    with closing(Journal(directory, durable=False)) as journal:
        for note in NOTES:
            journal.write(note)
        open_contents = read_files(directory)
        index = Path(f"{path}-shm").read_bytes()
    if state == "hot rollback journal":
        leave_hot_rollback_journal(path)
    elif state == "log mode without a log":
        with closing(sqlite3.connect(path)) as connection:
            connection.execute("PRAGMA journal_mode = WAL")
    else:
        for file, content in open_contents.items():
            file.write_bytes(content)
        if state == "log with its index":
            Path(f"{path}-shm").write_bytes(index)
    return path


@pytest.fixture
def directory():
    """A directory that an unprivileged user can reach, unlike `tmp_path`."""
    with tempfile.TemporaryDirectory() as name:
        yield Path(name)


@pytest.mark.parametrize("read_only", [False, True], ids=["writable", "read-only"])
@pytest.mark.parametrize(
    "state",
    [
        "hot rollback journal",
        "log with its index",
        "log without an index",
        "log mode without a log",
    ],
)
def test_committed_records_are_read_and_copied_without_modification(directory, state, read_only):
    path = write_interrupted_journal(directory, state)
    contents = read_files(directory)
    with (
        deny_writes(directory) if read_only else nullcontext(),
        tempfile.TemporaryDirectory() as output_directory,
    ):
        assert list(read_records(path)) == NOTES
        copy_database(path, copy_path := Path(output_directory, "copy"))
        assert list(read_records(copy_path)) == NOTES
    assert contents.items() <= read_files(directory).items()


def test_copy_is_discarded_if_the_writer_recovers_meanwhile(directory, monkeypatch):
    path = write_interrupted_journal(directory, "hot rollback journal")
    late_note, copy_file = NoteRecord("test", "after the restart"), shutil.copyfile

    def copy_then_restart_writer(source, target):
        copy_file(source, target)
        monkeypatch.undo()  # The writer also reads a copy, to check the file.
        with closing(Journal(directory, durable=False)) as journal:
            journal.write(late_note)

    monkeypatch.setattr(shutil, "copyfile", copy_then_restart_writer)
    assert list(read_records(path)) == [*NOTES, late_note]


def test_missing_file_is_an_error_and_is_not_created(directory):
    with pytest.raises(JournalReadError, match="cannot be read"):
        list(read_records(directory / APPLIANCE_FILE_NAME))
    assert not list(directory.iterdir())


def test_journal_with_hot_rollback_journals_is_exported_and_reported(endowatch, tmp_path):
    build_two_day_journal(tmp_path / "state").journal.close()
    for path in list((tmp_path / "state/journal").glob("*.sqlite")):
        leave_hot_rollback_journal(path)
    assert endowatch("export", tmp_path / "state", "--out", tmp_path / "bundle.zip").exit_code == 0
    assert endowatch("report", tmp_path / "state", "--out", tmp_path / "all.html").exit_code == 0
    page = (tmp_path / "all.html").read_text(encoding="utf-8")
    assert (page.count('<section class="sheet">'), "damaged" in page) == (3, False)
