"""Which changes of settings apply during a procedure."""

from appliance.pipeline.settings_snapshot import SettingsSnapshot
from appliance.settings.parsing import override_settings
from appliance.settings.schema import Settings


def test_detection_change_waits_for_the_end_of_the_procedure():
    snapshot = SettingsSnapshot(Settings())
    values = {"detection.preset": "quiet", "sound.volume": 1}
    snapshot.requested = override_settings(Settings(), values)
    assert snapshot.apply_requested(in_procedure=True)
    assert (snapshot.active.detection.preset, snapshot.active.sound.volume) == ("balanced", 1)
    assert snapshot.has_pending_changes
    assert snapshot.apply_requested(in_procedure=False)
    assert (snapshot.active, snapshot.number) == (snapshot.requested, 3)


def test_only_forced_keys_apply_during_a_procedure():
    snapshot = SettingsSnapshot(Settings())
    values = {"detection.preset": "quiet", "detection.hold_ms": 100}
    snapshot.requested = override_settings(Settings(), values)
    assert snapshot.apply_requested(in_procedure=True, forced_keys={"detection.hold_ms"})
    assert not snapshot.apply_requested(in_procedure=True)
    detection = snapshot.active.detection
    assert (detection.preset, detection.hold_ms, snapshot.number) == ("balanced", 100, 2)
