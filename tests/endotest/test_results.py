"""The typed results, and the JSON keys that users' programs read."""

import json

from appliance.endotest.evaluation import ScoreOptions, score_markers
from appliance.endotest.tuning import TuningOptions, tune_debouncer
from tests.support.scoring_data import (
    create_detection_steps,
    run_score,
    write_journal,
    write_markers_csv,
    write_truth_csv,
)

RATE_KEYS = "accuracy sensitivity specificity precision f1 false_positive_share"
POOLED_KEYS = (
    "rule frames not_analysed minutes pooled stray_markers false_alerts lingering_alerts lesions"
    " fdt_ms blinks brief_appearances"
)


def format_keys(json_object):
    return " ".join(json_object)


def write_study(directory):
    systems = {
        "fast": write_markers_csv(directory / "fast.csv", "o.xxx."),
        "slow": write_markers_csv(directory / "slow.csv", "....x."),
    }
    return systems, write_truth_csv(directory / "clip.csv", "..aaa.")


def test_score_attributes_equal_the_json_of_the_command(endowatch, tmp_path):
    systems, truth_path = write_study(tmp_path)
    results = score_markers(systems, truth_path, ScoreOptions()).results
    assert (results.systems[0].pooled.tp, results.systems[1].fdt_ms.median) == (3, 80)
    assert results.comparisons[0].wilcoxon.pairs == 1
    expected = run_score(endowatch, *systems.values(), "--truth", truth_path)
    assert json.loads(results.format_json()) == expected


def test_score_json_has_the_documented_keys(tmp_path):
    results = score_markers(*write_study(tmp_path), ScoreOptions()).results
    document = json.loads(results.format_json())
    system, pair = document["systems"][0], document["comparisons"][0]
    assert format_keys(document) == "systems comparisons fdt_caveat notes"
    assert format_keys(system) == (
        f"name kind {POOLED_KEYS} video_count mean_over_videos intervals_95 sets by per_video"
        " per_lesion"
    )
    assert format_keys(system["pooled"]) == f"tp fp tn fn {RATE_KEYS}"
    assert format_keys(system["intervals_95"]) == "pooled mean_over_videos"
    assert format_keys(system["intervals_95"]["pooled"]) == RATE_KEYS
    assert format_keys(system["false_alerts"][0]) == "at_least_s count per_minute per_procedure"
    assert format_keys(system["lesions"]) == "total found missed frame_sensitivity"
    assert format_keys(system["fdt_ms"]) == "median q1 q3 missed median_with_missed"
    assert format_keys(system["blinks"]) == "count per_lesion_found per_minute_in_view"
    assert format_keys(system["brief_appearances"][0]) == "under_s count marked share"
    assert format_keys(system["per_video"][0]) == f"video set fps {POOLED_KEYS}"
    assert format_keys(system["per_lesion"][0]) == (
        "video lesion first_frame found fdt_ms frames marked_frames appearances blinks"
    )
    assert format_keys(pair) == (
        "a b alike lesions a_first b_first tied a_first_share b_first_share missed_by_a_only"
        " missed_by_b_only missed_by_both wilcoxon sets by"
    )
    assert format_keys(pair["wilcoxon"]) == "pairs z p p_exact"


def test_tuning_json_has_the_documented_keys(tmp_path):
    journal = write_journal(tmp_path / "journal", create_detection_steps([0] * 5 + [0.9] * 5))
    truth_path = write_truth_csv(tmp_path / "clip.csv", ".....aaaaa")
    results = tune_debouncer(journal, truth_path, TuningOptions(budget=1))
    assert results.chosen.lesions.found == 1
    document = json.loads(results.format_json())
    assert format_keys(document) == "budget lasting_s recorded chosen frontier trials notes"
    assert format_keys(document["chosen"]) == (
        f"settings timing false_alerts_per_minute sensitivity fdt_median_ms {POOLED_KEYS}"
    )
