"""Free text and file names in bundles."""

import json

import pytest

from appliance.audit.verification import verify_bundle
from appliance.journal.chain import WITHHELD_PREFIX, read_links
from appliance.journal.reading import read_records
from appliance.records import events
from appliance.records.codec import encode_record
from tests.support.journal_builder import JournalBuilder, edit_database, read_zip_members

NAMES = (b"Beispiel", b"MUSTERMANN", b"Doe", b"Roe")
NOTE = events.NoteRecord("mark", 'Frau "B" Beispiel 12.08.1964')
SOURCE = "file:/media/MUSTERMANN Erika.mp4"


@pytest.fixture
def builder(tmp_path):
    builder = JournalBuilder(tmp_path / "state")
    builder.boot_appliance("2027-01-04T08:00:00+01:00")
    builder.change_setting("video.sink", "auto", "file:/out/Jane Doe")
    builder.change_setting("video.source", "gst:filesrc location=Roe ! decodebin", SOURCE)
    builder.journal.open_procedure()
    builder.write(
        events.NoteRecord("source", SOURCE, True),
        events.NoteRecord("sink", "Jane Doe cannot hold H.264", False),
        events.NoteRecord("speaker", "hdmi:0,0", True),
        NOTE,
    )
    builder.write_frames(3, [(1, "no signal", "MUSTERMANN Erika.mp4 is truncated")])
    builder.journal.close_procedure()
    builder.journal.close()
    return builder


def find_names(bundle_path):
    content = b"".join(read_zip_members(bundle_path).values())
    return {name for name in NAMES if name in content}


@pytest.mark.parametrize("options", [(), ("--summary",), ("--with-pixels",)])
def test_default_bundle_has_no_names_and_verifies(endowatch, builder, tmp_path, options):
    bundle_path = tmp_path / "bundle.zip"
    assert endowatch("export", builder.directory, "--out", bundle_path, *options).exit_code == 0
    assert not find_names(bundle_path)
    assert endowatch("verify", bundle_path).exit_code == 0
    members = read_zip_members(bundle_path)
    assert b"hdmi:0,0" in members["tables/events.csv"]
    assert b"no display" in members["tables/faults.csv"]
    assert "notes" not in json.loads(members["manifest.json"])["selection"]
    assert NOTE in read_records(builder.directory / "box.sqlite")


def test_names_are_exported_on_request_with_the_same_chain_heads(endowatch, builder, tmp_path):
    bundle_path = tmp_path / "notes.zip"
    result = endowatch("export", builder.directory, "--out", bundle_path, "--with-notes")
    assert result.exit_code == 0
    assert find_names(bundle_path) == set(NAMES)
    default_manifest = verify_bundle(builder.export_bundle(tmp_path / "default.zip")).manifest
    assert verify_bundle(bundle_path).manifest.heads == default_manifest.heads


def test_bundle_with_withheld_records_can_be_reported_and_merged(endowatch, builder, tmp_path):
    bundle_path = builder.export_bundle(tmp_path / "bundle.zip")
    assert verify_bundle(bundle_path).verified_procedures == [1]
    assert endowatch("report", bundle_path, "--out", tmp_path / "report.html").exit_code == 0
    assert "no display" in (tmp_path / "report.html").read_text().lower()
    assert endowatch("fleet", bundle_path, "--out", tmp_path / "fleet").exit_code == 0


@pytest.mark.parametrize(
    "body",
    [encode_record(NOTE), WITHHELD_PREFIX + b'00","topic":"mark","text":"","kind":"note"}'],
    ids=["edited", "forged replacement"],
)
def test_withholding_does_not_conceal_an_edited_record(builder, tmp_path, body):
    path = builder.directory / "box.sqlite"
    (sequence,) = [link.sequence for link in read_links(path) if link.entry.record == NOTE]
    statement = "UPDATE records SET body = ? WHERE sequence = ?"
    edit_database(path, lambda database: database.execute(statement, (body, sequence)))
    bundle_path = builder.export_bundle(tmp_path / "bundle.zip")
    assert [failure.record for failure in verify_bundle(bundle_path).failures] == [sequence]
    assert not find_names(bundle_path)


def test_corrupt_file_is_exported_without_names(builder, tmp_path):
    path = builder.directory / "procedure-000001.sqlite"
    path.write_bytes(bytes(100) + path.read_bytes()[100:])
    bundle_path = builder.export_bundle(tmp_path / "bundle.zip")
    assert b"hdmi:0,0" in read_zip_members(bundle_path)["journal/procedure-000001.sqlite"]
    assert not find_names(bundle_path)
    assert verify_bundle(bundle_path).is_faithful_copy


def test_hash_of_a_note_cannot_be_recomputed_from_a_guess_of_its_text():
    assert encode_record(NOTE) != encode_record(NOTE)
