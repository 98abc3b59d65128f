"""The `tune` command."""

import json

import pytest

from appliance.endotest.tuning import PLACEHOLDER_THRESHOLDS
from appliance.settings.parsing import read_settings
from tests.support.scoring_data import (
    create_detection_steps,
    run_score,
    write_journal,
    write_markers_csv,
    write_truth_csv,
)

# Three low-confidence bursts with no lesion, then a lesion that is visible to the end.
SCORES = ([0] * 30 + [0.45] * 10) * 3 + [0] * 30 + [0.65] * 50
TRUTH_PATTERN = "." * 150 + "a" * 50


@pytest.fixture
def input_arguments(tmp_path):
    journal = write_journal(tmp_path / "journal", create_detection_steps(SCORES))
    return journal, "--truth", write_truth_csv(tmp_path / "truth.csv", TRUTH_PATTERN)


def has_same_metrics(trial, system):
    return all(trial[name] == system[name] for name in ("pooled", "fdt_ms", "false_alerts"))


def test_recorded_trial_equals_the_score_of_the_journal(endowatch, input_arguments):
    recorded = json.loads(endowatch("tune", *input_arguments, "--json").stdout)["recorded"]
    assert has_same_metrics(recorded, run_score(endowatch, *input_arguments)["systems"][0])
    assert recorded["false_alerts"][0]["count"] == 3


def test_printed_settings_reproduce_the_chosen_trial(endowatch, input_arguments, tmp_path):
    printed_options = (
        endowatch("tune", *input_arguments, "--budget", 1).stdout.splitlines()[-1].split()
    )
    assert set(printed_options[::2]) == {"--set"}
    config = read_settings(None, printed_options[1::2]).detection.build_debouncer_config(
        PLACEHOLDER_THRESHOLDS
    )
    tuned_journal = write_journal(tmp_path / "again", create_detection_steps(SCORES), config)
    (system,) = run_score(endowatch, tuned_journal, *input_arguments[1:])["systems"]
    assert (system["false_alerts"][0]["count"], system["fdt_ms"]["median"]) == (0, 40)
    chosen = json.loads(endowatch("tune", *input_arguments, "--budget", 1, "--json").stdout)[
        "chosen"
    ]
    assert has_same_metrics(chosen, system)


def test_budget_that_no_detecting_setting_meets_exits_with_1(endowatch, input_arguments):
    fixed_options = "--set", "detection.confirm_doubtful_ms=0", "--set", "detection.mark_score=0.3"
    for options in (fixed_options, ("--set", "detection.mark_score=0.9")):
        result = endowatch("tune", *input_arguments, "--budget", 1, *options)
        assert (result.exit_code, "--set" in result.stdout) == (1, False)


def test_permanent_marker_does_not_meet_a_budget(endowatch, tmp_path):
    journal = write_journal(
        tmp_path / "journal", create_detection_steps([0.35] * 500 + [0.65] * 25)
    )
    truth = write_truth_csv(tmp_path / "truth.csv", "." * 500 + "a" * 25)
    options = "--budget", 4, "--set", "detection.confirm_doubtful_ms=0", "--json"
    chosen = json.loads(endowatch("tune", journal, "--truth", truth, *options).stdout)["chosen"]
    assert chosen["pooled"]["fp"] == 0


def test_report_contains_the_plot_and_the_settings(endowatch, input_arguments, tmp_path):
    result = endowatch("tune", *input_arguments, "--budget", 1, "--report", tmp_path / "tune.html")
    page = (tmp_path / "tune.html").read_text(encoding="utf-8")
    assert "data:image/svg+xml" in page
    assert result.stdout.splitlines()[-1] in page
    assert "too few to measure" in page


def test_invalid_input_and_options_are_rejected(endowatch, input_arguments, tmp_path):
    assert endowatch(
        "tune", write_markers_csv(tmp_path / "m.csv", "x"), *input_arguments[1:]
    ).is_refusal("journal")
    assert endowatch("tune", *input_arguments, "--set", "sound.volume=1").is_refusal("sound.volume")
    assert endowatch("tune", *input_arguments, "--set", "detection.hold_ms=-1").is_refusal(
        "hold_ms"
    )
    assert endowatch("tune", *input_arguments, "--lasting", 3).is_refusal("--lasting")
