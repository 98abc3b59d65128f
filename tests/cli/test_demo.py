"""The `demo` command."""

import csv
import json
import re
import shutil
from functools import partial

import av
import numpy as np
import pytest

from appliance.cli import demo
from appliance.cli.main import run
from appliance.common.boxes import Box
from appliance.detection.model_card import LARGE_MODEL, SHIPPED_MODELS, get_card_path
from appliance.video.file_source import VideoFile
from appliance.video.phantom import Phantom

OUTPUT_NAMES = {"overlay.mp4", "markers.csv", "journal", "truth.csv", "report.html"}


@pytest.fixture(scope="module")
def demo_directory(tmp_path_factory):
    """The output directory of one complete demo."""
    directory = tmp_path_factory.mktemp("demo") / "new directory"
    assert run(["demo", "--out", str(directory)]) == 0
    return directory


@pytest.fixture
def _short_phantom(monkeypatch):
    """A phantom that ends soon after its first lesion appears."""
    monkeypatch.setattr(demo, "Phantom", partial(Phantom, fps=10.0, duration_s=2.0))


def read_rows(path):
    """Return the rows of the CSV file `path`."""
    return list(csv.DictReader(path.read_text().splitlines()))


def parse_box(row):
    """Return the bounding box in the CSV `row`."""
    return Box(*(float(row[edge]) for edge in Box._fields))


def list_names(directory):
    """Return the names of the entries of `directory`."""
    return {path.name for path in directory.iterdir()}


def test_demo_writes_video_and_ground_truth_for_every_frame(demo_directory):
    assert list_names(demo_directory) == OUTPUT_NAMES
    with VideoFile(demo_directory / "overlay.mp4") as video:
        assert sum(1 for _ in video) == 600
    truth, phantom = read_rows(demo_directory / "truth.csv"), Phantom(seed=2)
    assert list(truth[0]) == ["frame", "lesion", "x1", "y1", "x2", "y2"]
    assert [int(row["frame"]) for row in truth] == list(range(600))
    written_boxes = [{int(row["lesion"]): parse_box(row)} if row["lesion"] else {} for row in truth]
    assert written_boxes == [phantom.get_lesion_boxes(number) for number in range(600)]


def test_every_lesion_is_marked_in_over_70_percent_of_its_frames(demo_directory):
    markers = read_rows(demo_directory / "markers.csv")
    for lesion in "123":
        truth_boxes = {
            row["frame"]: parse_box(row)
            for row in read_rows(demo_directory / "truth.csv")
            if row["lesion"] == lesion
        }
        marked = {
            row["frame"]
            for row in markers
            if row["frame"] in truth_boxes
            and parse_box(row).compute_iou(truth_boxes[row["frame"]]) > 0.5
        }
        assert len(marked) > 0.7 * len(truth_boxes)


def test_each_lesion_has_exactly_one_tone(demo_directory):
    with av.open(demo_directory / "overlay.mp4") as file:
        samples = np.concatenate(
            [audio_frame.to_ndarray()[0] for audio_frame in file.decode(audio=0)]
        )
        loud_s = (
            np.flatnonzero(np.abs(samples) > 0.05) / file.streams.audio[0].codec_context.sample_rate
        )
    onsets_s = loud_s[np.diff(loud_s, prepend=-1) > 0.5]
    truth = read_rows(demo_directory / "truth.csv")
    assert [truth[round(30 * second)]["lesion"] for second in onsets_s] == ["1", "2", "3"]


def test_report_lists_the_events_and_is_self_contained(demo_directory):
    page = (demo_directory / "report.html").read_text(encoding="utf-8")
    assert "drawn phantom" in page
    assert json.loads(get_card_path(SHIPPED_MODELS[LARGE_MODEL]).read_text())["sha256"] in page
    assert set(re.findall(r'(?:src|href)="(?!data:)(.*?)"', page)) <= OUTPUT_NAMES
    assert re.findall(r"Lesion (\d+):", page) == ["1", "2", "3"]
    assert page.count("Polyp tone:") == 3
    first_times_ms = {
        row["track"]: row["time_ms"] for row in reversed(read_rows(demo_directory / "markers.csv"))
    }
    for track, time_ms in first_times_ms.items():
        assert f"Marker {track}: {float(time_ms) / 1000:.2f} to" in page
    assert not re.search("accuracy|sensitivity|specificity|precision", page, re.IGNORECASE)


def test_report_has_the_procedure_summary_and_an_image_of_each_marker(demo_directory):
    page = (demo_directory / "report.html").read_text(encoding="utf-8")
    assert "Withdrawal time <b>18.0 s</b>" in page
    for segment in ("Right", "Transverse", "Left"):
        assert re.search(rf"{segment} colon</td>\s*<td>6.0 s</td>\s*<td>\d+%", page)
    tracks = {row["track"] for row in read_rows(demo_directory / "markers.csv")}
    assert page.count("data:image/jpeg") == len(tracks)


@pytest.mark.usefixtures("_short_phantom")
def test_second_demo_archives_the_first_with_its_ground_truth(endowatch, demo_directory, tmp_path):
    copied_directory = shutil.copytree(demo_directory, tmp_path / "again")
    assert endowatch("demo", "--out", copied_directory, "--seed", 1).exit_code == 0
    assert list_names(copied_directory) == {*OUTPUT_NAMES, "earlier-1"}
    assert list_names(copied_directory / "earlier-1") == OUTPUT_NAMES
    assert read_rows(copied_directory / "earlier-1/truth.csv") == read_rows(
        demo_directory / "truth.csv"
    )
    assert len(read_rows(copied_directory / "truth.csv")) == 20


@pytest.mark.parametrize("has_previous_demo", [False, True])
def test_user_ground_truth_is_not_overwritten(
    endowatch, demo_directory, tmp_path, has_previous_demo
):
    if has_previous_demo:
        shutil.copytree(demo_directory, tmp_path, dirs_exist_ok=True)
    (tmp_path / "truth.csv").write_text(own_truth := "frame,lesion,x1,y1,x2,y2\n0,1,5,5,50,50\n")
    previous_names = list_names(tmp_path)
    assert endowatch("demo", "--out", tmp_path).is_refusal("truth.csv", "--out")
    assert (tmp_path / "truth.csv").read_text() == own_truth
    assert list_names(tmp_path) == previous_names


@pytest.mark.usefixtures("_short_phantom")
def test_settings_and_realtime_option_are_applied(endowatch, tmp_path):
    result = endowatch("demo", "--out", tmp_path, "--realtime", "--set", "detection.preset=quiet")
    assert result.exit_code == 0
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "<td>quiet</td>" in page
    assert "<td>real time" in page


@pytest.mark.parametrize(
    ("arguments", "expected_text"),
    [
        (("--seed", "-1"), "--seed"),
        (("--set", "detection.preset=loud"), "detection.preset"),
        (("--set", "detection.model=missing.onnx"), "missing.onnx"),
    ],
)
def test_invalid_input_keeps_previous_results(endowatch, demo_directory, arguments, expected_text):
    assert endowatch("demo", "--out", demo_directory, *arguments).is_refusal(expected_text)
    assert list_names(demo_directory) == OUTPUT_NAMES
