"""Procedure commands, pauses and the cleansing gauge, through the real pipeline."""

import pytest

from appliance.alerts.progress import CleansingGauge, ProcedureProgress
from appliance.journal.reading import iter_displayed_frames, recompute_displayed_frames
from appliance.records.events import LandmarkRecord
from appliance.video.signal import LIVE_SIGNAL
from tests.support.pipeline_driver import FPS, FROZEN_SIGNAL, LESION, NO_SIGNAL, PipelineDriver


def run_seconds(driver, duration_s, clean=0.9, **conditions):
    """Show a lesion and the fraction `clean` for `duration_s`, and return the final progress."""
    sample = (clean, None if clean is None else int(4 * clean))
    frame_count = round(duration_s * FPS)
    return driver.run_frames(frame_count, detections=[LESION], sample=sample, **conditions).progress


def press_keys(driver, *actions, **conditions):
    """Process one frame with the pedal presses `actions`, and return its progress."""
    driver.press_keys(*actions)
    return driver.run_frames(1, detections=[LESION], **conditions).progress


def test_without_landmarks_the_gauge_covers_the_whole_recording_and_there_is_no_timer():
    progress = run_seconds(PipelineDriver(), 3)
    assert (progress.gauge.label, progress.withdrawal_label) == ("90% clean, whole recording", "")


def test_gauge_and_timer_start_at_the_caecum_and_the_gauge_is_journalled():
    driver = PipelineDriver()
    run_seconds(driver, 20, clean=0.2)
    empty_gauge = CleansingGauge(None, None, True)
    expected = ProcedureProgress(empty_gauge, 0, "right", "Caecum marked")
    assert press_keys(driver, "caecum") == expected
    assert run_seconds(driver, 4.5) == ProcedureProgress(CleansingGauge(0.9, 3, True), 4, "right")
    record = driver.get_records("cleansing")[-1]
    assert (record.clean, record.grade, record.from_caecum) == (0.9, 3, True)


def test_segment_key_advances_through_the_colon_and_caecum_key_restarts():
    driver = PipelineDriver()
    run_seconds(driver, 1)
    segments = []
    for _ in range(4):
        driver.press_keys("segment")
        segments.append(run_seconds(driver, 1).segment)
    assert segments == ["right", "transverse", "left", "left"]
    assert driver.output.progress.message == "The left colon is the last segment"
    landmarks = [record.landmark for record in driver.get_records("landmark")]
    assert landmarks == ["caecum", "transverse", "left"]
    assert press_keys(driver, "caecum").withdrawal_label == "Withdrawal 0:00, right"


@pytest.mark.parametrize(
    ("actions", "health"), [(["pause"], LIVE_SIGNAL), ([], FROZEN_SIGNAL), ([], NO_SIGNAL)]
)
def test_paused_frozen_and_missing_video_is_not_graded(actions, health):
    driver = PipelineDriver()
    run_seconds(driver, 2)
    driver.press_keys(*actions)
    assert run_seconds(driver, 10, clean=0.1, health=health).gauge.clean == 0.9
    records = driver.get_records("cleansing")
    assert {sample.clean for record in records for sample in record.samples} == {0.9}


def test_ungradable_frames_never_count_as_clean():
    driver = PipelineDriver()
    assert run_seconds(driver, 2, clean=None).gauge == CleansingGauge(None, None, False)
    run_seconds(driver, 1, clean=0.3)
    assert run_seconds(driver, 5, clean=None).gauge.clean == 0.3


def test_pause_counts_down_expires_and_is_reproduced_from_the_journal():
    driver = PipelineDriver("overlay.pause_s=5")
    run_seconds(driver, 1)
    driver.press_keys("pause")
    run_seconds(driver, 4.5)
    assert (driver.output.state.name, driver.output.displayed.markers) == ("paused", [])
    assert driver.output.notices == ("Markers back in 0:01",)
    assert run_seconds(driver, 1).message == "Pause over: markers are back"
    assert (driver.output.state.name, len(driver.output.displayed.markers)) == ("detecting", 1)
    assert run_seconds(driver, 3).message == ""
    recorded = list(iter_displayed_frames(driver.records))
    assert list(recompute_displayed_frames(driver.records)) == recorded


def test_mute_and_pause_keys_are_toggles():
    driver = PipelineDriver()
    run_seconds(driver, 0.02)
    driver.press_keys("mute")
    run_seconds(driver, 1)
    assert (driver.output.notices, driver.get_tones()) == (("Muted",), [])
    driver.press_keys("mute", "pause", "pause")
    run_seconds(driver, 1)
    assert (driver.output.notices, len(driver.output.displayed.markers)) == ((), 1)


def test_not_a_colonoscopy_has_no_marker_tone_or_grade_until_it_ends():
    driver = PipelineDriver("overlay.pause_s=1")
    driver.press_keys("not-colonoscopy", "pause", "caecum")
    assert run_seconds(driver, 5) == ProcedureProgress()
    assert driver.output.state == ("paused", "not a colonoscopy")
    run_seconds(driver, 1, health=NO_SIGNAL)
    assert not any(frame.markers for frame in iter_displayed_frames(driver.records))
    assert driver.get_tones() + driver.get_records("cleansing") == []
    run_seconds(driver, 120, in_body=False)
    assert run_seconds(driver, 2).gauge.clean == 0.9
    assert driver.boundaries == ["open", "close", "open"]
    assert len(driver.output.displayed.markers) == 1


def test_colonoscopy_directly_after_a_gastroscopy_has_markers():
    driver = PipelineDriver()
    driver.press_keys("not-colonoscopy")
    run_seconds(driver, 25, in_body=False)  # the key was pressed before the scope went in
    run_seconds(driver, 1)
    run_seconds(driver, 10, health=FROZEN_SIGNAL)
    assert driver.output.state == ("paused", "not a colonoscopy")
    run_seconds(driver, 1)
    run_seconds(driver, 21, in_body=False)
    run_seconds(driver, 1)
    assert driver.boundaries == ["open", "close", "open"]
    assert len(driver.output.displayed.markers) == 1


@pytest.mark.parametrize("actions", [("end", "start"), ("start",)])
def test_no_state_carries_over_to_the_next_procedure(actions):
    driver = PipelineDriver()
    run_seconds(driver, 1, clean=0.2)
    driver.press_keys("caecum", "mute")
    run_seconds(driver, 5, clean=0.2)
    driver.press_keys("pause", *actions)
    assert run_seconds(driver, 4) == ProcedureProgress(CleansingGauge(0.9, 3, False))
    assert (driver.boundaries, driver.output.notices) == (["open", "close", "open"], ())
    assert driver.output.displayed.markers


@pytest.mark.parametrize(
    ("action", "message"), [("caecum", "No procedure is running"), (None, "Key A does nothing")]
)
def test_rejected_key_shows_a_message_and_is_not_journalled(action, message):
    driver = PipelineDriver()
    assert press_keys(driver, action, in_body=False) == ProcedureProgress(message=message)
    assert {record.kind for record in driver.records} == {"video", "state"}
    assert driver.boundaries == []


def test_timer_stops_when_the_scope_is_out_but_not_during_a_freeze():
    driver = PipelineDriver()
    run_seconds(driver, 1)
    driver.press_keys("caecum")
    run_seconds(driver, 10.5)
    assert run_seconds(driver, 10, health=FROZEN_SIGNAL).withdrawal_s == 20
    run_seconds(driver, 1)
    assert run_seconds(driver, 30, in_body=False).withdrawal_s == 21


def test_recording_has_no_second_procedure_after_end():
    driver = PipelineDriver(single_procedure=True)
    run_seconds(driver, 1)
    driver.send_command("end")
    run_seconds(driver, 1, in_body=False)
    run_seconds(driver, 1)
    assert (driver.pipeline.controller.in_procedure, driver.boundaries) == (False, [])


@pytest.mark.parametrize(("actions", "expected_segment"), [((), "right"), (("start",), "")])
def test_history_from_before_a_restart_does_not_apply_after_start(actions, expected_segment):
    driver = PipelineDriver()
    press_keys(driver, *actions)
    driver.pipeline.restore_history([LandmarkRecord(0, "caecum")], [])
    assert run_seconds(driver, 1).segment == expected_segment
