"""Validation of the rig: connected as to real devices, it must find a fake's known faults."""

import csv
import json
import subprocess
import sys
import tempfile
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
import pytest

pytest.importorskip("appliance.devices.gstreamer", exc_type=ImportError)
pytestmark = pytest.mark.realtime

from appliance.cli.main import run
from tests.latency import fake_appliance
from tests.latency.fake_appliance import MODE, VIDEO_DELAY_MS, get_send_count, has_corrupt_pixel

VIDEO_FPS = 10
VIDEO_WIDTH, VIDEO_HEIGHT = 320, 240
LESION_COUNT = 7
FRAMES_PER_LESION = 6
VISIBLE_PHASES = range(1, 4)
LESION_XYXY = (130, 90, 190, 150)


class FakeMeasurement(NamedTuple):
    """The rig's outputs, and the fake's `log` entry for each of `frame_rows`."""

    exit_code: int
    output_directory: Path
    truth_path: Path
    result: dict
    frame_rows: list[dict]
    log: list[dict]


def write_labelled_video(video_path, truth_path):
    x1, y1, x2, y2 = LESION_XYXY
    rows = ["frame,lesion,x1,y1,x2,y2"]
    with av.open(video_path, "w") as container:
        stream = container.add_stream("ffv1", VIDEO_FPS, width=VIDEO_WIDTH, height=VIDEO_HEIGHT)
        for frame_number in range(LESION_COUNT * FRAMES_PER_LESION):
            rgb = np.full((VIDEO_HEIGHT, VIDEO_WIDTH, 3), (190, 100, 80), np.uint8)
            lesion_index, phase = divmod(frame_number, FRAMES_PER_LESION)
            if phase in VISIBLE_PHASES:
                rgb[y1:y2, x1:x2] = 255
                rows.append(f"{frame_number},<i>{lesion_index},{x1},{y1},{x2},{y2}")
            else:
                rows.append(f"{frame_number},,,,,")
            container.mux(stream.encode(av.VideoFrame.from_ndarray(rgb)))
        container.mux(stream.encode())
    truth_path.write_text("\n".join(rows))


def create_calibrated_rig(directory):
    rig_path = directory / "rig.toml"
    input_link, output_link, audio_link = fake_appliance.create_links(directory)
    rig_path.write_text(
        f"output = '{input_link.sink}'\ninput = '{output_link.source}'\n"
        f"microphone = '{audio_link.source}'\nsize = '{MODE.width}x{MODE.height}'\n"
        "[budgets]\nvideo_p99_ms = 5000\n"
    )
    output_link.socket_path.symlink_to(input_link.socket_path)
    assert run(["latency", f"--rig={rig_path}", "--loop-back", "--seconds=1"]) == 0
    output_link.socket_path.unlink()
    return rig_path


def read_csv_rows(path):
    return list(csv.DictReader(path.read_text().splitlines()))


@pytest.fixture(scope="module")
def measurement():
    with tempfile.TemporaryDirectory() as directory_name:  # A socket path must be short.
        directory = Path(directory_name)
        output_directory = directory / "results"
        video_path, truth_path = directory / "video.mkv", directory / "truth.csv"
        rig_path = create_calibrated_rig(directory)
        write_labelled_video(video_path, truth_path)
        options = [f"--out={output_directory}", f"--video={video_path}", f"--truth={truth_path}"]
        command = [sys.executable, fake_appliance.__file__, directory]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            try:
                assert process.stdout.readline() == "ready\n"
                exit_code = run(["latency", f"--rig={rig_path}", *options])
                log = json.loads(process.communicate(timeout=30)[0])
            finally:
                process.terminate()
        entry_by_number = {entry["frame_number"]: entry for entry in log}
        frame_rows = read_csv_rows(output_directory / "frames.csv")
        yield FakeMeasurement(
            exit_code=exit_code,
            output_directory=output_directory,
            truth_path=truth_path,
            result=json.loads((output_directory / "latency.json").read_text()),
            frame_rows=frame_rows,
            log=[entry_by_number[int(row["code"])] for row in frame_rows],
        )


def test_video_delay_is_accurate_to_one_millisecond(measurement):
    rows, log = measurement.frame_rows, measurement.log
    measured_ms = np.array([float(row["delay_ms"]) for row in rows if row["delay_ms"]])
    sent_entries = [entry for entry in log if "sent_ns" in entry]
    true_ms = np.array([(entry["sent_ns"] - entry["arrived_ns"]) / 1e6 for entry in sent_entries])
    assert np.median(abs(measured_ms - true_ms)) < 1
    assert (measured_ms > true_ms - 1).all()  # A busy machine can only add transport delay.
    assert measured_ms.min() > VIDEO_DELAY_MS - 1
    statistics = measurement.result["delays_ms"]["video"]
    reported_ms = [statistics[name] for name in ("median", "p95", "p99", "max")]
    assert reported_ms == pytest.approx(np.percentile(measured_ms, (50, 95, 99, 100)), abs=0.002)


def test_dropped_and_repeated_frames_are_counted_exactly(measurement):
    send_counts = [get_send_count(entry["frame_number"]) for entry in measurement.log]
    assert [int(row["showings"]) for row in measurement.frame_rows] == send_counts
    counts = measurement.result["frames"]
    assert counts["sent"] == LESION_COUNT * FRAMES_PER_LESION * MODE.fps // VIDEO_FPS
    assert counts["dropped"] == send_counts.count(0) > 0
    assert counts["repeated"] == send_counts.count(2) > 0
    assert counts["out_of_order"] == counts["unreadable"] == 0


def test_marker_and_tone_delays_are_accurate_to_one_millisecond(measurement):
    lesion_entries = [
        entry
        for previous, entry in pairwise(measurement.log)
        if entry["has_lesion"] and not previous["has_lesion"]
    ]
    marker_entries = [entry for entry in measurement.log if "tone_ns" in entry]
    marker_errors_ms, tone_errors_ms = [], []
    for response, lesion_entry, marker_entry in zip(
        measurement.result["lesions"], lesion_entries, marker_entries, strict=True
    ):
        true_marker_ms = (marker_entry["sent_ns"] - lesion_entry["arrived_ns"]) / 1e6
        true_tone_ms = (marker_entry["tone_ns"] - lesion_entry["arrived_ns"]) / 1e6
        marker_errors_ms.append(response["marker_ms"] - true_marker_ms)
        tone_errors_ms.append(
            response["marker_ms"] + response["tone_after_marker_ms"] - true_tone_ms
        )
    assert len(marker_errors_ms) == LESION_COUNT
    # A busy machine can only add transport delay, so the minimum error is the rig's own.
    assert abs(min(marker_errors_ms)) < 1
    assert abs(min(tone_errors_ms)) < 1


def test_one_pixel_changed_by_one_level_is_detected(measurement):
    pixels = measurement.result["pixels"]
    numbers = [entry["frame_number"] for entry in measurement.log]
    expected_count = sum(get_send_count(number) for number in numbers if has_corrupt_pixel(number))
    assert pixels["frames_changed_in_picture"] == expected_count
    assert pixels["changed_box"] == [360, 135, 362, 136]


def test_device_allowance_is_added_only_to_default_budgets(measurement):
    budgets = {budget["name"]: budget for budget in measurement.result["budgets"]}
    assert budgets["video_median_ms"]["most"] == 51.5
    assert budgets["video_p99_ms"]["most"] == 5000
    assert budgets["video_p99_ms"]["passed"]
    assert not any(budgets[name]["passed"] for name in ("dropped_percent", "changed_pixels"))
    assert measurement.exit_code == 1


def test_result_for_a_video_on_devices_omits_the_keys_that_do_not_apply(measurement):
    assert measurement.result["stimulus"] == {"name": "video.mkv"}
    assert not {"start_to_picture_s", "start_to_detection_s"} & set(measurement.result)


def test_scoring_the_displayed_markers_finds_their_delay(measurement, endowatch):
    """The marker is 108 ms late, so it first covers the midpoint of a lesion's second frame."""
    markers_path = measurement.output_directory / "markers.csv"
    score_result = endowatch("score", markers_path, "--truth", measurement.truth_path, "--json")
    (system,) = json.loads(score_result.stdout)["systems"]
    assert system["fdt_ms"]["median"] == 100
    assert measurement.result["colour"] == "blue"
    first_row = read_csv_rows(markers_path)[0]
    box_xyxy = [int(first_row[column]) for column in ("x1", "y1", "x2", "y2")]
    assert box_xyxy == pytest.approx(LESION_XYXY, abs=3)


def test_report_has_three_plots_and_escapes_lesion_names(measurement):
    html = (measurement.output_directory / "report.html").read_text()
    assert html.count("data:image/svg+xml") == 3
    assert "<strong>Failed</strong>" in html
    assert "&lt;i&gt;3" in html
    assert "<i>" not in html
