import pytest

from appliance.common.errors import OperationTimeoutError
from appliance.daemon.service import video_client
from appliance.settings.schema import Settings


def test_forced_change_sends_one_message_and_never_forces_model(components, video_process):
    values = {"detection.preset": "quiet", "detection.model": "small"}
    response = components.settings_manager.change_settings(values, "test", forced_keys=values)
    (message,) = video_process.settings_messages
    assert message.forced_keys == {"detection.preset"}
    assert message.settings == components.settings_store.requested
    assert set(response.changes) == set(values)


def test_unacknowledged_revision_raises_timeout(components, video_process, monkeypatch):
    monkeypatch.setattr(video_client, "STATUS_TIMEOUT_S", 0.2)
    video_process.acknowledges = False
    with pytest.raises(OperationTimeoutError, match="not responding"):
        components.settings_manager.change_settings({"sound.volume": 0.5}, "test")


def test_failed_save_ends_video_trial(components, video_process, tmp_path):
    (tmp_path / "settings.toml").mkdir()
    with pytest.raises(IsADirectoryError):
        components.settings_manager.change_settings({"video.range": "full"}, "test")
    trial, restoration = video_process.settings_messages
    assert trial.settings.video.range == "full"
    assert restoration.settings == components.settings_store.requested == Settings()
    assert restoration.revision > trial.revision


def test_model_rollback_forces_only_model(components, video_process):
    manager = components.settings_manager
    manager.change_settings({"detection.model": "/a.onnx", "detection.preset": "quiet"}, "test")
    manager.roll_back_model("/superseded.onnx", "large")
    manager.roll_back_model("/a.onnx", "auto")
    _, rollback = video_process.settings_messages
    assert rollback.forced_keys == {"detection.model"}
    assert rollback.settings.detection.model is None
    assert rollback.settings.detection.preset == "quiet"
