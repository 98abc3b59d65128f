"""The ENDOTEST rules and metrics, on patterns with known results."""

import csv
from itertools import groupby

import numpy as np
import pytest

from appliance.common.boxes import Box
from tests.support.scoring_data import (
    format_csv_row,
    get_confusion_counts,
    run_score,
    write_markers_csv,
    write_text_file,
    write_truth_csv,
)
from tools.benchmark import synthetic_labels


@pytest.fixture
def score_patterns(endowatch, tmp_path):
    def run_on_patterns(truth, markers, *options, fps=25):
        files = (
            write_markers_csv(tmp_path / "m.csv", markers, fps),
            write_truth_csv(tmp_path / "t.csv", truth),
        )
        return run_score(endowatch, files[0], "--truth", files[1], *options)["systems"][0]

    return run_on_patterns


def test_counts_from_the_paper_give_its_published_rates(score_patterns):
    pooled = score_patterns(
        "a" * (10_591 + 1_568) + "." * (1_701 + 8_996), "x" * 10_591 + "." * 1_568 + "o" * 1_701
    )["pooled"]
    rates = ("accuracy", "precision", "specificity", "sensitivity", "f1")
    assert [round(100 * pooled[rate], 1) for rate in rates] == [85.7, 86.2, 84.1, 87.1, 86.6]


def test_stray_marker_is_a_miss_by_overlap_and_a_hit_by_any_box(score_patterns):
    overlap, any_box = (
        score_patterns("..aaaa..", ".o.ox..x", "--rule", rule) for rule in ("overlap", "any-box")
    )
    assert (get_confusion_counts(overlap), overlap["stray_markers"]) == ((1, 2, 2, 3), 1)
    assert (get_confusion_counts(any_box), any_box["stray_markers"]) == ((2, 2, 2, 2), 0)
    assert (overlap["fdt_ms"]["median"], any_box["fdt_ms"]["median"]) == (80, 40)


def test_missed_lesion_is_counted_and_has_no_fdt(score_patterns):
    system = score_patterns("aa.bb.cc", ".x......")
    assert [item["fdt_ms"] for item in system["per_lesion"]] == [40, None, None]
    assert system["fdt_ms"] == {
        "median": 40,
        "q1": 40,
        "q3": 40,
        "missed": 2,
        "median_with_missed": None,
    }


def test_undefined_rates_are_null(score_patterns):
    system = score_patterns("....", "....", "--fps", 25)
    assert [system["pooled"][rate] for rate in ("sensitivity", "precision", "f1")] == [None] * 3
    assert system["pooled"]["specificity"] == 1
    assert system["fdt_ms"]["median"] is system["blinks"]["per_minute_in_view"] is None


@pytest.mark.parametrize("fps", [10, 30, 60])
def test_false_alerts_are_counted_by_duration(score_patterns, fps):
    lengths = (1, fps // 2 - 1, fps // 2, fps, 2 * fps)
    system = score_patterns("." * 30 * fps, ".".join("o" * length for length in lengths), fps=fps)
    assert [alerts["count"] for alerts in system["false_alerts"]] == [5, 3, 2, 1]
    assert system["false_alerts"][0]["per_minute"] == pytest.approx(10)
    assert system["false_alerts"][0]["per_procedure"] == 5


def test_marker_that_outlasts_its_lesion_is_a_lingering_alert(score_patterns):
    system = score_patterns("aaa......", "xxxxx..o.")
    assert (system["false_alerts"][0]["count"], system["lingering_alerts"]) == (2, 1)


def test_blink_is_a_marker_gap_while_the_lesion_is_visible(score_patterns):
    assert score_patterns("aaaaaaaa..aaa", ".x.x..x....x.")["blinks"]["count"] == 2


def test_brief_appearances_are_counted_by_duration(score_patterns):
    system = score_patterns("aa.aaa.aaaaa.aaaaaaaaaa.", "....x..x.....x..........", fps=10)
    brief = [(item["marked"], item["count"]) for item in system["brief_appearances"]]
    assert brief == [(0, 1), (1, 2), (2, 3)]


def test_labels_on_every_fifth_frame_keep_their_duration(score_patterns):
    system = score_patterns(".    " * 10 + ".", "o" * 26, fps=10)
    assert get_confusion_counts(system) == (0, 6, 5, 0)
    assert [alerts["count"] for alerts in system["false_alerts"]] == [1, 1, 1, 1]
    assert system["minutes"] == pytest.approx(5.5 / 60)


@pytest.mark.parametrize("seed", range(12))
def test_random_unsorted_boxes_match_a_naive_implementation(endowatch, tmp_path, seed):
    rng = np.random.default_rng(seed)

    def generate_boxes(count):  # on a coarse grid, so that many boxes share only an edge
        corners = rng.integers(0, 4, (count, 2)) * 10
        return [Box(*corner, *(corner + rng.integers(1, 3, 2) * 10)) for corner in corners]

    truth = list(
        zip(rng.integers(0, 40, 50), rng.choice(list("abc"), 50), generate_boxes(50), strict=True)
    )
    markers = list(zip(rng.integers(0, 40, 60), generate_boxes(60), strict=True))
    rows = [format_csv_row(frame, name, *box) for frame, name, box in truth] + [
        format_csv_row(frame) for frame in range(40)
    ]
    write_text_file(tmp_path / "t.csv", "frame,lesion,x1,y1,x2,y2\n" + "".join(rows))
    write_text_file(
        tmp_path / "m.csv",
        "frame,x1,y1,x2,y2\n" + "".join(format_csv_row(frame, *box) for frame, box in markers),
    )
    (system,) = run_score(
        endowatch, tmp_path / "m.csv", "--truth", tmp_path / "t.csv", "--fps", 10
    )["systems"]

    hits = [
        (frame, name, marker)
        for frame, name, box in truth
        for marker in markers
        if marker[0] == frame and box.compute_intersection_area(marker[1])
    ]
    positive_frames, tp_frames = {row[0] for row in truth}, {hit[0] for hit in hits}
    fp_frames = {frame for frame, _ in markers} - positive_frames
    assert get_confusion_counts(system) == (
        len(tp_frames),
        len(fp_frames),
        40 - len(positive_frames | fp_frames),
        len(positive_frames - tp_frames),
    )
    assert system["stray_markers"] == sum(
        marker[0] in positive_frames and marker not in [hit[2] for hit in hits]
        for marker in markers
    )
    assert system["false_alerts"][0]["count"] == sum(
        is_false for is_false, _ in groupby(range(40), fp_frames.__contains__)
    )
    for lesion in system["per_lesion"]:
        visible_frames, marked_frames = (
            [row[0] for row in rows if row[1] == lesion["lesion"]] for rows in (truth, hits)
        )
        assert lesion["fdt_ms"] == (
            100 * (min(marked_frames) - min(visible_frames)) if marked_frames else None
        )


@pytest.mark.parametrize(("video", "fps"), [("002-001", 25), ("003-001", 25), ("004-008", 29.97)])
def test_whole_procedures_match_true_colon(endowatch, tmp_path, data, video, fps):
    true_colon = pytest.importorskip("true_colon")
    truth = data / "timelines" / f"real-colon-{video}.csv"
    with truth.open() as file:
        rows = list(csv.reader(file))[1:]
    frames = int(rows[-1][0]) + 1
    lesions = [(int(frame), name, list(map(int, box))) for frame, name, *box in rows if name]
    # The first boxes stay unmarked, so that the latencies cannot match by chance.
    markers = synthetic_labels.generate_markers(np.random.default_rng(7), frames, lesions[17:])
    synthetic_labels.write_markers(tmp_path / "markers.csv", markers, fps)
    synthetic_labels.write_coco(tmp_path, frames, lesions, markers)
    tiers = frozenset({"frame", "lesion"} if lesions else {"frame"})
    expected = true_colon.create_evaluator("realcolon", tiers=tiers).evaluate_paths(
        tmp_path / "truth.json", tmp_path / "results.json"
    )
    csv_arguments = tmp_path / "markers.csv", "--truth", truth
    coco_arguments = tmp_path / "results.json", "--truth", tmp_path / "truth.json", "--fps", fps
    for arguments in (csv_arguments, coco_arguments):
        (actual,) = run_score(endowatch, *arguments)["systems"]
        assert get_confusion_counts(actual) == (
            expected.frame.tp,
            expected.frame.fp,
            expected.frame.tn,
            expected.frame.fn,
        )
        assert [
            (item["lesion"], item["marked_frames"], item["fdt_ms"]) for item in actual["per_lesion"]
        ] == [
            (item.lesion_id, item.n_frames_detected, round(item.latency_frames * 1000 / fps, 3))
            for item in (expected.lesion.records if lesions else ())
        ]
