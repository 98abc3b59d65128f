"""The `to-cvat` command."""

from xml.etree import ElementTree

import pytest

from tests.support.scoring_data import (
    create_detection_steps,
    get_confusion_counts,
    run_score,
    write_journal,
    write_live_journal,
    write_markers_csv,
    write_text_file,
)


@pytest.mark.parametrize("pattern", ["..xx.o.xxx", "x.........", ".........."])
def test_markers_score_perfectly_against_their_own_export(endowatch, tmp_path, pattern):
    markers, output_path = write_markers_csv(tmp_path / "m.csv", pattern), tmp_path / "labels.xml"
    assert endowatch("to-cvat", markers, "--out", output_path, "--frames", 10).exit_code == 0
    (system,) = run_score(endowatch, markers, "--truth", output_path, "--fps", 25)["systems"]
    assert get_confusion_counts(system) == (10 - pattern.count("."), 0, pattern.count("."), 0)
    assert (
        max(
            map(int, (box.get("frame") for box in ElementTree.parse(output_path).iter("box"))),
            default=0,
        )
        < 10
    )


def test_journal_supplies_frame_count_and_resolution(endowatch, tmp_path):
    journal = write_journal(tmp_path / "journal", create_detection_steps([0.9] * 20))
    assert endowatch("to-cvat", journal, "--out", tmp_path / "labels.xml").exit_code == 0
    task = ElementTree.parse(tmp_path / "labels.xml").find("meta/task")
    assert (task.findtext("size"), task.findtext("original_size/width")) == ("20", "640")


def test_markers_before_and_after_a_restart_are_separate_tracks(endowatch, tmp_path):
    runs = [("a", {40 * frame: 0.9 for frame in range(first, first + 20)}) for first in (1, 60)]
    journal = write_live_journal(tmp_path / "journal", *runs)
    assert endowatch("to-cvat", journal, "--out", tmp_path / "labels.xml").exit_code == 0
    assert len(ElementTree.parse(tmp_path / "labels.xml").findall("track")) == 2


def test_two_untracked_boxes_on_one_frame_are_separate_tracks(endowatch, tmp_path):
    markers = write_text_file(tmp_path / "m.csv", "frame,x1,y1,x2,y2\n0,1,1,5,5\n0,7,7,9,9\n")
    endowatch("to-cvat", markers, "--out", tmp_path / "labels.xml")
    tracks = ElementTree.parse(tmp_path / "labels.xml").findall("track")
    assert [[box.get("outside") for box in track] for track in tracks] == [["0", "1"]] * 2


def test_existing_output_is_not_overwritten(endowatch, tmp_path):
    output_path = write_text_file(tmp_path / "labels.xml", "corrected")
    assert endowatch(
        "to-cvat", write_markers_csv(tmp_path / "m.csv", "x"), "--out", output_path
    ).is_refusal("exists")
    assert output_path.read_text() == "corrected"
