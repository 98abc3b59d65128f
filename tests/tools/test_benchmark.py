"""The benchmark's own logic. No test here depends on a speed."""

import math
import sys

import pytest

from appliance.detection.model_card import SMALL_MODEL
from appliance.video.file_source import VideoFile
from tools.benchmark import synthetic_video
from tools.benchmark.__main__ import main
from tools.benchmark.context import BenchmarkContext, BenchmarkError
from tools.benchmark.frame import COLUMNS, measure_cleansing_overhead_ms
from tools.benchmark.targets import check_maximum, check_minimum, format_markdown_table
from tools.phantom_frames import generate_lesion_frames

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the benchmark needs Linux")
MINIMAL_OPTIONS = ["--no-peer", "--heights=360", "--formats=NV12", "--rounds=1", "--model=small"]


def test_value_beyond_its_target_is_reported_as_missed():
    results = [
        check_maximum("a", 1.004, 1, " ms"),
        check_maximum("b", 1, 1, " ms"),
        check_minimum("c", 1.9, 2, "×"),
    ]
    rows = format_markdown_table(results).splitlines()[2:]
    assert [row.split("|")[4].strip() for row in rows] == ["MISSED", "met", "MISSED"]


def test_process_measurement_has_own_peak_memory_and_output(tmp_path):
    context = BenchmarkContext(tmp_path)
    idle = context.measure_process(sys.executable, "-c", "print('a b', end='')")
    allocating = context.measure_process(sys.executable, "-c", "b'x' * (100 << 20)")
    assert idle.stdout == "a b"
    assert allocating.peak_memory_mb - idle.peak_memory_mb == pytest.approx(100, abs=10)


def test_failed_process_raises_with_its_error_output(tmp_path):
    context = BenchmarkContext(tmp_path)
    with pytest.raises(BenchmarkError, match="status 1:\nexample error"):
        context.measure_process(sys.executable, "-c", "raise SystemExit('example error')")


def test_repeated_video_has_every_frame_at_equal_intervals(tmp_path):
    with VideoFile(synthetic_video.get_video(BenchmarkContext(tmp_path), 72, 9)) as video:
        times_us = [frame.time_us for frame in video]
    expected_us = [index * 1e6 / synthetic_video.DEFAULT_FPS for index in range(270)]
    assert times_us == pytest.approx(expected_us, abs=100)


def test_stages_sum_to_total_and_failed_part_does_not_stop_others(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("compileall.compile_dir", lambda *_, **__: None)
    assert main(["replay", "frame", f"--video={tmp_path}/missing.mp4", *MINIMAL_OPTIONS]) == 1
    stdout = capsys.readouterr().out
    row = next(line for line in stdout.splitlines() if line.startswith("360p NV12"))
    values = [float(cell) for cell in row.split()[2:]]
    assert len(values) == len(COLUMNS)
    *stages, total, bare, overhead = values
    assert (sum(stages), bare + overhead) == pytest.approx((total, total), abs=0.04)
    assert "| replay: all measurements" in stdout
    assert "| 360p frame: overhead over bare inference" in stdout


def test_cleansing_overhead_is_measured_on_graded_frames(tmp_path):
    context = BenchmarkContext(tmp_path, model=SMALL_MODEL, round_count=1)
    frames = generate_lesion_frames((640, 360), 25, "YUYV", 12)
    assert math.isfinite(measure_cleansing_overhead_ms(context, frames, 25))
