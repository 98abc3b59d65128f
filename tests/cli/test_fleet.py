import json

import duckdb
import pytest

from appliance.journal.reading import iter_displayed_frames, read_records
from appliance.journal.signing import KEY_FILE_NAME, Signer, compute_fingerprint
from appliance.records import events
from tests.support.journal_builder import (
    JournalBuilder,
    build_two_day_journal,
    corrupt_appliance_record,
    parse_wall_us,
    read_zip_members,
    replace_signing_key,
    write_zip,
)


@pytest.fixture
def merge(endowatch, tmp_path):
    """A function that runs `fleet`, and returns a function that queries its tables."""

    def merge_bundles(*bundles):
        result = endowatch("fleet", *bundles, "--out", tmp_path / "tables", "--replace")
        assert result.exit_code == 0, result
        database = duckdb.connect()
        for file in (tmp_path / "tables").iterdir():
            database.read_parquet(str(file)).create_view(file.stem)
        return lambda query: database.sql(query).fetchall()

    return merge_bundles


def test_overlapping_bundles_give_each_row_once(merge, tmp_path):
    builder = build_two_day_journal(tmp_path / "a")
    builder.journal.open_procedure()
    builder.write_frames(1)
    bundles = [builder.export_bundle(tmp_path / "running.zip")]
    builder.write_procedure(2)
    bundles += [builder.export_bundle(tmp_path / "summary.zip", records=False)]
    bundles += [
        builder.export_bundle(tmp_path / "whole.zip"),
        builder.export_bundle(tmp_path / "1.zip", procedures=[1]),
    ]
    names = ("procedures", "markers", "faults", "downtime", "changes", "events", "marked_frames")
    query = merge(tmp_path / "whole.zip")
    expected_rows = [query(f"SELECT COLUMNS(*)::TEXT FROM {name}") for name in names]
    query = merge(*bundles, bundles[0])
    assert [query(f"SELECT COLUMNS(*)::TEXT FROM {name}") for name in names] == expected_rows
    assert all(expected_rows)
    assert query("SELECT status, frames FROM procedures WHERE procedure = 4") == [("closed", 180)]


def test_single_procedure_bundles_cover_all_events(merge, tmp_path):
    builder = build_two_day_journal(tmp_path / "a")
    parts = [builder.export_bundle(tmp_path / f"{n}.zip", procedures=[n]) for n in (1, 2, 3)]
    statement = "SELECT record FROM events UNION ALL SELECT record FROM downtime"
    assert merge(*parts)(statement) == merge(builder.export_bundle(tmp_path / "all.zip"))(statement)


def test_appliances_with_one_name_stay_distinct_and_text_is_unchanged(merge, tmp_path):
    for name in "ab":
        builder = build_two_day_journal(tmp_path / name, appliance_name="=1+1", room="007")
        builder.export_bundle(tmp_path / f"{name}.zip")
    query = merge(tmp_path)
    rows = query(
        "SELECT box, room, count(*), sum(alerts) FROM procedures GROUP BY fingerprint, 1, 2"
    )
    assert rows == [("=1+1", "007", 3, 4)] * 2
    frames = iter_displayed_frames(read_records(builder.directory / "procedure-000001.sqlite"))
    marked = sum(len(frame.markers) for frame in frames)
    assert query("SELECT count(*) FROM marked_frames WHERE procedure = 1") == [(2 * marked,)]


def test_procedure_pruned_later_keeps_its_measurements(merge, tmp_path):
    builder = build_two_day_journal(tmp_path / "a")
    builder.export_bundle(tmp_path / "early.zip")
    builder.prune_procedure(1)
    builder.export_bundle(tmp_path / "late.zip")
    assert merge(tmp_path)("SELECT frames FROM procedures WHERE procedure = 1") == [(900,)]


def test_damaged_procedure_is_flagged_and_the_others_are_merged(merge, tmp_path):
    builder = build_two_day_journal(tmp_path / "a")
    (builder.directory / "procedure-000002.sqlite").write_bytes(b"invalid" * 1000)
    query = merge(builder.export_bundle(tmp_path / "a.zip"))
    assert query("SELECT status FROM procedures") == [("closed",), ("damaged",), ("closed",)]
    assert query("SELECT DISTINCT procedure FROM marked_frames ORDER BY 1") == [(1,), (3,)]


def test_later_bundle_corrects_the_time(merge, tmp_path):
    builder = JournalBuilder(tmp_path / "a")
    builder.boot_appliance("1970-01-01T00:00:10+00:00", is_clock_set=False)
    builder.write_procedure(1)
    builder.export_bundle(tmp_path / "z-early.zip")
    builder.now_us = 70_000_000
    builder.write(
        events.ClockRecord("vouched", true_us := parse_wall_us("2027-01-04T08:01:00+01:00"))
    )
    builder.export_bundle(tmp_path / "late.zip")
    rows = merge(tmp_path)("SELECT floor(epoch(start)), clock_trusted FROM procedures")
    assert rows == [(true_us / 1e6 - 60, True)]


def test_invalid_bundle_aborts_the_merge_and_keeps_existing_tables(endowatch, merge, tmp_path):
    good, output_directory = (
        build_two_day_journal(tmp_path / "a").export_bundle(tmp_path / "good.zip"),
        tmp_path / "tables",
    )
    merge(good)
    before = {file: file.read_bytes() for file in output_directory.iterdir()}
    bad = write_zip(tmp_path / "bad.zip", read_zip_members(good) | {"tables.json": b"{}"})
    result = endowatch("fleet", good, bad, "--out", output_directory, "--replace")
    assert (result.exit_code, "bad.zip" in result.stderr) == (1, True)
    assert endowatch("fleet", good, "--out", output_directory).is_refusal("--replace")
    assert endowatch("fleet", output_directory, "--out", tmp_path / "other").is_refusal(
        "contains no bundle"
    )
    assert {file: file.read_bytes() for file in output_directory.iterdir()} == before


def test_damaged_appliance_record_gives_a_warning(endowatch, tmp_path):
    bundle = corrupt_appliance_record(build_two_day_journal(tmp_path / "a")).export_bundle(
        tmp_path / "a.zip"
    )
    result = endowatch("fleet", bundle, "--out", tmp_path / "tables", "--json")
    assert (result.exit_code, json.loads(result.stdout)["rows"]["procedures"]) == (0, 3)
    assert "record 2 was changed on the appliance" in result.stderr


def test_new_key_duplicates_no_row_and_a_foreign_key_joins_no_journal(merge, tmp_path):
    builder = build_two_day_journal(tmp_path / "a")
    old, files = (
        builder.journal.signer.public_key,
        read_zip_members(builder.export_bundle(tmp_path / "old.zip")),
    )
    replace_signing_key(builder).export_bundle(tmp_path / "new.zip")
    query = merge(tmp_path)
    assert query("SELECT bundles, earlier_fingerprints FROM boxes") == [
        (2, compute_fingerprint(old))
    ]
    assert query("SELECT count(*) FROM procedures") == [(3,)]

    foreign_signer = Signer.load_or_create(tmp_path / KEY_FILE_NAME)
    claims = {"key": foreign_signer.public_key, "earlier_keys": [old]}
    text = json.dumps(json.loads(files["manifest.json"]) | claims).encode()
    signed = {"manifest.json": text, "manifest.sig": foreign_signer.sign_data("manifest", text)}
    write_zip(tmp_path / "foreign.zip", files | signed)
    assert merge(tmp_path)("SELECT bundles FROM boxes") == [(2,), (1,)]


def test_marked_frame_has_the_trust_of_its_clock(merge, tmp_path):
    builder = build_two_day_journal(tmp_path / "a")
    builder.boot_appliance("1970-01-01T00:00:10+00:00", is_clock_set=False, battery=False)
    builder.write_procedure(1)
    query = merge(builder.export_bundle(tmp_path / "a.zip"))
    assert query("SELECT DISTINCT procedure FROM marked_frames WHERE NOT clock_trusted") == [(4,)]
