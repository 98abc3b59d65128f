import pickle
from contextlib import closing

import pytest

from appliance.cleansing.accumulator import GradeAccumulator
from appliance.common.ipc import MAX_MESSAGE_BYTES
from appliance.daemon.service.resumption import load_resumed_procedure
from appliance.journal.store import Journal, create_entry, get_procedure_path
from appliance.records.events import CleansingRecord, CleansingSample, LandmarkRecord


def build_cleansing_record(clean_fraction, sample_count):
    samples = [
        CleansingSample(10**12 + index, clean_fraction, 1, 20_000) for index in range(sample_count)
    ]
    return CleansingRecord("test", samples, clean_fraction, 1, False)


@pytest.mark.parametrize(
    ("rebooted", "expected_landmark_count", "expected_median"), [(False, 1, 0.9), (True, 0, 0.2)]
)
def test_long_history_fits_one_message_and_omits_landmarks_of_earlier_boot(
    tmp_path, rebooted, expected_landmark_count, expected_median
):
    def create_entry_in_boot(record):
        entry = create_entry(record)
        return entry._replace(boot="0" * 16) if rebooted else entry

    with closing(Journal(tmp_path, durable=False, entry_factory=create_entry_in_boot)) as journal:
        journal.open_procedure()
        journal.write(build_cleansing_record(0.2, 20_000))
        journal.write(LandmarkRecord(5, "caecum"))
        journal.write(build_cleansing_record(0.9, 10_000))
    message = load_resumed_procedure(get_procedure_path(tmp_path, 1))
    assert len(message.landmarks) == expected_landmark_count
    assert GradeAccumulator(message.samples).compute_median()[0] == expected_median
    assert len(pickle.dumps(message)) < MAX_MESSAGE_BYTES
