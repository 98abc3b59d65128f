"""An invalid page in any journal file never stops the writer, and loses few records."""

import errno
import io
import random
import shutil
import time
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest

from appliance.audit.appliance_log import ApplianceLog
from appliance.audit.procedure_rows import list_procedures
from appliance.audit.verification import verify_bundle
from appliance.control.runtime_paths import get_journal_directory
from appliance.daemon.service.disk_monitor import DiskMonitor
from appliance.daemon.service.journal_writer import INTEGRITY_CHECK_INTERVAL_S, JournalWriter
from appliance.journal.database import PAGE_BYTES, copy_readable_pages
from appliance.journal.quarantine import is_file_corrupt
from appliance.journal.reading import read_records
from appliance.journal.store import APPLIANCE_FILE_NAME, create_entry, get_procedure_path
from appliance.records.events import NoteRecord
from tests.support.journal_builder import JournalBuilder, edit_database

NOTES = [NoteRecord("test", f"{index:3}" * 100) for index in range(40)]
NEW_NOTE = NoteRecord("test", "after the restart")
LEAF_PAGE_INDEX = 5


@pytest.fixture
def builder(tmp_path):
    """A closed journal with `NOTES` between procedures 1 and 2. Procedure 2 is still open."""
    builder = JournalBuilder(tmp_path / "state")
    builder.boot_appliance("2027-01-04T08:00:00+01:00")
    builder.write_procedure(1)
    builder.write(*NOTES)
    builder.journal.open_procedure()
    builder.write_frames(6)
    builder.journal.close()
    return builder


def overwrite_page(path, page_index, content=bytes(PAGE_BYTES)):
    with path.open("r+b") as file:
        file.seek(page_index * PAGE_BYTES)
        file.write(content)


def read_statuses(directory):
    rows = list_procedures(directory, ApplianceLog(directory / APPLIANCE_FILE_NAME))
    return [row.status for row in rows]


@pytest.mark.parametrize(
    "content", [bytes(PAGE_BYTES), random.Random(0).randbytes(PAGE_BYTES)], ids=["zeros", "noise"]
)
@pytest.mark.parametrize("name", ["box", "procedure-000001", "procedure-000002"])
def test_journalling_continues_whichever_page_is_invalid(builder, tmp_path, name, content):
    page_count = (builder.directory / f"{name}.sqlite").stat().st_size // PAGE_BYTES
    for page_index in range(page_count):
        state_directory = shutil.copytree(builder.state_directory, tmp_path / str(page_index))
        directory = get_journal_directory(state_directory)
        overwrite_page(directory / f"{name}.sqlite", page_index, content)
        corrupt_content = (directory / f"{name}.sqlite").read_bytes()
        with closing(JournalWriter(directory, in_procedure=False)) as writer:
            writer.reserve_bytes = shutil.disk_usage(directory).free - (1 << 30)
            numbers = list(map(writer.write_item, ("close", "open", create_entry(NEW_NOTE))))
            notices = [notice for notice in writer.notices if not notice.startswith("Disk ")]
        assert numbers == [2, 3, 3]
        assert NEW_NOTE in read_records(get_procedure_path(directory, 3))
        if name == "procedure-000001":  # A closed procedure stays in place, and exports as damaged.
            assert notices == []
        else:
            assert notices == [f"Corrupt file set aside: {name}.corrupt-1"]
            assert (directory / f"{name}.corrupt-1").read_bytes() == corrupt_content


def test_records_around_an_invalid_page_are_recovered_and_exported(builder, tmp_path):
    overwrite_page(builder.directory / APPLIANCE_FILE_NAME, LEAF_PAGE_INDEX)
    builder.reopen_journal()
    builder.write_procedure(1)
    recovered = set(map(str, read_records(builder.directory / APPLIANCE_FILE_NAME)))
    assert 0 < sum(str(note) not in recovered for note in NOTES) <= 12
    result = verify_bundle(builder.export_bundle(tmp_path / "a.zip"))
    assert (result.failures, result.verified_procedures) == ([], [1, 2])


@pytest.mark.parametrize("page_index", [2, 4])
def test_open_procedure_keeps_its_readable_frames_and_is_damaged(builder, tmp_path, page_index):
    overwrite_page(path := get_procedure_path(builder.directory, 2), page_index)
    builder.reopen_journal()
    builder.journal.close_procedure()
    assert sum(record.kind == "frames" for record in read_records(path)) >= 6
    assert read_statuses(builder.directory) == ["closed", "damaged"]
    result = verify_bundle(builder.export_bundle(tmp_path / "a.zip"))
    assert (result.is_faithful_copy, result.verified_procedures) == (True, [1])


@pytest.mark.parametrize(("page_index", "is_corrupt"), [(0, True), (9, True), (-1, False)])
def test_invalid_log_page_is_reported_unless_a_power_cut_explains_it(
    builder, tmp_path, page_index, is_corrupt
):
    builder.reopen_journal()
    builder.write(*NOTES[:20])
    directory = shutil.copytree(builder.state_directory, tmp_path / "power-cut") / "journal"
    log_path = directory / "box.sqlite-wal"
    overwrite_page(log_path, page_index % (log_path.stat().st_size // PAGE_BYTES + 1))
    with closing(JournalWriter(directory, in_procedure=True)) as writer:
        assert writer.write_item(create_entry(NEW_NOTE)) == 2
        assert bool(writer.notices) == (directory / "box.corrupt-1-wal").exists() == is_corrupt
    assert read_statuses(directory) == ["closed", "open"]


def test_log_that_restarted_after_a_checkpoint_is_not_corrupt(builder):
    builder.reopen_journal()
    builder.write(*NOTES[:20])
    path = builder.directory / APPLIANCE_FILE_NAME
    edit_database(path, lambda database: database.execute("PRAGMA wal_checkpoint(RESTART)"))
    builder.write(*NOTES[20:23])
    assert not is_file_corrupt(path)


def test_edited_record_is_not_signed_by_the_recovery(builder):
    path = builder.directory / APPLIANCE_FILE_NAME
    script = "UPDATE records SET body = CAST(replace(body, 'Box A', 'Box B') AS BLOB)"
    edit_database(path, lambda database: database.execute(script))
    overwrite_page(path, LEAF_PAGE_INDEX)
    builder.reopen_journal()
    kinds = {record.kind for record in read_records(path)}
    assert ("identity" in kinds, "closed" in kinds) == (False, True)


def test_page_that_fails_while_the_daemon_runs_is_found_and_reported(builder, monkeypatch):
    with closing(JournalWriter(builder.directory, in_procedure=False)) as writer:
        writer.write_item("close")
        overwrite_page(builder.directory / APPLIANCE_FILE_NAME, LEAF_PAGE_INDEX)
        later_s = time.monotonic() + INTEGRITY_CHECK_INTERVAL_S
        monkeypatch.setattr(time, "monotonic", lambda: later_s)
        assert writer.write_item("open") == 3
        assert writer.notices == ("Corrupt file set aside: box.corrupt-1",)
    clock_monitor = SimpleNamespace(format_local_time=lambda _: "", is_trusted=lambda _: True)
    monitor = DiskMonitor(builder.state_directory, clock_monitor)
    monitor.poll_disk(0, in_procedure=False)
    assert monitor.get_status().set_aside == ("box.corrupt-1",)


def test_unreadable_sector_is_copied_as_zeros(tmp_path, monkeypatch):
    class FailingFile(io.FileIO):
        def read(self, size):
            if self.tell() == PAGE_BYTES:
                raise OSError(errno.EIO, "Input/output error")
            return super().read(size)

    (tmp_path / "file").write_bytes(b"a" * 3 * PAGE_BYTES)
    with monkeypatch.context() as patch:
        patch.setattr(Path, "open", lambda path, mode, **_: FailingFile(path, mode))
        copy_readable_pages(tmp_path / "file", tmp_path / "copy")
    expected = b"a" * PAGE_BYTES + bytes(PAGE_BYTES) + b"a" * PAGE_BYTES
    assert (tmp_path / "copy").read_bytes() == expected
