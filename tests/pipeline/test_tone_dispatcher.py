"""The journal claims a tone as sounded only if it reached a speaker."""

from contextlib import closing

import pytest

from appliance.audit.procedure_log import ProcedureLog
from appliance.journal.store import Journal, get_procedure_path
from tests.support.pipeline_driver import FPS, LESION, PipelineDriver


@pytest.mark.parametrize(
    ("assignments", "is_speaker_open", "expected_counts"),
    [
        ((), True, (1, 1)),
        ((), False, (0, 0)),
        (("sound.device=none",), True, (0, 0)),
        (("sound.volume=0",), True, (0, 1)),
    ],
)
def test_only_audible_tones_are_counted(assignments, is_speaker_open, expected_counts, tmp_path):
    driver = PipelineDriver(*assignments)
    driver.pipeline.set_speaker_state(is_speaker_open)
    driver.run_frames(FPS, detections=[LESION])
    driver.run_frames(FPS, stride=0)
    with closing(Journal(tmp_path, durable=False)) as journal:
        journal.open_procedure()
        for record in driver.records:
            journal.write(record)
    counts = ProcedureLog(get_procedure_path(tmp_path, 1)).counts
    assert (counts.alerts, (counts.polyp_tones, counts.fault_tones)) == (1, expected_counts)


def test_zero_volume_is_shown_as_a_mute():
    assert PipelineDriver("sound.volume=0").run_frames(1).notices == ("Muted: sound.volume is 0",)


def test_fault_that_began_without_a_speaker_sounds_when_one_opens():
    driver = PipelineDriver()
    driver.pipeline.set_speaker_state(False)
    driver.run_frames(FPS)
    driver.run_frames(2 * FPS, stride=0)
    driver.pipeline.set_speaker_state(True)
    driver.run_frames(FPS, stride=0)
    assert [record.sounded for record in driver.get_records("tone")] == [False, True]
