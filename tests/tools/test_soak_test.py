"""A short soak test, and its leak detection."""

import subprocess
import sys

import pytest

from tools.soak_test.measurements import ResourceUsage, report_measurements


def test_short_soak_test_injects_every_fault_and_passes(gstreamer):
    command = [sys.executable, "-m", "tools.soak_test", "--procedures=2", "--minutes=2.5"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr[-2000:]
    assert "Faults injected 19.00" in " ".join(result.stdout.split())
    assert "Traceback" not in result.stderr


@pytest.mark.parametrize(
    ("final_usage", "expected_pass"),
    [
        (ResourceUsage(100, 10, 5), True),
        (ResourceUsage(104, 10, 5), False),
        (ResourceUsage(100, 12, 5), False),
        (ResourceUsage(100, 10, 8), False),
    ],
)
def test_growth_of_memory_descriptors_or_threads_fails(gstreamer, final_usage, expected_pass):
    from tools.soak_test.__main__ import measure_leaks

    initial_usage = ResourceUsage(100, 10, 5)
    history = [{"video": usage} for usage in (initial_usage, initial_usage, final_usage)]
    assert report_measurements(measure_leaks(history)) == expected_pass
