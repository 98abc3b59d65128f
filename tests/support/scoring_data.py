"""Generators of small label files, marker files and journals."""

import json
from contextlib import closing
from dataclasses import asdict, replace
from functools import partial

import numpy as np

from appliance.common.boxes import Box, Detection
from appliance.endotest.markers_csv import HEADER
from appliance.endotest.tuning import PLACEHOLDER_THRESHOLDS
from appliance.journal.store import Journal, create_entry
from appliance.pipeline.analysis import FrameAnalysis
from appliance.pipeline.frame_pipeline import FramePipeline
from appliance.pipeline.system_state import HEALTHY_DETECTOR, DetectorHealth
from appliance.records.events import StartupRecord
from appliance.records.frame_events import DebouncerConfig, DetectionResult
from appliance.settings.parsing import override_settings
from appliance.settings.schema import Settings
from appliance.video.convert import convert_rgb_to_frame
from appliance.video.signal import LIVE_SIGNAL

LESION_BOX = (100, 100, 200, 180)
STRAY_BOX = (400, 300, 440, 340)
FRAME_PERIOD_US = 40_000
DEBOUNCER_CONFIG = DebouncerConfig(0.4, 0.7, 60, 200, 300, 3000)
SOURCE_FRAME = convert_rgb_to_frame(np.zeros((480, 640, 3), np.uint8), "I420")
NO_SIGNAL_FRAME = convert_rgb_to_frame(np.zeros((720, 1280, 3), np.uint8), "I420")
NO_SIGNAL = LIVE_SIGNAL._replace(signal=False)
FAILED_DETECTOR = DetectorHealth(fault="detector stopped")


def write_text_file(path, text):
    """Write `text` to `path`, create its directory if necessary, and return `path`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return path


def format_csv_row(*values):
    """Return `values` as one unquoted CSV line."""
    return ",".join(map(str, values)) + "\n"


def write_truth_csv(path, pattern):
    """Write ground truth to `path`, and return `path`.

    `pattern` has a character per frame: `.` for no lesion, a space for no label, or the name of a
    lesion at `LESION_BOX`.
    """
    rows = ["frame,lesion,x1,y1,x2,y2\n"]
    for frame, character in enumerate(pattern):
        if character == ".":
            rows.append(f"{frame},,,,,\n")
        elif character != " ":
            rows.append(format_csv_row(frame, character, *LESION_BOX))
    return write_text_file(path, "".join(rows))


def write_markers_csv(path, pattern, fps=25):
    """Write markers to `path`, with timestamps unless `fps` is None, and return `path`.

    `pattern` has a character per frame: `.` for no marker, `x` for `LESION_BOX` or `o` for
    `STRAY_BOX`.
    """
    rows = [HEADER]
    for frame, character in enumerate(pattern):
        if character != ".":
            time_ms = f"{frame * 1000 / fps:.3f}" if fps else ""
            box = {"x": LESION_BOX, "o": STRAY_BOX}[character]
            rows.append(format_csv_row(frame, time_ms, 1, *box, 0.9))
    return write_text_file(path, "".join(rows))


def _create_result(frame, time_us, score):
    detections = [Detection(Box(*LESION_BOX), score)] if score else []
    return DetectionResult(frame, time_us, SOURCE_FRAME.bounds, detections)


def create_detection_steps(scores):
    """Return the results that arrive before each frame: one, with that frame's item of `scores`.

    A score of 0 gives a result with no detection.
    """
    return [
        [_create_result(frame, frame * FRAME_PERIOD_US, score)]
        for frame, score in enumerate(scores)
    ]


def _record_frames(journal, mode, config, inputs):
    """Journal one run of the pipeline on `inputs`: tuples of frame, results and signal status."""
    journal.write(StartupRecord("0", mode))
    journal.open_procedure()
    values = {f"detection.{key}": value for key, value in asdict(config).items() if key != "kind"}
    settings = override_settings(Settings(), values)
    pipeline = FramePipeline(settings, PLACEHOLDER_THRESHOLDS, single_procedure=True)
    records = []
    for frame, results, signal in inputs:
        detector = FAILED_DETECTOR if results is None else HEALTHY_DETECTOR
        analyses = [FrameAnalysis(result) for result in results or ()]
        records += pipeline.process_frame(frame, analyses, detector=detector, health=signal).records
    for record in records + pipeline.flush_records():
        journal.write(record)


def write_journal(directory, steps, config=DEBOUNCER_CONFIG, mode="replay", first_frame=0):
    """Add a procedure at 25 frames per second to the journal `directory`, and return `directory`.

    Args:
        directory: The journal's directory.
        steps: For each frame, the detection results that arrive before it, or None if the
            detector has failed.
        config: The debouncer's configuration.
        mode: `replay` or `live`.
        first_frame: The daemon's number for the procedure's first frame.
    """
    inputs = [
        (
            replace(SOURCE_FRAME, number=first_frame + index, time_us=index * FRAME_PERIOD_US),
            results and [replace(result, frame=first_frame + result.frame) for result in results],
            LIVE_SIGNAL,
        )
        for index, results in enumerate(steps)
    ]
    with closing(Journal(directory, durable=False)) as journal:
        _record_frames(journal, mode, config, inputs)
        journal.close_procedure()
    return directory


def _create_boot_entry(boot_id, record):
    return create_entry(record)._replace(boot=boot_id)


def write_live_journal(directory, *runs):
    """Write one procedure that spans several `runs` of the daemon, and return `directory`.

    A run is a boot ID, and a mapping from each frame's time in milliseconds to its score. A score
    of None is a black frame that is displayed while there is no signal.
    """
    for boot_id, scores in runs:
        inputs = []
        for number, (time_ms, score) in enumerate(scores.items()):
            time_us = round(1000 * time_ms)
            if score is None:
                frame, results, signal = NO_SIGNAL_FRAME, [], NO_SIGNAL
            else:
                results = [_create_result(number, time_us, score)]
                frame, signal = SOURCE_FRAME, LIVE_SIGNAL
            inputs.append((replace(frame, number=number, time_us=time_us), results, signal))
        entry_factory = partial(_create_boot_entry, boot_id)
        with closing(Journal(directory, durable=False, entry_factory=entry_factory)) as journal:
            _record_frames(journal, "live", DEBOUNCER_CONFIG, inputs)
    return directory


def run_score(endowatch, *arguments):
    """Run `score --json` with `arguments` through the `endowatch` fixture, and return the JSON."""
    result = endowatch("score", *arguments, "--json")
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


def get_confusion_counts(metrics):
    """Return TP, FP, TN and FN from the JSON object `metrics`."""
    return tuple(metrics["pooled"][name] for name in ("tp", "fp", "tn", "fn"))
