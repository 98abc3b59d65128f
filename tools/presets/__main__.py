"""Replay camera paths over labelled stills with the default networks, and score each preset."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from appliance.common.errors import InputError
from appliance.detection.cascade import Cascade
from appliance.endotest.annotations import Annotations
from appliance.endotest.debouncer_replay import replay_marked_frames, split_event_sequences
from appliance.endotest.journal_markers import build_marker_rows
from appliance.endotest.metrics import compute_pooled_metrics
from appliance.endotest.reference import build_reference
from appliance.endotest.results import PooledMetrics
from appliance.endotest.scoring import score_video
from appliance.endotest.study import read_study
from appliance.endotest.video_metadata import VideoProperties
from appliance.journal.reading import read_records
from appliance.journal.store import get_procedure_path
from appliance.records.frame_events import DebouncerConfig, DisplayedFrame
from appliance.replay.runner import replay_frames
from appliance.settings.parsing import override_settings
from appliance.settings.schema import DetectionSettings, Settings
from appliance.tracking.presets import PRESETS
from tools.command import run_with_exit_status
from tools.datasets.stills import LabelledStill, read_stills
from tools.presets.camera_paths import FPS, SIZE, render_camera_path
from tools.training.samples import load_still

MAX_POLYP_SIDE = 0.4  # of the picture area; the window cannot leave a larger polyp


def select_stills(stills: list[LabelledStill], count: int) -> list[LabelledStill]:
    """Return up to `count` of `stills` with one polyp, and as many without one."""
    positives, negatives = list[LabelledStill](), list[LabelledStill]()
    for index in np.random.default_rng(0).permutation(len(stills)):
        boxes = load_still(stills[index]).unit_boxes_xyxy
        if len(boxes) == 0:
            negatives.append(stills[index])
        elif len(boxes) == 1 and (boxes[0, 2:] - boxes[0, :2]).max() <= MAX_POLYP_SIDE:
            positives.append(stills[index])
    return positives[:count] + negatives[:count]


def record_paths(stills: list[LabelledStill], cascade: Cascade, output_directory: Path) -> None:
    """Replay a path over each of `stills`, and write its journal and labels."""
    settings = override_settings(Settings(), {"video.area": [0, 0, SIZE, SIZE]})
    (output_directory / "labels").mkdir(parents=True)
    for index, still in enumerate(stills):
        path = list(render_camera_path(load_still(still), np.random.default_rng(index)))
        rows = ["frame,lesion,x1,y1,x2,y2"]
        for frame, boxes in path:
            cells = [",".join(map(str, (1, *box))) for box in boxes] or [",,,,"]
            rows += [f"{frame.number},{text}" for text in cells]
        (output_directory / f"labels/path-{index}.csv").write_text("\n".join(rows))
        (directory := output_directory / f"path-{index}").mkdir()
        frames = (frame for frame, _ in path)
        replay_frames(frames, FPS, cascade, settings, directory, write_video=False)


def score_paths(directory: Path, configs: Sequence[DebouncerConfig]) -> list[PooledMetrics]:
    """Return the metrics of the paths in `directory` for each of `configs`."""
    scores = []
    for video in read_study(directory / "labels", VideoProperties(FPS), []).videos:
        reference = build_reference(video, [Annotations.from_rows(directory, [])], "overlap", [])
        journal_path = get_procedure_path(directory / video.name / "journal", 1)
        sequences = split_event_sequences(read_records(journal_path))
        frames_by_time = {
            event.time_us: event.frame
            for sequence in sequences
            for event in sequence.events
            if isinstance(event, DisplayedFrame)
        }
        rows = (
            build_marker_rows(replay_marked_frames(sequences, c), frames_by_time) for c in configs
        )
        scores.append(
            [score_video(reference, Annotations.from_rows(directory, r), []) for r in rows]
        )
    return [compute_pooled_metrics(videos) for videos in zip(*scores, strict=True)]


def report_presets(coco_path: Path, count: int, output_directory: Path) -> None:
    """Print each preset's results on paths over `count` stills of each class in `coco_path`."""
    if output_directory.exists():
        raise InputError(f"--out {output_directory} exists; specify a new directory")
    if not (stills := select_stills(read_stills(coco_path), count)):
        raise InputError(f"{coco_path} has no suitable still for --count {count}")
    cascade = Cascade()
    record_paths(stills, cascade, output_directory)
    thresholds = cascade.detector.card.thresholds
    configs = [
        DetectionSettings(preset=name).build_debouncer_config(thresholds) for name in PRESETS
    ]
    print(
        "| Preset | Sensitivity | Specificity | False alerts | Median FDT, ms |",
        "|---|---|---|---|---|",
        sep="\n",
    )
    for name, metrics in zip(PRESETS, score_paths(output_directory, configs), strict=True):
        rates = f"{metrics.pooled.sensitivity or 0:.1%} | {metrics.pooled.specificity or 0:.1%}"
        alert_count = metrics.false_alerts[0].count - metrics.lingering_alerts
        print(f"| `{name}` | {rates} | {alert_count} | {metrics.fdt_ms.median} |")


def main(argv: Sequence[str]) -> int:
    """Run the tool with the arguments `argv`, and return the exit code."""
    parser = argparse.ArgumentParser("python -m tools.presets", description=__doc__)
    parser.add_argument("coco", type=Path, help="labelled stills that were not used for training")
    parser.add_argument("--count", type=int, default=60, help="paths per class (default: 60)")
    parser.add_argument("--out", type=Path, default="out/presets", help="(default: %(default)s)")
    arguments = parser.parse_args(argv)
    return run_with_exit_status(
        lambda: report_presets(arguments.coco, arguments.count, arguments.out)
    )


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
