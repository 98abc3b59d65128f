"""The daemon's switch from the CPU to a fake GPU, and back."""

import pytest

pytest.importorskip("onnxruntime")

from appliance.detection.model_card import read_model_card, resolve_model_path
from tests.support import fake_gpu
from tests.support.daemon_interaction import read_marked_frames
from tools.fault_injection.faults import InjectedFaults


def read_model_records(daemon, runtime):
    """Return the model records of `daemon` that name `runtime`."""
    records = daemon.read_records("model") + daemon.read_records("model", appliance_journal=True)
    return [record for record in records if record.runtime == runtime]


def test_cpu_detects_until_the_engine_is_built_and_each_switch_is_reported(
    start_daemon, endowatch, tmp_path
):
    building_flag = tmp_path / "building"
    building_flag.touch()
    daemon = start_daemon(
        patch=fake_gpu.build_sitecustomize(tmp_path),
        faults=InjectedFaults(detector_module="tests.support.slow_gpu_detector_process"),
        environment={"XDG_CACHE_HOME": str(tmp_path / "cache")},
        detection__model="auto",
        detection__runtime="tensorrt",
    )
    daemon.wait_until(lambda: read_marked_frames(daemon))
    assert not read_model_records(daemon, "tensorrt")
    building_flag.unlink()
    gpu_model, *_ = daemon.wait_until(lambda: read_model_records(daemon, "tensorrt"))
    assert gpu_model.sha256 == read_model_card(resolve_model_path(None, "tensorrt")).sha256
    (tmp_path / "crash").touch()
    status_command = "ctl", "--port", daemon.state_directory, "status"
    daemon.wait_until(lambda: "GPU failed: using CPU" in endowatch(*status_command).stdout)
    assert "tensorrt" not in endowatch(*status_command).stdout
    daemon.stop()
