import shutil
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest

from appliance.journal.pruning import (
    CRITICAL_FREE_BYTES,
    DiskSpaceStatus,
    free_space_for_journal,
    get_recordings_directory,
    get_usable_bytes,
    prune_to_reserve,
)
from appliance.journal.reading import read_records
from appliance.journal.store import (
    APPLIANCE_FILE_NAME,
    Journal,
    find_procedure_files,
    get_procedure_path,
)
from appliance.records.events import ExportRecord

RESERVE_BYTES = 10**9


@pytest.fixture
def journal(tmp_path):
    """Procedure 1 is unexported, 2 exported, 3 has a recording, and 4 is open."""
    with closing(Journal(tmp_path / "journal", durable=False)) as journal:
        for _ in range(4):
            journal.close_procedure()
            journal.open_procedure()
        journal.write(ExportRecord([2]))
        (recording := get_recordings_directory(tmp_path, 3)).mkdir(parents=True)
        (recording / "segment-00001.ts").write_bytes(bytes(1000))
        (recording / "segment-00001.csv").touch()
        yield journal


def run_pruning(journal, monkeypatch, spare_bytes):
    monkeypatch.setattr(
        shutil, "disk_usage", lambda _: SimpleNamespace(free=RESERVE_BYTES + spare_bytes)
    )
    space = prune_to_reserve(journal, RESERVE_BYTES)
    records = read_records(journal.directory / APPLIANCE_FILE_NAME)
    return space, [
        (record.category, record.procedure) for record in records if record.kind == "pruned"
    ]


def test_low_space_warning_precedes_any_deletion(journal, monkeypatch):
    assert run_pruning(journal, monkeypatch, 10**10) == (DiskSpaceStatus(), [])
    assert run_pruning(journal, monkeypatch, 10**9) == (DiskSpaceStatus(low=True), [])


def test_pruning_deletes_recordings_first_and_unexported_journals_last(journal, monkeypatch):
    size = get_procedure_path(journal.directory, 2).stat().st_size
    space, pruned = run_pruning(
        journal, monkeypatch, CRITICAL_FREE_BYTES - RESERVE_BYTES - 1001 - size
    )
    assert pruned == [("recording", 3), ("exported journal", 2), ("unexported journal", 1)]
    assert not space.full
    assert list(find_procedure_files(journal.directory)) == [3, 4]
    assert not list(journal.directory.parent.glob("recordings/*/*"))


@pytest.mark.parametrize("spare_bytes", [-20_000, CRITICAL_FREE_BYTES - RESERVE_BYTES])
def test_unexported_journals_are_not_deleted_to_keep_the_reserve(journal, monkeypatch, spare_bytes):
    space, pruned = run_pruning(journal, monkeypatch, spare_bytes)
    assert pruned == [("recording", 3), ("exported journal", 2)]
    assert not space.full
    assert list(find_procedure_files(journal.directory)) == [1, 3, 4]


def test_serial_export_can_use_the_reserve_once_there_are_no_recordings(journal, monkeypatch):
    run_pruning(journal, monkeypatch, 0)
    assert get_usable_bytes(journal.directory.parent, RESERVE_BYTES) == 0
    run_pruning(journal, monkeypatch, -(10**8))
    assert get_usable_bytes(journal.directory.parent, RESERVE_BYTES) > 8 * 10**8


def test_completely_full_disk_loses_only_recordings_and_exported_journals(journal, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=0))
    records = [record for _ in range(3) for record in free_space_for_journal(journal.directory)]
    assert [record.category for record in records] == ["recording", "exported journal"]
    assert list(find_procedure_files(journal.directory)) == [1, 3, 4]


def test_unexported_journals_are_kept_if_the_disk_would_stay_full(journal, monkeypatch):
    space, _ = run_pruning(journal, monkeypatch, -RESERVE_BYTES)
    assert space.full
    assert list(find_procedure_files(journal.directory)) == [1, 3, 4]


@pytest.mark.parametrize("failing", ["write", "unlink"])
def test_deleted_journal_has_exactly_one_prune_record(journal, monkeypatch, failing):
    def raise_disk_error(_):
        raise OSError("the disk failed")

    shutil.rmtree(journal.directory.parent / "recordings")
    with monkeypatch.context() as patch:
        patch.setattr(journal if failing == "write" else Path, failing, raise_disk_error)
        with pytest.raises(OSError, match="the disk failed"):
            run_pruning(journal, patch, -1)
    assert list(find_procedure_files(journal.directory)) == [1, 2, 3, 4]
    assert run_pruning(journal, monkeypatch, -1)[1] == [("exported journal", 2)]
    assert list(find_procedure_files(journal.directory)) == [1, 3, 4]
