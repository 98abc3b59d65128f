import threading
from types import SimpleNamespace

import pytest

from appliance.common.clock import SYSTEM_CLOCK
from appliance.daemon.messages import ApplySettings, ServiceProcessConfig
from appliance.daemon.service.components import ServiceComponents
from appliance.daemon.startup import StartupConfig
from appliance.journal.store import Journal
from appliance.settings.schema import Settings


class FakeVideoProcess:
    """Replaces the channel, and sends a status with the latest settings revision every 10 ms."""

    def __init__(self):
        self.settings_messages = []
        self.acknowledges = True
        self.stopped = threading.Event()

    def send(self, message):
        if isinstance(message, ApplySettings):
            self.settings_messages.append(message)
        return True

    def send_statuses(self, video_client):
        while not self.stopped.wait(0.01):
            received = self.settings_messages if self.acknowledges else []
            status = SimpleNamespace(
                settings=Settings(),
                settings_revision=received[-1].revision if received else 0,
                settings_pending=False,
                in_procedure=False,
                is_displaying_video=True,
            )
            video_client.update_status(status)


@pytest.fixture
def video_process():
    """The fake peer of `components`."""
    return FakeVideoProcess()


@pytest.fixture
def components(tmp_path, video_process):
    """The service's components with `tmp_path` as the state directory, and no journal writer."""
    startup = StartupConfig(tmp_path, tmp_path / "settings.toml", Settings(), Settings(), {})
    config = ServiceProcessConfig(startup, in_procedure=False)
    components = ServiceComponents(video_process, config, SYSTEM_CLOCK, Journal)
    thread = threading.Thread(target=video_process.send_statuses, args=(components.video,))
    thread.start()
    yield components
    video_process.stopped.set()
    thread.join()
