import csv
import io
import json
import shutil
import threading

import pytest

from appliance.audit.appliance_log import ApplianceLog
from appliance.audit.procedure_rows import list_procedures
from appliance.audit.verification import verify_bundle
from appliance.journal.pruning import get_recordings_directory
from appliance.journal.reading import iter_displayed_frames, read_records
from appliance.journal.signing import KEY_FILE_NAME
from appliance.records import events
from tests.support.journal_builder import (
    MODEL_SHA256,
    JournalBuilder,
    build_two_day_journal,
    edit_database,
    read_zip_members,
)


@pytest.fixture
def builder(tmp_path):
    return build_two_day_journal(tmp_path / "state")


@pytest.fixture
def export(endowatch, tmp_path):
    """A function that runs `export`, and returns the bundle's members."""

    def export_members(builder, *options):
        (output_path := tmp_path / "out.zip").unlink(missing_ok=True)
        result = endowatch("export", builder.directory, "--out", output_path, *options)
        assert result.exit_code == 0, result
        return read_zip_members(output_path)

    return export_members


def read_table(files, name, *columns):
    rows = list(csv.DictReader(io.StringIO(files[f"tables/{name}.csv"].decode("utf-8-sig"))))
    return [tuple(row[column] for column in columns) for row in rows] if columns else rows


def test_exported_tables_match_the_records(export, builder):
    files = export(builder)
    row = read_table(files, "procedures")[0]
    frames = list(
        iter_displayed_frames(read_records(builder.directory / "procedure-000001.sqlite"))
    )
    assert (row["box"], row["room"], row["model"]) == ("Box A", "3", MODEL_SHA256)
    assert (row["start"], row["time_zone"]) == ("2027-01-04 08:01:00", "Europe/Berlin")
    assert int(row["frames"]) == int(row["analysed"]) == len(frames) == 900
    assert int(row["alerts"]) == int(row["polyp_tones"]) == sum(f.alert for f in frames) == 2
    assert float(row["detecting_share"]) == pytest.approx(12 / 15, abs=0.001)
    assert (row["result_delay_p99_ms"], row["result_delay_worst_ms"]) == ("21.0", "34.0")
    first = next(frame for frame in frames if frame.markers)
    assert read_table(files, "markers", "first_frame", "alert")[0] == (str(first.frame), "TRUE")
    assert read_table(files, "faults", "procedure", "start", "seconds", "cause") == [
        ("1", "2027-01-04 08:01:04", "3.0", "detector stopped")
    ]
    assert read_table(files, "downtime", "start", "end", "cause") == [
        ("2027-01-04 08:11:02", "2027-01-05 08:00:00", "power off")
    ]
    changes = read_table(files, "changes", "time", "what", "old", "new", "stage")
    assert ("2027-01-04 08:10:00", "detection.preset", "balanced", "quiet", "in force") in changes
    assert "<strong>85.6%</strong>" in files["summary.html"].decode()


def test_restart_in_a_procedure_counts_as_time_without_detection(export, tmp_path):
    builder = JournalBuilder(tmp_path / "state")
    builder.boot_appliance("2027-01-04T08:00:00+01:00")
    builder.journal.open_procedure()
    builder.write_frames(3)
    builder.advance_clock(6)
    builder.start_daemon()
    builder.write_procedure(3)
    files = export(builder)
    assert float(read_table(files, "procedures")[0]["detecting_share"]) == pytest.approx(
        0.5, abs=0.01
    )
    assert read_table(files, "faults", "state") == [("not running",)]
    ((cause, seconds),) = read_table(files, "downtime", "cause", "seconds")
    assert (cause, float(seconds)) == ("crash or hang", pytest.approx(6, abs=0.01))


def test_fault_between_procedures_is_listed(export, builder):
    builder.write(events.StateRecord(0, 0, "off", "detector stopped"))
    builder.advance_clock(5)
    builder.write(events.StateRecord(0, 0, "no signal", ""))
    assert read_table(export(builder), "faults", "procedure", "seconds")[-1] == ("", "5.0")


@pytest.mark.parametrize(
    ("options", "numbers"),
    [
        (["--from", "2027-01-05"], [3, 4]),
        (["--to", "2027-01-04"], [1, 2, 4]),
        (["--from", "2027-01-06", "--to", "2027-01-06"], [4]),
        (["--procedure", "1", "--procedure", "3-4"], [1, 3, 4]),
    ],
)
def test_date_range_includes_and_flags_untrusted_times(export, builder, options, numbers):
    builder.boot_appliance("1970-01-01T00:00:10+00:00", is_clock_set=False, battery=False)
    builder.write_procedure()
    files = export(builder, *options)
    rows = read_table(files, "procedures", "procedure", "clock_trusted")
    assert rows == [(str(n), "FALSE" if n == 4 else "TRUE") for n in numbers]
    for directory in ("journal", "reports"):
        member_names = [name for name in files if name.startswith(f"{directory}/procedure-")]
        assert [int(name.partition(".")[0][-6:]) for name in member_names] == numbers
    assert "1 with an untrusted clock" in files["summary.html"].decode()


def test_export_succeeds_with_a_system_clock_in_1970(export, builder, monkeypatch):
    monkeypatch.setattr("time.time", lambda: 100.0)
    assert len(read_table(export(builder), "procedures")) == 3


def test_date_range_uses_the_time_zone_of_the_room(export, tmp_path):
    builder = JournalBuilder(tmp_path / "state")
    builder.boot_appliance("2027-01-05T00:30:00+01:00")
    builder.write_procedure(1)
    assert not read_table(export(builder, "--to", "2027-01-04"), "procedures")
    assert read_table(export(builder, "--from", "2027-01-05"), "procedures")


def test_bundle_has_pixels_only_on_request_and_never_the_key(export, builder):
    (directory := get_recordings_directory(builder.state_directory, 2)).mkdir(parents=True)
    (directory / "0.ts").write_bytes(b"a patient's name")
    private_key = (builder.state_directory / KEY_FILE_NAME).read_bytes()
    assert not any(
        b"a patient" in content or private_key in content for content in export(builder).values()
    )
    assert (
        export(builder, "--with-pixels")["recordings/procedure-000002/0.ts"] == b"a patient's name"
    )


def test_summary_bundle_has_the_same_tables_and_no_records(export, builder):
    summary, full = export(builder, "--summary"), export(builder)
    assert not any(name.startswith("journal/") for name in summary)
    assert summary["tables.json"] == full["tables.json"]


def test_pruned_procedure_is_reported(export, builder):
    builder.prune_procedure(1)
    files = export(builder)
    assert read_table(files, "procedures", "status")[0] == ("pruned",)
    assert "procedure 1: unexported journal" in files["summary.html"].decode()


def test_user_text_is_escaped_in_csv_and_html(export, tmp_path):
    builder = build_two_day_journal(tmp_path / "state", appliance_name="=cmd()", room="<script>ü")
    files = export(builder)
    assert read_table(files, "procedures", "box", "room")[0] == ("'=cmd()", "<script>ü")
    assert "<script>" not in files["summary.html"].decode()


def test_export_succeeds_while_a_procedure_is_written(export, builder):
    builder.journal.open_procedure()
    builder.write_frames(1)
    done = threading.Event()

    def write_frames_until_done():
        while not done.wait(0.002):
            builder.write_frames(0.5)

    (writer := threading.Thread(target=write_frames_until_done)).start()
    try:
        rows = [read_table(export(builder), "procedures")[-1] for _ in range(3)]
    finally:
        done.set()
        writer.join()
    assert {row["status"] for row in rows} == {"open"}
    assert int(rows[0]["frames"]) < int(rows[-1]["frames"])


@pytest.mark.parametrize(
    ("script", "expected_text"),
    [
        ("UPDATE records SET body = x'00' WHERE sequence = 9", "record 9 was changed"),
        ("DELETE FROM records WHERE sequence > 9", "record 10 and all after it were cut off"),
        (None, "it was missing"),
    ],
)
def test_export_reports_an_edited_journal(endowatch, builder, tmp_path, script, expected_text):
    file = builder.directory / "procedure-000001.sqlite"
    if script:
        edit_database(file, lambda database: database.execute(script))
    else:
        file.unlink()
    result = endowatch("export", builder.state_directory, "--out", tmp_path / "out.zip", "--json")
    (failure,) = json.loads(result.stdout)["problems"]
    assert (result.exit_code, expected_text in failure["text"], failure["on_the_box"]) == (
        1,
        True,
        True,
    )
    assert endowatch("verify", tmp_path / "out.zip").exit_code == 1
    result = endowatch(
        "export", builder.state_directory, "--out", tmp_path / "summary.zip", "--summary"
    )
    assert (result.exit_code, expected_text in result.stdout) == (1, True)


def test_records_signed_by_a_lost_key_still_verify(export, builder):
    builder.journal.close()
    (builder.state_directory / KEY_FILE_NAME).write_bytes(b"damaged")
    restarted = JournalBuilder(builder.state_directory)
    restarted.boot_count = builder.boot_count
    restarted.boot_appliance("2027-01-06T08:00:00+01:00")
    assert read_table(export(restarted), "changes", "what", "stage")[-1] == ("key", "in force")


def test_invalid_input_is_refused_without_changing_files(endowatch, builder, tmp_path):
    def run_export(*options, journal=builder.directory):
        return endowatch("export", journal, "--out", tmp_path / "out.zip", *options)

    assert run_export(journal=tmp_path).is_refusal("not a journal")
    assert run_export("--from", "04/01/2027").is_refusal("YYYY-MM-DD")
    assert run_export("--from", "2027-01-05", "--to", "2027-01-04").is_refusal("is after")
    assert run_export("--procedure", "9").is_refusal("no procedure 9", "1 to 3")
    assert run_export("--procedure", "1-999999").is_refusal("at most")
    assert run_export("--procedure", "3-1").is_refusal("4,7-9")
    assert run_export(journal=shutil.copytree(builder.directory, tmp_path / "a/b")).is_refusal(
        "signing.key"
    )
    assert not list(tmp_path.glob("out*"))
    (tmp_path / "out.zip").write_text("mine")
    assert run_export().is_refusal("exists already")
    assert (tmp_path / "out.zip").read_text() == "mine"


@pytest.mark.parametrize("corrupt", [False, True], ids=["deleted", "corrupt"])
def test_file_lost_during_a_procedure_is_reported_as_damaged(builder, tmp_path, corrupt):
    builder.journal.open_procedure()
    builder.write_frames(1)
    builder.journal.close()
    file = builder.directory / "procedure-000004.sqlite"
    if corrupt:
        file.write_bytes(b"invalid" * 1000)
    else:
        file.unlink()
    builder.reopen_journal()
    builder.start_daemon()
    builder.write_procedure(1)
    files, verification = (
        read_zip_members(bundle := builder.export_bundle(tmp_path / "out.zip")),
        verify_bundle(bundle),
    )
    assert read_table(files, "procedures", "status", "records_lost")[-1] == ("damaged", "1")
    assert "procedure 4 was lost" in files["summary.html"].decode()
    assert (verification.verified_procedures, verification.is_faithful_copy) == ([1, 2, 3], True)
    assert ["were lost" in failure.text for failure in verification.failures] == [True]


def test_procedures_of_a_quarantined_appliance_file_are_damaged(builder, tmp_path):
    builder.journal.close()
    (builder.directory / "box.sqlite").write_bytes(b"invalid" * 1000)
    restarted = JournalBuilder(builder.state_directory)
    restarted.boot_appliance("2027-01-06T08:00:00+01:00")
    restarted.write_procedure(1)
    files = read_zip_members(bundle := restarted.export_bundle(tmp_path / "out.zip"))
    assert read_table(files, "procedures", "status") == [("damaged",)] * 3 + [("closed",)]
    assert "no record of its start" in verify_bundle(bundle).failures[0].text


def test_procedure_opened_during_an_export_is_not_damaged(builder):
    appliance_log = ApplianceLog(builder.directory / "box.sqlite")
    builder.journal.open_procedure()
    assert list_procedures(builder.directory, appliance_log)[-1].status == "open"


def test_display_or_speaker_outage_is_a_fault(export, tmp_path):
    builder = JournalBuilder(tmp_path / "state")
    builder.boot_appliance("2027-01-04T08:00:00+01:00")
    builder.write(
        events.NoteRecord("sink", "no monitor on DP-1"), events.NoteRecord("speaker", "hdmi:0,0")
    )
    builder.advance_clock(5)
    builder.journal.open_procedure()
    builder.write_frames(2)
    builder.write(
        events.NoteRecord("sink", "gst:queue ! kmssink"), events.NoteRecord("speaker", "none found")
    )
    builder.write_procedure(1)
    builder.boot_appliance("2027-01-05T08:00:00+01:00")
    builder.write_procedure(1)
    files = export(builder)
    rows = read_table(files, "faults", "procedure", "state", "cause", "seconds")
    assert [(*row[:3], round(float(row[3]))) for row in rows] == [
        ("1", "no display", "no monitor on DP-1", 2),
        ("1", "no sound", "none found", 1),
        ("", "no display", "no monitor on DP-1", 5),
    ]
    assert '<th>No display</th><td class="flag">for 1.98 s' in files["summary.html"].decode()
