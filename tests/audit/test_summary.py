import pytest

from appliance.audit.manifest import ExportSelection
from appliance.audit.summary import IntervalCleansing
from appliance.audit.summary_reader import open_summary_reader
from appliance.audit.timeline import TimelineInterval
from appliance.records.events import CleansingRecord, CleansingSample, LandmarkRecord
from tests.support.journal_builder import JournalBuilder


@pytest.fixture(scope="module")
def builder(tmp_path_factory):
    """A procedure of 12 s, with a pause of 2 s in a withdrawal of 8 s."""
    builder = JournalBuilder(tmp_path_factory.mktemp("state"))
    builder.boot_appliance("2027-01-04T08:00:00+01:00")
    builder.journal.open_procedure()
    start_us = builder.now_us
    builder.write_frames(12, [(4, "paused", ""), (6, "detecting", "")])
    for time_s, landmark in {1: "start", 3: "caecum", 7: "transverse", 11: "end"}.items():
        builder.write(LandmarkRecord(start_us + time_s * 10**6, landmark))
    samples = [
        CleansingSample(start_us + 3 * 10**6, 0.5, 1, 100),
        CleansingSample(start_us + 7 * 10**6, 0.9, 3, 300),
    ]
    builder.write(CleansingRecord("test", samples, 0.9, 3, True))
    builder.journal.close_procedure()
    return builder


def read_single_summary(source):
    with open_summary_reader(source) as reader:
        (row,) = reader.select_procedures(ExportSelection())
        return reader.read_summary(row)


def test_summary_has_durations_and_counts(builder):
    summary = read_single_summary(builder.directory)
    assert (summary.number, summary.status, summary.end_source) == (1, "closed", "end landmark")
    assert summary.examination.duration_s == pytest.approx(10)
    assert summary.withdrawal.duration_s == pytest.approx(8)
    assert summary.unpaused_withdrawal_s == pytest.approx(6)
    assert summary.detection_gap_s == pytest.approx(2)
    assert (summary.counts.frames, summary.counts.alerts, len(summary.markers)) == (720, 1, 1)


def test_sample_at_a_landmark_belongs_to_the_segment_that_starts_there(builder):
    summary = read_single_summary(builder.directory)
    assert summary.overall_cleansing == IntervalCleansing(pytest.approx(8), 0.9, 3, 2, 2)
    assert summary.segment_cleansing == {
        "right": IntervalCleansing(pytest.approx(4), 0.5, 1, 1, 1),
        "transverse": None,
        "left": None,
    }


def test_bundle_and_journal_give_the_same_summary(builder, tmp_path):
    bundle = builder.export_bundle(tmp_path / "bundle.zip")
    assert read_single_summary(bundle) == read_single_summary(builder.directory)


def test_adjacent_intervals_do_not_overlap():
    assert TimelineInterval(0.1, 0.2).compute_overlap_s(TimelineInterval(0.3, 1)) == 0
