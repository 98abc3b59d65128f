"""Simulate a working day with faults on the real daemon, and check for leaks and lost records.

The frames are small, idle time is skipped, and the detections are scripted except for one frame in
500. The exit status is 1 if a limit is missed.
"""

import argparse
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing
from itertools import pairwise
from pathlib import Path

from appliance.audit.manifest import ExportSelection
from appliance.audit.verification import verify_bundle
from appliance.daemon.startup import configure_allocator
from appliance.export.bundle_writer import write_bundle
from appliance.journal.reading import (
    iter_displayed_frames,
    read_records,
    recompute_displayed_frames,
)
from appliance.journal.store import find_procedure_files
from tools.soak_test.measurements import (
    Measurement,
    ResourceUsage,
    measure_resource_usage,
    report_measurements,
)
from tools.soak_test.scenario import PROCESS_FAULTS, RECURRING_FAULTS, Script, run_procedure
from tools.soak_test.simulation import SimulatedAppliance

MAX_MEMORY_GROWTH_MB = 3
# SQLite can keep a reader's descriptor for reuse, and GStreamer up to two idle threads.
MAX_DESCRIPTOR_GROWTH, MAX_THREAD_GROWTH = 1, 2
USAGE_SAMPLE_COUNT = 5

UsageByProcess = dict[str, ResourceUsage]


class SoakTest:
    """Runs procedures on `appliance`, and records its resource usage between them.

    Attributes:
        fault_count: The number of faults injected.
        simulated_hours: The simulated time at the end of the last procedure.
        usage_history: The usage before the first procedure, and after each one.
    """

    def __init__(self, appliance: SimulatedAppliance) -> None:
        self.fault_count, self.simulated_hours = 0, 0.0
        self.usage_history: list[UsageByProcess] = []
        self._appliance = appliance

    def run_procedures(self, procedure_count: int, interval_minutes: float) -> None:
        """Run `procedure_count` procedures, one every `interval_minutes` of simulated time."""
        self._record_usage()
        start_us = self._appliance.get_time_us()
        for index in range(procedure_count):
            faults = RECURRING_FAULTS
            if index < procedure_count / 4:
                faults = RECURRING_FAULTS | PROCESS_FAULTS
            end_us = start_us + (index + 1) * interval_minutes * 60e6
            self._run_script(run_procedure(self._appliance, end_us, faults))
            self.fault_count += len(faults)
            self.simulated_hours = (self._appliance.get_time_us() - start_us) / 3.6e9
            self._record_usage()

    def _run_script(self, script: Script) -> None:
        for condition in script:
            self._appliance.run_until(condition)

    def _record_usage(self) -> None:
        """Record the minimum of several samples, because some files are open only briefly."""
        samples: dict[str, list[ResourceUsage]] = {}
        for _ in range(USAGE_SAMPLE_COUNT):
            self._appliance.run_until(self._appliance.is_settled)
            for name, process in self._appliance.find_processes().items():
                samples.setdefault(name, []).append(measure_resource_usage(process))
            time.sleep(0.02)
        usage = {name: ResourceUsage(*map(min, *values)) for name, values in samples.items()}
        self.usage_history.append(usage)
        columns = (f"{name} {tuple(values)}" for name, values in usage.items())
        print(f"{self.simulated_hours:.2f} h", *columns, flush=True)


def measure_leaks(usage_history: list[UsageByProcess]) -> Iterator[Measurement]:
    """Yield the growth of each process's memory, descriptors and threads in `usage_history`."""
    first, middle = usage_history[0], usage_history[len(usage_history) // 2]
    for name, last in usage_history[-1].items():
        memory_mb = last.memory_mb - middle[name].memory_mb
        descriptors = last.descriptor_count - first[name].descriptor_count
        threads = last.thread_count - first[name].thread_count
        yield Measurement(
            f"{name}: memory growth in the second half, MB", memory_mb, MAX_MEMORY_GROWTH_MB
        )
        yield Measurement(f"{name}: descriptors gained", descriptors, MAX_DESCRIPTOR_GROWTH)
        yield Measurement(f"{name}: threads gained", threads, MAX_THREAD_GROWTH)


def measure_integrity(journal_directory: Path, procedure_count: int) -> Iterator[Measurement]:
    """Yield the checks that `journal_directory` has `procedure_count` complete procedures."""
    bundle_path = journal_directory.with_name("bundle.zip")
    with bundle_path.open("wb") as bundle_file:
        write_bundle(journal_directory, bundle_file, ExportSelection(records=True))
    result = verify_bundle(bundle_path)
    missing_count = mismatch_count = marked_count = 0
    for path in find_procedure_files(journal_directory).values():
        records = list(read_records(path))
        frames, recomputed = (
            list(iter_displayed_frames(records)),
            recompute_displayed_frames(records),
        )
        missing_count += sum(later.frame - earlier.frame - 1 for earlier, later in pairwise(frames))
        mismatch_count += sum(a != b for a, b in zip(frames, recomputed, strict=True))
        marked_count += sum(bool(frame.markers) for frame in frames)
    verified_count = len(result.verified_procedures)
    yield Measurement("Verification failures in the bundle", len(result.failures), maximum=0)
    yield Measurement("Verified procedures", verified_count, procedure_count, procedure_count)
    yield Measurement("Frames missing from the journal", missing_count, maximum=0, minimum=0)
    yield Measurement("Frames that are recomputed differently", mismatch_count, maximum=0)
    yield Measurement("Frames with a marker", marked_count, minimum=1)


def main() -> int:
    """Run the test with the options on the command line. Return 1 if it fails, otherwise 0."""
    parser = argparse.ArgumentParser("python -m tools.soak_test", description=__doc__)
    parser.add_argument("--procedures", type=int, default=16)
    parser.add_argument("--minutes", type=float, default=30, help="interval between procedures")
    parser.add_argument("--fps", type=int, default=6)
    arguments = parser.parse_args()
    if arguments.procedures < 2 or arguments.fps < 6:
        parser.error("--procedures must be at least 2, and --fps at least 6")
    configure_allocator()
    with tempfile.TemporaryDirectory() as directory:
        start_s = time.monotonic()
        with closing(SimulatedAppliance(Path(directory), arguments.fps)) as appliance:
            test = SoakTest(appliance)
            test.run_procedures(arguments.procedures, arguments.minutes)
        measurements = (
            Measurement("Simulated time, hours", test.simulated_hours),
            Measurement("Real time, minutes", (time.monotonic() - start_s) / 60),
            Measurement("Frames", appliance.source.frame_count),
            Measurement("Faults injected", test.fault_count),
            *measure_leaks(test.usage_history),
            *measure_integrity(appliance.state_directory / "journal", arguments.procedures),
        )
    return 0 if report_measurements(measurements) else 1


if __name__ == "__main__":
    sys.exit(main())
