"""No suppression reaches the next patient, and a scope in the body has tones and a journal."""

from dataclasses import replace

import pytest

from appliance.daemon.video.outbox import JournalOutbox
from appliance.journal.reading import iter_displayed_frames, recompute_displayed_frames
from appliance.pipeline.system_state import DetectorHealth
from appliance.records.events import LandmarkRecord
from appliance.records.notes import UNMUTE_NOTE
from appliance.video.scene import SCENE_FAILURE_WARNING, Scene
from tests.support.pipeline_driver import (
    FPS,
    FROZEN_SIGNAL,
    LESION,
    NO_SIGNAL,
    PipelineDriver,
    create_analysis,
)

STARTING = {"stride": 0, "detector": DetectorHealth(is_starting=True)}
FAILED = {"stride": 0, "detector": DetectorHealth(fault="stopped")}


def count_tones_for_lesion(driver, **conditions):
    """Show a lesion for half a second, and return the number of polyp tones that it gave."""
    earlier_count = driver.get_tones().count("polyp")
    driver.run_frames(FPS // 2, detections=[LESION], **conditions)
    return driver.get_tones().count("polyp") - earlier_count


def provoke_back_off(driver, **conditions):
    """Show four separate lesions, so that the next alert within 12 s would be suppressed."""
    for _ in range(4):
        driver.run_frames(6 * FPS, **conditions)
        driver.run_frames(FPS // 2, detections=[LESION], **conditions)


def read_journalled_frames(driver):
    """Return the numbers of the frames that the daemon's outbox accepts from `driver`."""
    outbox = JournalOutbox()
    for record in [*driver.items, *driver.pipeline.flush_records()]:
        outbox.add_record(record)
    items = [outbox.pop_oldest() for _ in range(len(outbox))]
    records = [item.record for item in items if not isinstance(item, str)]
    displayed = list(iter_displayed_frames(records))
    assert list(recompute_displayed_frames(records)) == displayed
    return [frame.frame for frame in displayed]


@pytest.mark.parametrize("suppression", ["mute", "pause", "not-colonoscopy"])
@pytest.mark.parametrize("command", ["begin", "start"])
@pytest.mark.parametrize("outside_s", [0, 6])
def test_start_ends_every_suppression(suppression, command, outside_s):
    driver = PipelineDriver()
    driver.send_command(command)
    driver.send_command(suppression)
    driver.run_frames(FPS)
    driver.run_frames(outside_s * FPS, in_body=False)
    driver.send_command(command)
    assert count_tones_for_lesion(driver) == 1
    assert driver.output.notices == ()
    is_split = outside_s > 0 or suppression == "not-colonoscopy"
    assert driver.boundaries.count("open") == 1 + is_split


@pytest.mark.parametrize("absence", [{"in_body": False}, {"health": NO_SIGNAL}])
@pytest.mark.parametrize(
    ("suppression", "absence_s"), [("mute", 6), ("pause", 6), ("not-colonoscopy", 21)]
)
def test_suppression_ends_when_the_scope_leaves_a_held_procedure(suppression, absence_s, absence):
    driver = PipelineDriver()
    driver.send_command("start")
    driver.send_command(suppression)
    driver.run_frames(FPS)
    driver.run_frames(absence_s * FPS, **absence)
    assert count_tones_for_lesion(driver) == 1
    assert (UNMUTE_NOTE in driver.records) == (suppression == "mute")


@pytest.mark.parametrize(
    ("frame_count", "conditions"),
    [(2 * FPS, {"in_body": False}), (10 * FPS, {"health": FROZEN_SIGNAL}), (10 * FPS, STARTING)],
)
def test_mute_outlasts_an_interruption_in_the_same_patient(frame_count, conditions):
    driver = PipelineDriver()
    driver.run_frames(FPS)
    driver.send_command("mute")
    driver.run_frames(frame_count, **conditions)
    assert (count_tones_for_lesion(driver), driver.output.notices) == (0, ("Muted",))


def test_markers_between_procedures_do_not_silence_the_first_polyp():
    driver = PipelineDriver()
    provoke_back_off(driver, in_body=False)
    assert (driver.get_tones(), count_tones_for_lesion(driver)) == ([], 1)


@pytest.mark.parametrize(
    ("commands", "in_body", "expected_count"),
    [([], True, 0), ([], False, 1), (["begin"], True, 1), (["end"], True, 1)],
)
def test_back_off_ends_with_the_patient(commands, in_body, expected_count):
    driver = PipelineDriver()
    provoke_back_off(driver)
    for command in commands:
        driver.send_command(command)
    driver.run_frames(6 * FPS, in_body=in_body)
    assert count_tones_for_lesion(driver) == expected_count


def test_muted_alerts_do_not_count_towards_the_back_off():
    driver = PipelineDriver()
    driver.run_frames(1)
    driver.send_command("mute")
    provoke_back_off(driver)
    driver.send_command("unmute")
    assert count_tones_for_lesion(driver) == 1


@pytest.mark.parametrize(("outside_s", "expected_count"), [(0, 0), (6, 1)])
def test_restart_restores_not_a_colonoscopy_only_for_the_same_scope(outside_s, expected_count):
    driver = PipelineDriver()
    driver.run_frames(outside_s * FPS, in_body=False)
    driver.run_frames(1)
    driver.pipeline.restore_history([LandmarkRecord(0, "not-colonoscopy")], [])
    assert count_tones_for_lesion(driver) == expected_count


def test_polyp_found_on_a_still_picture_sounds_once_when_the_video_moves():
    driver = PipelineDriver()
    driver.run_frames(1)
    conditions = [{"health": FROZEN_SIGNAL}, {}] * 2
    assert [count_tones_for_lesion(driver, **each) for each in conditions] == [0, 1, 0, 0]


def test_accidental_end_is_shown_and_loses_no_frame():
    driver = PipelineDriver()
    driver.run_frames(FPS)
    driver.send_command("end")
    assert driver.run_frames(7 * FPS).notices == ("Ended, but scope is in the body",)
    assert driver.run_frames(2 * FPS).notices == ()
    assert driver.boundaries == ["open", "close", "open"]
    assert read_journalled_frames(driver) == list(range(10 * FPS))


def test_polyp_directly_after_an_accidental_end_has_one_tone_and_is_journalled():
    driver = PipelineDriver()
    driver.run_frames(FPS)
    driver.send_command("end")
    driver.run_frames(FPS)
    assert count_tones_for_lesion(driver) == 1
    assert driver.boundaries == ["open", "close", "open"]
    assert read_journalled_frames(driver) == list(range(driver.frame_number))


def test_polyp_after_end_in_a_recording_has_a_tone():
    driver = PipelineDriver(single_procedure=True)
    driver.send_command("end")
    assert count_tones_for_lesion(driver) == 1


@pytest.mark.parametrize("detections", [[], [LESION]])
def test_end_shortly_before_the_scope_leaves_opens_no_procedure(detections):
    driver = PipelineDriver()
    driver.run_frames(FPS, detections=detections)
    driver.send_command("end")
    driver.run_frames(5 * FPS, detections=detections)
    driver.run_frames(5 * FPS, in_body=False)
    assert driver.boundaries == ["open", "close"]
    assert read_journalled_frames(driver) == list(range(FPS))


@pytest.mark.parametrize("was_in_body", [False, True])
@pytest.mark.parametrize("restart", [STARTING, FAILED, {"stride": 0}])
def test_change_of_model_after_end_opens_no_procedure(was_in_body, restart):
    driver = PipelineDriver()
    driver.run_frames(FPS)
    driver.run_frames(1, in_body=was_in_body)
    driver.send_command("end")
    driver.run_frames(10 * FPS, **restart)
    driver.run_frames(FPS, in_body=False)
    assert driver.boundaries == ["open", "close"]


def test_failed_scene_classifier_is_shown_and_keeps_the_procedure_but_not_the_recording():
    driver, scene = PipelineDriver(), Scene(True, "white", is_fallback=True)
    output = driver.process_frame([replace(create_analysis(0), scene=scene)])
    assert (output.notices, output.is_recordable) == ((SCENE_FAILURE_WARNING,), False)
    assert driver.boundaries == ["open"]


def test_lasting_detector_fault_opens_a_procedure_and_sounds_again_in_it():
    driver = PipelineDriver()
    driver.run_frames(FPS, in_body=False)
    driver.run_frames(31 * FPS, **FAILED)
    assert (driver.boundaries, driver.get_tones()) == (["open"], ["fault", "fault"])
