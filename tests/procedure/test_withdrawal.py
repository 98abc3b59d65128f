from appliance.procedure.withdrawal import WithdrawalMonitor
from appliance.records.events import CleansingSample, LandmarkRecord


def test_restored_gauge_excludes_a_sample_from_before_the_caecum():
    monitor = WithdrawalMonitor()
    samples = [CleansingSample(900, 0.2, 0, 1000), CleansingSample(1100, 0.9, 3, 10)]
    monitor.restore_history([LandmarkRecord(1000, "caecum")], samples)
    assert monitor.get_progress(2000, is_frozen=False)[0] == (0.9, 3, True)
