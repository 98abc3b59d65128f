from contextlib import closing

import pytest

from tests.support.appliance_harness import ApplianceHarness
from tools.fault_injection.faults import InjectedFaults

# Every process blocks on opening a file in the state directory while the flag file exists.
BLOCK_FILE_ACCESS = """
import os, sys, time
def block_access(event, arguments):
    if event in ("open", "os.rename", "sqlite3.connect") and "{state}" in str(arguments[0]):
        while os.path.exists("{flag}"):
            time.sleep(0.1)
sys.addaudithook(block_access)
"""
FAULTS = InjectedFaults(
    detector_module="tests.support.crashing_detector_process",
    service_module="tests.support.hanging_service_process",
)


@pytest.fixture(scope="module")
def shared_appliance(gstreamer, tmp_path_factory):
    """One daemon per test module, controlled by two files beside its state directory.

    Its disk hangs while `hang` exists. Its detector crashes on a model whose name contains the
    text of `crash`.
    """
    directory = tmp_path_factory.mktemp("appliance")
    patch = BLOCK_FILE_ACCESS.format(state=directory / "state", flag=directory / "hang")
    with closing(ApplianceHarness(directory, patch=patch, faults=FAULTS)) as harness:
        yield harness


@pytest.fixture
def appliance(shared_appliance):
    """The module's daemon. After the test, its cable is reset and its log is checked."""
    yield shared_appliance
    cable = shared_appliance.cable
    cable.byte_error_rate = 0
    cable.echo = False
    cable.on_traffic = lambda: None
    assert "Traceback" not in shared_appliance.daemon.log
