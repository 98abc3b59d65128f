"""Each command that reads images, videos or markers, on a small and a large input."""

import numpy as np

from tools.benchmark import synthetic_labels
from tools.benchmark.context import BenchmarkContext
from tools.benchmark.synthetic_images import write_images
from tools.benchmark.synthetic_video import DEFAULT_FPS, get_video
from tools.benchmark.targets import TargetResult


def _report_image_commands(context: BenchmarkContext, height: int, image_count: int) -> None:
    directory = write_images(context, height, image_count)
    label = f"{image_count} JPEG files of {height}p"
    detect = ("detect", directory, "--out", directory / "detections.csv")
    context.report_command(label, *detect, *context.detector_options)
    context.report_command(label, "cleansing", directory)
    examples = ("--marks", directory / "marks.csv", "--grades", directory / "grades.csv")
    context.report_command(label, "cleansing-fit", *examples, "--out", directory / "profile.json")


def _report_video_commands(context: BenchmarkContext, height: int, duration_s: int) -> None:
    video, label = get_video(context, height, duration_s), f"{duration_s} s of {height}p H.264"
    directory = context.work_directory / f"replay-{height}"
    replay = ("replay", video, "--out", directory, *context.detector_options)
    context.report_command(f"{label}, with overlay.mp4", *replay)
    overlay = directory / "overlay.mp4"
    context.report_command(label, "read-markers", overlay, "--out", directory / "read.csv")

    lesions = [(frame, "1", [600, 300, 800, 500]) for frame in range(DEFAULT_FPS, 3 * DEFAULT_FPS)]
    synthetic_labels.write_truth(directory / "truth.csv", duration_s * DEFAULT_FPS, lesions)
    tune = ("tune", directory / "journal", "--truth", directory / "truth.csv")
    context.report_command(f"the journal of {duration_s} s", *tune)

    context.report_command(label, "cleansing", video)
    rows = ["video,reader A,reader B\n"]
    for grade in range(4):
        (directory / f"{grade}.mp4").hardlink_to(video)
        rows.append(f"{grade}.mp4,{grade},{min(grade + 1, 3)}\n")
    (directory / "ratings.csv").write_text("".join(rows))
    context.report_command(f"4 × {label}", "cleansing-agreement", directory / "ratings.csv")


def _report_marker_commands(context: BenchmarkContext, frame_count: int) -> None:
    rng, label = np.random.default_rng(context.seed), f"{frame_count:,} frames"
    lesions = synthetic_labels.generate_lesions(rng, frame_count)
    markers = synthetic_labels.generate_markers(rng, frame_count, lesions)
    truth_path = context.work_directory / "labels.csv"
    markers_path = context.work_directory / "markers.csv"
    synthetic_labels.write_truth(truth_path, frame_count, lesions)
    synthetic_labels.write_markers(markers_path, markers, DEFAULT_FPS)
    score = ("score", markers_path, "--truth", truth_path, "--report=score.html")
    context.report_command(f"{label}, with --report", *score)
    to_cvat = ("to-cvat", markers_path, f"--out={frame_count}.xml", f"--frames={frame_count}")
    context.report_command(label, *to_cvat)


def run_benchmark(context: BenchmarkContext) -> list[TargetResult]:
    """Print the timings for the options in `context`. This part has no targets."""
    for height, image_count, duration_s in ((576, 12, 3), (1080, 200, 15)):
        _report_image_commands(context, height, image_count)
        _report_video_commands(context, height, duration_s)
    for frame_count in (6_000, synthetic_labels.ENDOTEST_FRAME_COUNT):
        _report_marker_commands(context, frame_count)
    options = context.detector_options
    context.report_command("the phantom procedure", "demo", "--out=demo", *options)
    context.report_command("this machine", "doctor", "--state=.", *options, max_status=1)
    return []
