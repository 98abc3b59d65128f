import os
import shutil
import subprocess
import time
from types import SimpleNamespace

import pytest

from appliance.daemon.service.journal_writer import JournalWriter
from appliance.journal.reading import read_records
from appliance.journal.store import create_entry, find_procedure_files, get_procedure_path
from appliance.records.events import FrameBlock, GapRecord, NoteRecord, PruneRecord
from appliance.records.frame_events import DebouncerConfig
from appliance.tracking.debouncer import Debouncer

BLOCK = FrameBlock(Debouncer(DebouncerConfig(0.4, 0.7, 60, 200, 300, 3000)).to_state(), [])


def test_frames_are_stored_below_the_reserve(tmp_path):
    writer = JournalWriter(tmp_path, in_procedure=True)
    writer.reserve_bytes = 1 << 60
    assert writer.write_item(create_entry(BLOCK))
    assert writer.notices == ("Disk nearly full: export now",)
    writer.close()
    assert BLOCK in read_records(get_procedure_path(tmp_path, 1))


def test_file_that_cannot_be_pruned_does_not_stop_the_journal(tmp_path):
    (tmp_path / "recordings/procedure-000007/segment-00001.ts").mkdir(parents=True)
    writer = JournalWriter(tmp_path / "journal", in_procedure=True)
    writer.reserve_bytes = 1 << 60
    assert writer.write_item(create_entry(BLOCK)) == 1
    assert "cannot prune" in writer.notices[0]
    writer.close()


def test_full_disk_drops_frames_but_keeps_events(tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=10 << 20))
    writer = JournalWriter(tmp_path, in_procedure=True)
    writer.reserve_bytes = 1 << 60
    for record in (BLOCK, BLOCK, NoteRecord("test", "kept")):
        assert writer.write_item(create_entry(record))
    assert "Disk full" in writer.notices[0]
    writer.close()
    records = read_records(get_procedure_path(tmp_path, 1))
    relevant_records = [record for record in records if record.kind in ("frames", "gap", "note")]
    assert relevant_records == [GapRecord(2, 0), NoteRecord("test", "kept")]


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to mount a small file system")
def test_writer_recovers_from_full_and_read_only_file_system(tmp_path):
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=3m", "disk", tmp_path], check=True)
    writer = JournalWriter(tmp_path / "journal", in_procedure=False)
    try:
        segment_path = tmp_path / "recordings/procedure-000007/segment-00001.ts"
        segment_path.parent.mkdir(parents=True)
        segment_path.write_bytes(bytes(3 << 20))
        assert writer.write_item("open") is None
        assert writer.notices
        assert writer.write_item("open") == 1
        assert PruneRecord(7, "recording", 3 << 20) in read_records(tmp_path / "journal/box.sqlite")
        writer.close()
        for mode, expected_number in (("ro", None), ("rw", 1)):
            subprocess.run(["mount", "-o", f"remount,{mode}", tmp_path], check=True)
            assert writer.write_item(create_entry(BLOCK)) == expected_number
    finally:
        writer.close()
        subprocess.run(["umount", "--lazy", tmp_path], check=True)


@pytest.mark.parametrize(("downtime_s", "expected_numbers"), [(60, [1]), (125, [1, 2])])
def test_procedure_continues_only_after_short_downtime(
    tmp_path, monkeypatch, downtime_s, expected_numbers
):
    for _ in range(2):
        writer = JournalWriter(tmp_path, in_procedure=False)
        writer.write_item("open")
        writer.write_item(create_entry(BLOCK))
        writer.close()
        restart_s = time.monotonic() + downtime_s
        monkeypatch.setattr(time, "monotonic", lambda restart_s=restart_s: restart_s)
    assert list(find_procedure_files(tmp_path)) == expected_numbers
