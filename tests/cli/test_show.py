import json

import pytest

from appliance.journal.reading import iter_displayed_frames, read_records
from appliance.records import events
from tests.support.journal_builder import (
    MODEL_SHA256,
    JournalBuilder,
    build_two_day_journal,
    corrupt_appliance_record,
    read_zip_members,
    write_zip,
)


@pytest.fixture(scope="module")
def bundle_directory(tmp_path_factory):
    """Procedure 1 is only in the early bundle, 2 in none since it was pruned, and 3 in the late."""
    directory = tmp_path_factory.mktemp("bundles")
    builder = build_two_day_journal(directory / "a")
    builder.export_bundle(directory / "early.zip", procedures=[1])
    builder.prune_procedure(2)
    builder.advance_clock(60)
    builder.write(events.NoteRecord("daemon", "stopped"))
    builder.export_bundle(directory / "late.zip", procedures=[2, 3])
    build_two_day_journal(directory / "b", appliance_name="Box B", room="4").export_bundle(
        directory / "b.zip"
    )
    return directory


@pytest.fixture
def show(endowatch, bundle_directory):
    def query_time(time_text, *bundles):
        result = endowatch(
            "show", *(bundles or [bundle_directory]), "--room", "3", "--at", time_text, "--json"
        )
        (answer,) = json.loads(result.stdout)["answers"]
        return answer

    return query_time


def test_show_returns_the_displayed_frame(show, bundle_directory):
    frame = list(
        iter_displayed_frames(read_records(bundle_directory / "a/journal/procedure-000001.sqlite"))
    )[60]
    answer = show("2027-01-04 08:01:01.01")
    ((track, box, score),) = frame.markers
    assert (answer["box"], answer["procedure"], answer["frame"]) == ("Box A", 1, 60)
    assert answer["markers"] == [{"track": track, **box._asdict(), "score": score}]
    assert [tone["tone"] for tone in answer["tones"]] == ["polyp"]
    assert (answer["state"], answer["model"], answer["version"]) == (
        "detecting",
        MODEL_SHA256,
        "0.1.0",
    )
    assert answer["clock_trusted"]
    assert show("2027-01-04T07:01:01.010Z") == answer


def test_detection_off_differs_from_no_detections(show):
    off, detecting = show("2027-01-04 08:01:05"), show("2027-01-04 08:01:08")
    assert (off["markers"], off["state"], off["cause"]) == ([], "off", "detector stopped")
    assert (detecting["markers"], detecting["state"]) == ([], "detecting")
    assert [marker["track"] for marker in detecting["markers_nearby"]] == [2]


def test_show_returns_the_settings_at_that_time(show):
    presets = [
        show(f"2027-01-04 {time_text}")["settings"]["detection.preset"]
        for time_text in ("08:09", "08:10:01")
    ]
    assert presets == ["balanced", "quiet"]


@pytest.mark.parametrize(
    ("time_text", "outcome", "expected_text"),
    [
        ("2027-01-04 07:00", "no record", "no record"),
        ("2027-01-04 08:01:01", "shown", "track 1 at 9"),
        ("2027-01-04 08:05", "between procedures", "between procedures"),
        ("2027-01-04 08:11:01", "pruned", "pruned at 2027-01-05"),
        ("2027-01-04 08:15", "off", "may still have been on"),
        ("2027-01-04 23:00", "off", "started again 2027-01-05T08:00"),
        ("2027-01-05 08:01:01", "shown", "Procedure 3"),
        ("2027-01-05 09:00", "no record", "no record"),
    ],
)
def test_show_explains_a_missing_frame(
    endowatch, show, bundle_directory, time_text, outcome, expected_text
):
    assert show(time_text)["outcome"] == outcome
    assert (
        expected_text
        in endowatch("show", bundle_directory, "--room", "3", "--at", time_text).stdout
    )


def test_procedure_absent_from_the_bundles_is_named(show, bundle_directory):
    answer = show("2027-01-04 08:01:01", bundle_directory / "late.zip")
    assert (answer["outcome"], answer["procedure"]) == ("not in these bundles", 1)


def test_room_filter_uses_the_room_at_that_time(endowatch, tmp_path):
    builder = build_two_day_journal(tmp_path / "state")
    builder.room = "7"
    builder.boot_appliance("2027-01-06T08:00:00+01:00", is_clock_set=False, battery=False)
    builder.write_procedure()
    bundle = builder.export_bundle(tmp_path / "moved.zip")
    assert (
        "NOT TRUSTED"
        in endowatch("show", bundle, "--room", "7", "--at", "2027-01-06 08:00:01").stdout
    )
    assert endowatch("show", bundle, "--room", "7", "--at", "2027-01-04 08:01").is_refusal(
        "from: 3"
    )


def test_edited_bundle_gives_no_answer(endowatch, bundle_directory, tmp_path):
    edited = write_zip(
        tmp_path / "edited.zip",
        read_zip_members(bundle_directory / "b.zip") | {"summary.html": b""},
    )
    result = endowatch("show", edited, "--at", "2027-01-04 08:01:01")
    assert (result.exit_code, result.stdout, "summary.html was edited" in result.stderr) == (
        1,
        "",
        True,
    )


def test_invalid_input_is_refused(endowatch, bundle_directory, tmp_path):
    assert endowatch("show", bundle_directory, "--at", "2027-01-04").is_refusal("such as")
    assert endowatch("show", bundle_directory, "--at", "04/01/2027 08:00").is_refusal("such as")
    assert endowatch("show", bundle_directory, "--at", "2027-10-31 02:30").is_refusal(
        "+02:00 or +01:00"
    )
    summary = build_two_day_journal(tmp_path / "state").export_bundle(
        tmp_path / "summary.zip", records=False
    )
    assert endowatch("show", summary, "--at", "2027-01-04 08:00").is_refusal("--full")


def test_display_outage_and_mute_are_reported_while_active(endowatch, show, tmp_path):
    builder = JournalBuilder(tmp_path / "state")
    builder.boot_appliance("2027-01-04T08:00:00+01:00")
    builder.write(
        events.NoteRecord("sink", "no monitor on DP-1"), events.NoteRecord("speaker", "default")
    )
    builder.journal.open_procedure()
    builder.write(events.NoteRecord("order", "mute"))
    builder.write_procedure(2)
    builder.write(events.NoteRecord("sink", "kms:DP-1"))
    builder.write_procedure(2)
    bundle = builder.export_bundle(tmp_path / "a.zip")
    text = endowatch("show", bundle, "--at", "2027-01-04 08:00:01").stdout
    assert "NO DISPLAY: no monitor on DP-1" in text
    assert ("was muted" in text, "NO SOUND" in text) == (True, False)
    later = show("2027-01-04 08:00:03", bundle)
    assert (later["procedure"], later["faults"], later["muted"]) == (2, [], False)


def test_damaged_appliance_record_gives_a_warning(endowatch, tmp_path):
    bundle = corrupt_appliance_record(build_two_day_journal(tmp_path / "state")).export_bundle(
        tmp_path / "a.zip"
    )
    result = endowatch("show", bundle, "--at", "2027-01-04 08:01:01")
    assert (result.exit_code, "Procedure 1, frame" in result.stdout) == (0, True)
    assert "record 2 was changed on the appliance" in result.stdout


def test_power_cut_ends_a_procedure_at_its_last_frame(show, tmp_path):
    builder = JournalBuilder(tmp_path / "state")
    builder.boot_appliance("2027-01-04T08:00:00+01:00")
    builder.journal.open_procedure()
    builder.write_frames(5)
    builder.boot_appliance("2027-01-04T09:00:00+01:00")
    builder.journal.close_procedure()
    full_bundle = builder.export_bundle(tmp_path / "whole.zip")
    for time_text in ("08:05", "08:30"):
        answer = show(f"2027-01-04 {time_text}", full_bundle)
        assert (answer["outcome"], answer["last_sign_of_life"][11:21]) == ("off", "08:00:04.9")
    builder.prune_procedure(1)
    answer = show("2027-01-04 08:05", builder.export_bundle(tmp_path / "pruned.zip"))
    assert (answer["outcome"], answer["certain"], answer["left_open"]) == ("off", False, 1)
