import base64
import re
import shutil
from contextlib import closing
from dataclasses import replace
from html import unescape
from pathlib import Path

import cv2
import numpy as np
import pytest

from appliance.daemon.recorder_process import RecordingSegment
from appliance.journal.pruning import get_recordings_directory
from appliance.journal.reading import iter_displayed_frames, read_records
from appliance.journal.store import get_procedure_path
from appliance.records.events import (
    CleansingRecord,
    CleansingSample,
    LandmarkRecord,
    NoteRecord,
    StartupRecord,
)
from appliance.video.convert import convert_rgb_to_frame
from tests.support.journal_builder import (
    JournalBuilder,
    build_two_day_journal,
    edit_database,
    read_zip_members,
    write_zip,
)
from tools.benchmark.synthetic_journal import AREA

FORMAT_1_DIRECTORY = Path(__file__).parents[1] / "stored" / "format-1"
WITHDRAWAL_LANDMARKS = {4: "caecum", 10: "transverse", 14: "left", 22: "end"}
GRADES_BY_SECOND = [(0.1, 0)] * 4 + [(0.55, 1)] * 6 + [(None, None)] * 4 + [(0.99, 3)] * 10


def write_graded_procedure(builder, landmarks, states=()):
    """Write 24 s with `landmarks` and `states`, and a cleansing sample in the middle of each
    second.
    """
    builder.journal.open_procedure()
    start_us = builder.now_us
    builder.write_frames(24, states)
    for second, (clean, grade) in enumerate(GRADES_BY_SECOND):
        sample = CleansingSample(start_us + second * 10**6 + 500_000, clean, grade, 100)
        builder.write(CleansingRecord("test", [sample], clean, grade, False))
    builder.write(
        *(LandmarkRecord(start_us + time_s * 10**6, name) for time_s, name in landmarks.items())
    )


@pytest.fixture
def builder(tmp_path):
    builder = JournalBuilder(tmp_path / "state", appliance_name="<b>Box</b>")
    builder.boot_appliance("2027-01-04T08:00:00+01:00")
    return builder


@pytest.fixture
def report(endowatch, tmp_path):
    def render_report(source, *options):
        result = endowatch(
            "report", source, "--out", output_path := tmp_path / "page.html", *options
        )
        assert result.exit_code == 0, result.stderr
        page = output_path.read_text(encoding="utf-8")
        output_path.unlink()
        return page

    return render_report


def extract_text(page):
    return " ".join(unescape(re.sub(r"<style.*</style>|<.*?>", " ", page, flags=re.DOTALL)).split())


def test_report_has_times_segments_and_detection_gaps(builder, report):
    states = [(5, "paused", ""), (8, "detecting", ""), (16, "off", "detector stopped")]
    write_graded_procedure(builder, WITHDRAWAL_LANDMARKS, [*states, (18, "detecting", "")])
    text = extract_text(report(builder.state_directory))
    for expected in (
        "Procedure 1, <b>Box</b>, room 3 2027-01-04 08:00:00 Europe/Berlin.",
        "Duration 22.0 s",
        "Withdrawal time 18.0 s from the caecum; 15.0 s without pauses",
        "Alerts 2",
        "No detection 5.0 s",
        "Overall, from the caecum 18.0 s 99% good 14 of 18",
        "Right colon 6.0 s 55% poor 6 of 6",
        "Transverse colon 4.0 s not graded 0 of 4",
        "Left colon 8.0 s 99% good 8 of 8",
        "2.0 s detection off: detector stopped",
        "not a doctor's Boston score",
        "Images are omitted",
    ):
        assert expected in text
    assert "no end landmark" not in text


@pytest.mark.parametrize(
    ("landmarks", "expected"),
    [
        ({}, "Withdrawal time no caecum landmark Clean mucosa 55% whole recording"),
        ({4: "caecum"}, "Right colon landmark missing"),
        ({4: "caecum", 15: "scope out"}, "time 11.0 s from the caecum; no end landmark"),
        ({4: "caecum", 9: "scope out", 15: "scope in"}, "Withdrawal time 20.0 s"),
        ({2: "caecum", 4: "transverse", 14: "caecum"}, "from the caecum 10.0 s 99% good 10 of 10"),
        (
            {2: "caecum", 6: "start"},
            "Duration 18.0 s from the start landmark to the last frame With",
        ),
        ({2: "not-colonoscopy"}, "not a colonoscopy: it has no grade"),
    ],
)
def test_report_states_only_what_the_landmarks_support(builder, report, landmarks, expected):
    write_graded_procedure(builder, landmarks)
    text = extract_text(report(builder.state_directory))
    assert expected in text
    assert ("Boston" in text) == ("not-colonoscopy" not in landmarks.values())


def test_report_lists_a_restart_and_a_speaker_outage(builder, report):
    write_graded_procedure(builder, {4: "caecum"})
    builder.advance_clock(10)
    builder.start_daemon()
    builder.write(NoteRecord("speaker", "busy", working=False))
    builder.write_frames(6)
    text = extract_text(report(builder.state_directory))
    for expected in ("Withdrawal time 36.0 s", "10.0 s not running", "6.0 s no sound: busy"):
        assert expected in text


def test_images_come_from_recordings_and_are_exported_only_on_request(builder, report, tmp_path):
    write_graded_procedure(builder, WITHDRAWAL_LANDMARKS)
    builder.journal.close_procedure()
    marked = [
        frame
        for frame in iter_displayed_frames(read_records(get_procedure_path(builder.directory, 1)))
        if frame.markers
    ]
    (directory := get_recordings_directory(builder.state_directory, 1)).mkdir(parents=True)
    (image := np.zeros((1080, 1920, 3), np.uint8))[...] = 200, 60, 60
    frame = replace(
        convert_rgb_to_frame(image, "I420"), number=marked[9].frame, time_us=marked[9].time_us
    )
    with closing(RecordingSegment(directory, frame, AREA)) as segment:
        segment.write_frame(frame)

    page = report(builder.state_directory, "--pictures")
    (jpeg,) = re.findall(r'data:image/jpeg;base64,(.*?)"', page)
    bgr = cv2.imdecode(np.frombuffer(base64.b64decode(jpeg), np.uint8), cv2.IMREAD_COLOR)
    assert bgr[2, 2].tolist() == pytest.approx((60, 60, 200), abs=12)
    rows, columns = np.nonzero(bgr[..., 1] > 150)
    box = marked[9].markers[0].box.translate_by(-AREA.x1, -AREA.y1)
    centre = np.array([box.x1 + box.x2, box.y1 + box.y2]) / 2 * len(bgr) / AREA.height
    assert (columns.mean(), rows.mean()) == pytest.approx(centre, abs=4)
    assert "Shown: 1 of 2 markers" in page
    assert "data:image" not in report(builder.state_directory)
    assert "data:image" not in report(builder.state_directory, "--no-pictures")
    for pixels in (False, True):
        bundle = builder.export_bundle(tmp_path / "bundle.zip", pixels=pixels)
        assert (
            b"data:image" in read_zip_members(bundle)["reports/procedure-000001.html"]
        ) == pixels
        assert ("data:image" in report(bundle, "--with-pixels")) == pixels
        assert "data:image" not in report(bundle)


def test_directory_output_has_one_new_file_per_procedure(endowatch, tmp_path):
    builder, output_path = build_two_day_journal(tmp_path / "state"), tmp_path / "reports"
    builder.prune_procedure(2)
    assert endowatch("report", builder.state_directory, "--out", output_path).exit_code == 0
    assert (
        endowatch(
            "report", builder.state_directory, "--out", output_path, "--from", "2027-01-05"
        ).exit_code
        == 0
    )
    names = ["procedure-000001.html", "procedure-000003-2.html", "procedure-000003.html"]
    assert sorted(file.name for file in output_path.iterdir()) == names
    assert endowatch("report", builder.state_directory, "--out", output_path / names[0]).is_refusal(
        names[0]
    )
    assert endowatch(
        "report", builder.state_directory, "--out", output_path, "--procedure", 2
    ).is_refusal("pruned")
    assert endowatch("report", builder.state_directory, "--out", output_path / "a.pdf").is_refusal(
        "browser"
    )
    assert endowatch("report", output_path, "--out", output_path).is_refusal("not a journal")


def test_damaged_records_are_reported(builder, report, endowatch, tmp_path):
    write_graded_procedure(builder, WITHDRAWAL_LANDMARKS)
    builder.journal.close_procedure()
    files = read_zip_members(builder.export_bundle(tmp_path / "bundle.zip"))
    edited = write_zip(tmp_path / "edited.zip", files | {"tables.json": b"{}"})
    assert endowatch("report", edited, "--out", tmp_path / "out").exit_code == 1
    script = "DELETE FROM records WHERE kind = 'landmark'"
    edit_database(
        get_procedure_path(builder.directory, 1), lambda database: database.execute(script)
    )
    assert "records are damaged" in report(builder.state_directory)


def test_journal_of_an_earlier_release_has_a_report_without_a_grade(report, tmp_path):
    for source in (
        shutil.copytree(FORMAT_1_DIRECTORY / "journal", tmp_path / "old"),
        FORMAT_1_DIRECTORY / "bundle.zip",
    ):
        text = extract_text(report(source))
        assert "Procedure 2" in text
        assert "Clean mucosa not graded whole recording" in text
        assert "damaged" not in text


def test_report_of_a_replay_is_labelled(builder, report, tmp_path):
    write_graded_procedure(builder, WITHDRAWAL_LANDMARKS)
    builder.journal.close_procedure()
    assert "A replay" not in report(tmp_path / "state")
    builder.write(StartupRecord("0.1.0", "replay"))
    builder.write_procedure(1)
    assert "A replay" in report(tmp_path / "state", "--procedure", 2)
