import json

import pytest

from appliance.audit.verification import verify_bundle
from appliance.common.errors import StorageError
from appliance.export import usb
from appliance.export.usb import export_to_usb_drive
from appliance.records.events import ExportRecord
from tests.support.journal_builder import build_two_day_journal, read_zip_members


@pytest.fixture
def builder(tmp_path):
    return build_two_day_journal(tmp_path / "state")


def export_to_drive(builder, mount_directory):
    mount_directory.mkdir(exist_ok=True)
    batches = list(export_to_usb_drive(mount_directory, builder.directory))
    builder.write(ExportRecord([number for batch in batches for number in batch]))
    return batches


def test_drive_receives_only_new_procedures(builder, tmp_path):
    assert export_to_drive(builder, tmp_path / "one") == [[1, 2, 3]]
    builder.write_procedure()
    assert export_to_drive(builder, tmp_path / "one") == [[4]]
    assert export_to_drive(builder, tmp_path / "one") == [[]]
    assert export_to_drive(builder, tmp_path / "two") == [[1, 2, 3, 4]]
    bundles = sorted((tmp_path / "one").glob("endowatch/*/*"))
    assert [path.name for path in bundles] == [f"Box-A-000{n}.zip" for n in (1, 2, 3)]
    assert not any(verify_bundle(path).failures for path in bundles)


def test_open_procedure_is_exported_again_after_it_closes(builder, tmp_path):
    builder.journal.open_procedure()
    builder.write_frames(1)
    assert export_to_drive(builder, tmp_path / "drive") == [[1, 2, 3]]
    builder.journal.close_procedure()
    assert export_to_drive(builder, tmp_path / "drive") == [[4]]


def test_truncated_bundle_is_exported_again(builder, tmp_path):
    export_to_drive(builder, tmp_path / "drive")
    (bundle,) = (tmp_path / "drive").rglob("*.zip")
    bundle.write_bytes(bundle.read_bytes()[:5000])
    assert export_to_drive(builder, tmp_path / "drive") == [[1, 2, 3]]


def test_long_journal_is_split_into_several_bundles(builder, tmp_path, monkeypatch):
    monkeypatch.setattr(usb, "TARGET_BUNDLE_BYTES", 1)
    assert export_to_drive(builder, tmp_path / "drive") == [[1], [2], [3]]


def test_failed_read_back_leaves_no_bundle(builder, tmp_path, monkeypatch):
    def write_corrupt_bundle(journal, file, selection, write=usb.write_bundle):
        write(journal, file, selection)
        file.seek(300)
        file.write(b"worn out")

    monkeypatch.setattr(usb, "write_bundle", write_corrupt_bundle)
    with pytest.raises(StorageError, match="did not read back"):
        export_to_drive(builder, tmp_path / "drive")
    assert not list((tmp_path / "drive").glob("endowatch/*/*"))


def test_damaged_procedure_is_not_counted_as_exported(builder, tmp_path):
    (builder.directory / "procedure-000002.sqlite").write_bytes(b"invalid" * 1000)
    assert export_to_drive(builder, tmp_path / "drive") == [[1, 3]]


def test_pruned_and_missing_procedures_are_reported(builder, tmp_path):
    builder.prune_procedure(1)
    (builder.directory / "procedure-000002.sqlite").unlink()
    assert [export_to_drive(builder, tmp_path / "drive") for _ in range(2)] == [[[3]], [[]]]
    bundles = sorted((tmp_path / "drive").rglob("*.zip"))
    tables = [json.loads(read_zip_members(path)["tables.json"])["procedures"] for path in bundles]
    statuses = [[row["status"] for row in rows] for rows in tables]
    assert statuses == [["pruned", "missing", "closed"], ["missing"]]
    assert "missing, with no record" in verify_bundle(bundles[0]).failures[0].text
