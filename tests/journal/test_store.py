import sqlite3
import time
from contextlib import closing

import pytest

from appliance.common.errors import InputError
from appliance.journal import store
from appliance.journal.chain import read_links
from appliance.journal.reading import read_records
from appliance.journal.store import APPLIANCE_FILE_NAME, Journal, create_entry, get_procedure_path
from appliance.records.events import NoteRecord, ProcedureClosedRecord, StartupRecord, StateRecord


@pytest.fixture
def directory(tmp_path):
    with closing(Journal(tmp_path)) as journal:
        journal.write(StartupRecord("1", "live"))
        journal.open_procedure()
        for text in "abc":
            journal.write(NoteRecord("test", text))
        journal.close_procedure()
    return tmp_path


def execute_statement(path, statement):
    with closing(sqlite3.connect(path)) as database, database:
        database.execute(statement)


def test_appliance_file_holds_the_head_of_each_procedure(directory):
    last = list(read_links(get_procedure_path(directory, 1)))[-1]
    assert ProcedureClosedRecord(1, last.sequence, last.hash.hex()) in read_records(
        directory / APPLIANCE_FILE_NAME
    )
    assert StartupRecord("1", "live") in read_records(get_procedure_path(directory, 1))
    assert not list(directory.glob("*-wal"))


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE records SET body = CAST(replace(body, 'test', 'best') AS BLOB) WHERE sequence = 4",
        "UPDATE records SET monotonic_us = 0 WHERE sequence = 4",
        "UPDATE records SET body = 'text' WHERE sequence = 4",
        "DELETE FROM records WHERE sequence = 4",
    ],
)
def test_altered_record_breaks_the_chain(directory, statement):
    execute_statement(get_procedure_path(directory, 1), statement)
    with pytest.raises(InputError, match="record 4"):
        list(read_records(get_procedure_path(directory, 1)))


def test_corrupt_file_is_quarantined_and_never_overwritten(directory):
    for content in (b"first" * 999, b"second" * 999):
        (directory / APPLIANCE_FILE_NAME).write_bytes(content)
        with closing(Journal(directory)) as journal:
            journal.open_procedure()
            journal.close_procedure()
    assert (directory / "box.corrupt-1").read_bytes().startswith(b"first")
    assert (directory / "box.corrupt-2").read_bytes().startswith(b"second")
    assert journal.procedure_number == 3


def test_newer_format_is_refused_without_modification(directory):
    execute_statement(directory / APPLIANCE_FILE_NAME, "PRAGMA user_version = 99")
    before = (directory / APPLIANCE_FILE_NAME).read_bytes()
    with pytest.raises(InputError, match="newer"):
        Journal(directory)
    assert (directory / APPLIANCE_FILE_NAME).read_bytes() == before


def test_entry_appended_twice_is_stored_once(tmp_path):
    entry = create_entry(NoteRecord("test", "once"))
    for _ in range(2):
        with closing(Journal(tmp_path)) as journal:
            journal.append_entry(entry)
    assert list(read_records(tmp_path / APPLIANCE_FILE_NAME)).count(NoteRecord("test", "once")) == 1


def test_reopened_procedure_reports_the_time_since_its_last_record(tmp_path, monkeypatch):
    with closing(Journal(tmp_path)) as journal:
        journal.open_procedure()
    later = time.monotonic() + 100
    monkeypatch.setattr(time, "monotonic", lambda: later)
    with closing(Journal(tmp_path)) as journal:
        assert journal.in_procedure
        assert 100 <= journal.get_seconds_since_last_frame() < 130


@pytest.mark.parametrize("last_event", ["nothing", "a procedure", "a start", "a reboot"])
def test_reopened_journal_restores_the_state_of_the_current_run(tmp_path, monkeypatch, last_event):
    with closing(Journal(tmp_path, durable=False)) as journal:
        journal.write(StartupRecord("1", "live"))
        journal.write(StateRecord(0, 0, "detecting", ""))
        if last_event == "a procedure":
            journal.open_procedure()
            journal.write(StateRecord(0, 0, "slow", ""))
            journal.close_procedure()
    if last_event == "a reboot":
        monkeypatch.setattr(store, "CURRENT_BOOT_ID", "another")
    with closing(Journal(tmp_path, durable=False)) as journal:
        if last_event == "a start":
            journal.write(StartupRecord("1", "live"))
        journal.open_procedure()
    records = read_records(get_procedure_path(tmp_path, journal.procedure_number))
    expected = {"nothing": ["detecting"], "a procedure": ["slow"]}.get(last_event, [])
    assert [record.state for record in records if record.kind == "state"] == expected
