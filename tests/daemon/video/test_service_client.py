"""The warning that the journal is not being saved."""

from types import SimpleNamespace

import pytest

from appliance.common.clock import SYSTEM_CLOCK
from appliance.common.concurrency import stop_resources
from appliance.common.errors import DeviceError
from appliance.daemon.startup import load_startup_config
from appliance.daemon.video import service_client


def fail_to_start(config, shared_descriptors):
    raise DeviceError("not started")


@pytest.mark.parametrize(
    ("elapsed_s", "expected_notices"), [(10, ()), (21, ("Journal not being saved",))]
)
def test_service_has_time_to_start_before_the_warning(
    elapsed_s, expected_notices, tmp_path, monkeypatch
):
    clock = SimpleNamespace(monotonic=lambda: 0)
    monkeypatch.setattr(service_client, "time", clock)
    startup = load_startup_config(tmp_path, None, [])
    client = service_client.ServiceClient(startup, fail_to_start, SYSTEM_CLOCK)
    client.outbox.add_note("daemon", "started")
    clock.monotonic = lambda: elapsed_s
    notices = client.get_notices()
    stop_resources(client.supervisor)
    assert notices == expected_notices
