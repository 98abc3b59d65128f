"""Alignment of a live journal with an uninterrupted recording of the same source."""

import json

import numpy as np
import pytest

from tests.support.scoring_data import (
    create_detection_steps,
    get_confusion_counts,
    run_score,
    write_journal,
    write_live_journal,
    write_truth_csv,
)
from tests.support.screen_recordings import generate_mucosa_images, write_video

LESION_FRAMES = range(150, 200)
UPTIME_MS = 7_000_000


def create_scores(frames, fps=25):
    return {
        UPTIME_MS + frame * 1000 / fps: 0.9 if frame in LESION_FRAMES else 0 for frame in frames
    }


@pytest.fixture
def truth_option(tmp_path):
    return "--truth", write_truth_csv(tmp_path / "clip.csv", "." * 150 + "a" * 50)


def test_frames_after_a_restart_are_numbered_by_timestamp(endowatch, truth_option, tmp_path):
    journal = write_live_journal(
        tmp_path / "j", ("a", create_scores(range(60))), ("a", create_scores(range(110, 200)))
    )
    bundle = tmp_path / "b.zip"
    assert endowatch("export", journal, "--out", bundle).exit_code == 0
    document = run_score(endowatch, bundle, *truth_option, "--raw")
    displayed, raw = document["systems"]
    assert (get_confusion_counts(displayed), displayed["not_analysed"]) == ((48, 0, 100, 2), 50)
    assert (displayed["fdt_ms"]["median"], get_confusion_counts(raw)) == (80, (50, 0, 100, 0))
    assert "restarted" in document["notes"][0]
    recorded = json.loads(endowatch("tune", bundle, *truth_option, "--json").stdout)["recorded"]
    assert recorded["pooled"] == displayed["pooled"]


def test_frames_after_a_reboot_are_excluded_with_a_warning(endowatch, truth_option, tmp_path):
    journal = write_live_journal(
        tmp_path / "j", ("a", create_scores(range(60))), ("b", create_scores(range(110, 200)))
    )
    document = run_score(endowatch, journal, *truth_option)
    assert get_confusion_counts(document["systems"][0]) == (0, 0, 60, 0)
    assert "rebooted" in document["notes"][0]
    assert "no frame of 1 of 1 lesions" in document["notes"][-1]


@pytest.mark.parametrize("fps", [25, 59.94])
def test_dropped_and_late_frames_do_not_shift_markers(endowatch, truth_option, tmp_path, fps):
    scores = create_scores((frame for frame in range(200) if frame not in (20, 70, 71, 130)), fps)
    delays_ms = np.random.default_rng(0).uniform(0, 1, len(scores))
    delays_ms[[40, 100]] = 700 / fps
    jittered = dict(zip((list(scores) + delays_ms).tolist(), scores.values(), strict=True))
    journal = write_live_journal(tmp_path / "j", ("a", jittered))
    _, raw = run_score(endowatch, journal, *truth_option, "--raw")["systems"]
    assert (get_confusion_counts(raw), raw["not_analysed"]) == ((50, 0, 146, 0), 4)


def test_no_signal_frames_do_not_affect_the_resolution(endowatch, truth_option, tmp_path):
    no_signal_scores = dict.fromkeys(create_scores(range(200, 220)))
    journal = write_live_journal(
        tmp_path / "j", ("a", create_scores(range(200)) | no_signal_scores)
    )
    assert endowatch("score", journal, *truth_option, "--resolution", "1280x720").is_refusal(
        "640×480"
    )
    assert "resolution" not in endowatch("score", journal, *truth_option).stderr


def test_frame_rate_mismatch_with_the_recording_gives_a_warning(endowatch, truth_option, tmp_path):
    journal = write_live_journal(tmp_path / "j", ("a", create_scores(range(200), fps=50)))
    write_video(tmp_path / "clip.mp4", generate_mucosa_images(5))
    result = endowatch("score", journal, *truth_option, "--rule", "any-box")
    assert "(50 frames per second) are used, although they differ" in result.stderr


def test_procedure_without_frames_is_skipped(endowatch, truth_option, tmp_path):
    journal = write_journal(tmp_path / "j", [])
    assert endowatch("score", journal, *truth_option).is_refusal("no procedure with frames")
    write_journal(journal, create_detection_steps([0] * 200))
    assert get_confusion_counts(run_score(endowatch, journal, *truth_option)["systems"][0]) == (
        0,
        0,
        150,
        50,
    )
