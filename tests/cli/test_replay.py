"""The `replay` command."""

import csv
import json
from contextlib import closing
from dataclasses import replace

import av
import numpy as np
import pytest

from appliance.common.boxes import Box
from appliance.detection.cascade import Cascade
from appliance.detection.detector import Detector
from appliance.detection.model_card import LARGE_MODEL, SHIPPED_MODELS, SMALL_MODEL, read_model_card
from appliance.endotest.markers_csv import HEADER, format_marker_rows
from appliance.journal.reading import read_records, recompute_displayed_frames
from appliance.journal.store import get_procedure_path
from appliance.replay.runner import replay_frames
from appliance.settings.schema import Settings
from appliance.video.file_sink import VideoWriter
from appliance.video.file_source import VideoFile
from appliance.video.phantom import Phantom
from appliance.video.picture_area import PictureAreaTracker
from appliance.video.resize import crop_and_resize
from tests.support.bowel_images import create_bowel_image, write_video
from tests.support.scoring_data import get_confusion_counts, run_score, write_truth_csv

PHANTOM = Phantom(size_wh=(720, 576), fps=25)
FRAME_COUNT = (
    next(number for number in range(len(PHANTOM)) if PHANTOM.get_lesion_boxes(number)) + 40
)


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    """A phantom video that ends 40 frames after its first lesion appears."""
    path = tmp_path_factory.mktemp("clip") / "Name Of Patient.mkv"
    with closing(VideoWriter(path, 25)) as writer:
        for number in range(FRAME_COUNT):
            writer.write(PHANTOM.render_frame(number))
    return path


def read_marker_rows(output_directory):
    """Return the rows of `markers.csv` in `output_directory`."""
    return list(csv.DictReader((output_directory / "markers.csv").read_text().splitlines()))


def test_markers_video_audio_and_journal_agree(endowatch, clip, tmp_path):
    assert (
        endowatch("replay", clip, "--out", tmp_path, "--set", "overlay.colour=cyan").exit_code == 0
    )
    last_row = read_marker_rows(tmp_path)[-1]
    box = Box(*(int(last_row[edge]) for edge in ("x1", "y1", "x2", "y2")))
    assert box.compute_iou(*PHANTOM.get_lesion_boxes(FRAME_COUNT - 1).values()) > 0.5

    with VideoFile(tmp_path / "overlay.mp4") as video:
        frames = list(video)
    assert [frame.time_us for frame in frames] == [number * 40_000 for number in range(FRAME_COUNT)]
    marker_side = Box(box.x1, box.y1 - 7, box.x2, box.y1 - 5)
    assert crop_and_resize(frames[-1], marker_side, (1, 1))[0, 0].tolist() == pytest.approx(
        (0, 255, 255), abs=40
    )

    with av.open(str(tmp_path / "overlay.mp4")) as file:
        samples = np.concatenate([block.to_ndarray()[0] for block in file.decode(audio=0)])
    first_ms = float(read_marker_rows(tmp_path)[0]["time_ms"])
    assert np.argmax(np.abs(samples) > 0.1) / 48 == pytest.approx(first_ms, abs=5)

    journal_path = get_procedure_path(tmp_path / "journal", 1)
    records = {record.kind: record for record in read_records(journal_path)}
    assert records["model"].sha256 == read_model_card(SHIPPED_MODELS[LARGE_MODEL]).sha256
    assert records["settings"].values["overlay.colour"] == "cyan"
    recomputed_rows = "".join(
        map(format_marker_rows, recompute_displayed_frames(read_records(journal_path)))
    )
    assert HEADER + recomputed_rows == (tmp_path / "markers.csv").read_text()
    assert not any(b"Patient" in file.read_bytes() for file in journal_path.parent.iterdir())


def test_parallel_detectors_give_the_results_of_a_single_detector(tmp_path, monkeypatch):
    monkeypatch.setattr("appliance.detection.detector_pool.POOL_GROWTH_INDEX", 0)
    monkeypatch.setattr("appliance.detection.detector_pool.MAX_THREAD_COUNT", 2)
    cascade, area_tracker, used_detectors = Cascade(SMALL_MODEL), PictureAreaTracker(), set()
    detector = cascade.detector
    templates = [PHANTOM.render_frame(FRAME_COUNT - offset) for offset in (1, 10, 20)]
    expected = [
        detector.detect_lesions(template, area_tracker.update_area(templates[0])).detections
        for template in templates
    ]
    detect_lesions = Detector.detect_lesions
    monkeypatch.setattr(
        Detector,
        "detect_lesions",
        lambda self, *arguments: used_detectors.add(self) or detect_lesions(self, *arguments),
    )

    def generate_frames():
        for number in range(2000):
            if len(used_detectors) == 2 and number % 30 == 0:
                return
            yield replace(templates[number % 3], number=number, time_us=number * 50)

    replay_frames(generate_frames(), 25, cascade, Settings(), tmp_path, write_video=False)
    records = read_records(get_procedure_path(tmp_path / "journal", 1))
    results = [
        item
        for record in records
        for item in getattr(record, "events", ())
        if item.kind == "result"
    ]
    assert len(used_detectors) == 2
    assert [record.detections for record in results] == [
        expected[number % 3] for number in range(len(results))
    ]


def test_realtime_replay_displays_each_frame_before_its_result(endowatch, clip, tmp_path):
    assert endowatch("replay", clip, "--out", tmp_path, "--realtime", "--no-video").exit_code == 0
    records = read_records(get_procedure_path(tmp_path / "journal", 1))
    events = [event for record in records for event in getattr(record, "events", ())]
    sequence = [(event.kind, event.frame) for event in events]
    results = [frame for kind, frame in sequence if kind == "result"]
    assert results
    assert all(
        sequence.index(("shown", number)) < sequence.index(("result", number)) for number in results
    )
    assert not (tmp_path / "overlay.mp4").exists()


def test_truncated_video_keeps_partial_and_previous_results(endowatch, clip, tmp_path):
    truncated_path = tmp_path / "partial.mkv"
    truncated_path.write_bytes(clip.read_bytes()[: clip.stat().st_size * 8 // 10])
    (tmp_path / "markers.csv").write_text("earlier")
    assert endowatch("replay", truncated_path, "--out", tmp_path).is_refusal(
        "truncated", str(tmp_path)
    )
    with VideoFile(tmp_path / "overlay.mp4") as video:
        assert FRAME_COUNT // 2 < len(list(video)) < FRAME_COUNT
    assert read_marker_rows(tmp_path)
    assert (tmp_path / "earlier-1/markers.csv").read_text() == "earlier"


def test_directory_results_can_be_scored_and_an_invalid_file_loses_none(endowatch, tmp_path):
    input_directory, output_directory = tmp_path / "study", tmp_path / "study/results"
    (input_directory / "clips").mkdir(parents=True)
    for name in ("clips/côlon 1.2.MP4", "z.mkv"):
        write_video(input_directory / name, create_bowel_image())
        write_truth_csv((input_directory / name).with_suffix(".csv"), ".....")
    (input_directory / "._z.mkv").write_text("left by macOS")
    (input_directory / "bad.avi").touch()
    assert endowatch("replay", input_directory, "--out", output_directory).is_refusal(
        "bad.avi is not a video"
    )
    (input_directory / "bad.avi").unlink()
    result = endowatch(
        "replay", input_directory, "--out", output_directory, "--no-video"
    )  # it must skip its own overlays
    assert (result.exit_code, result.stdout.count("Frames: 5,")) == (0, 2)
    (system,) = run_score(
        endowatch, output_directory.rename(tmp_path / "results"), "--truth", input_directory
    )["systems"]
    assert sum(get_confusion_counts(system)) == 10
    assert endowatch(
        "replay", input_directory, "--out", output_directory, "--mark", "0=caecum"
    ).is_refusal("one video")
    (input_directory / "z.avi").touch()
    assert endowatch("replay", input_directory, "--out", output_directory).is_refusal(
        "z.avi", "z.mkv"
    )


@pytest.mark.parametrize(
    ("name", "content", "expected_text"),
    [
        ("missing.mp4", None, "no such file"),
        ("empty.mp4", b"", "not a video"),
        ("notes.txt", b"some notes\n" * 500, "not a video"),
        ("still.ppm", b"P6 2 2 255\n" + bytes(12), "endowatch detect"),
    ],
)
def test_file_that_is_not_a_video_is_rejected(endowatch, tmp_path, name, content, expected_text):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    assert endowatch("replay", tmp_path / name, "--out", tmp_path / "out").is_refusal(
        name, expected_text
    )
    assert not (tmp_path / "out").exists()


def test_invalid_setting_model_or_option_is_rejected(endowatch, clip, tmp_path, wrong_model):
    command = ("replay", clip, "--out", tmp_path / "out")
    assert endowatch(*command, "--set", "sound.volume=9").is_refusal("sound.volume", "0 to 1")
    assert endowatch(*command, "--set", "video.area=0,0,1920,1080").is_refusal("720×576")
    assert endowatch(*command, "--model", wrong_model).is_refusal("known-answer")
    assert endowatch(*command, "--fast").is_refusal("--fast")
    assert not (tmp_path / "out").exists()


def test_real_polyp_is_marked_and_scored(endowatch, data, tmp_path):
    video = data / "video/polypgen-2.mp4"
    assert endowatch("replay", video, "--out", tmp_path).exit_code == 0
    result = endowatch(
        "score", tmp_path / "markers.csv", "--truth", video.with_suffix(".csv"), "--json"
    )
    assert json.loads(result.stdout)["systems"][0]["pooled"]["sensitivity"] > 0.6


def test_mark_options_act_as_pedal_commands_and_the_journal_reproduces_markers(
    endowatch, clip, tmp_path
):
    end_s = (FRAME_COUNT - 5) / 25
    mark_arguments = (
        f"{end_s}=end",
        "0:00.4 = Cecum",
        "0:00:01=pause",
        f"{end_s - 0.6:.2f}=resume",
    )
    options = [
        argument for mark_argument in mark_arguments for argument in ("--mark", mark_argument)
    ]
    assert endowatch("replay", clip, "--out", tmp_path, "--no-video", *options).exit_code == 0
    records = list(read_records(get_procedure_path(tmp_path / "journal", 1)))
    landmarks = [
        (record.time_us, record.landmark) for record in records if record.kind == "landmark"
    ]
    assert landmarks == [(400_000, "caecum"), (round(end_s * 1e6), "end")]
    graded_s = [
        item.time_us / 1e6
        for record in records
        if record.kind == "cleansing"
        for item in record.samples
    ]
    marked_s = [float(row["time_ms"]) / 1000 for row in read_marker_rows(tmp_path)]
    for times_s in (graded_s, marked_s):
        assert times_s
        assert not [time_s for time_s in times_s if 1 <= time_s < end_s - 0.61]
    assert max(graded_s) < end_s
    assert (
        HEADER + "".join(map(format_marker_rows, recompute_displayed_frames(records)))
        == (tmp_path / "markers.csv").read_text()
    )


@pytest.mark.parametrize(
    ("arguments", "expected_text"),
    [
        ("--mark caecum", "TIME=MARK"),
        ("--mark 0:99=caecum", "not a time"),
        ("--mark 4:30=caecum", "the recording ends at"),
        ("--mark 1=end --mark 2=caecum", "one procedure"),
        ("--mark 1=not-colonoscopy --mark 2=caecum", "not a colonoscopy"),
        ("--set cleansing.profile=missing.json", "missing.json"),
    ],
)
def test_invalid_mark_or_profile_is_rejected_before_any_output(
    endowatch, clip, tmp_path, arguments, expected_text
):
    assert endowatch("replay", clip, "--out", tmp_path / "out", *arguments.split()).is_refusal(
        expected_text
    )
    assert not (tmp_path / "out").exists()


def test_expiring_pause_records_no_off_state_or_fault_tone(endowatch, clip, tmp_path):
    options = ("--no-video", "--mark", "0.4=pause", "--set", "overlay.pause_s=1")
    assert endowatch("replay", clip, "--out", tmp_path, *options).exit_code == 0
    records = list(read_records(get_procedure_path(tmp_path / "journal", 1)))
    states = [(record.time_us, record.state) for record in records if record.kind == "state"]
    assert states == [(0, "detecting"), (400_000, "paused"), (1_400_000, "detecting")]
    assert [record.tone for record in records if record.kind == "tone"] == ["polyp"]
