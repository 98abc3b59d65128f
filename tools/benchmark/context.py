"""The options of a benchmark run, and the timing of subprocesses."""

import os
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from appliance.detection.model_card import SMALL_MODEL, get_default_model

ENDOWATCH_COMMAND = (sys.executable, "-m", "appliance")
# A process inherits its parent's peak memory, so a minimal launcher starts the measured process.
LAUNCHER_SCRIPT = """
import os, sys, time
start_s = time.monotonic()
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
wall_s, cpu_s = time.monotonic() - start_s, usage.ru_utime + usage.ru_stime
print("", os.waitstatus_to_exitcode(status), wall_s, cpu_s, usage.ru_maxrss / 1024, end="")
"""


class BenchmarkError(Exception):
    """A measurement failed, or would not be representative."""


class ProcessMeasurement(NamedTuple):
    """The cost and standard output of a process. `duration_s` is CPU time with `--cpu-time`."""

    duration_s: float
    cpu_s: float
    peak_memory_mb: float
    stdout: str


@dataclass(frozen=True)
class BenchmarkContext:
    """A temporary `work_directory`, and the options that `--help` describes."""

    work_directory: Path
    model: Path | None = None
    runtime: str = "auto"
    seed: int = 0
    cpu_time: bool = False
    formats: Sequence[str] = ("YUYV",)
    heights: Sequence[int] = (1080,)
    round_count: int = 5
    use_peer: bool = True
    peer_environment: Path = Path(".venv-peer")
    data_directory: Path | None = None
    video: Path | None = None
    procedure_count: int = 6

    def get_time_s(self) -> float:
        """Return the CPU time if `cpu_time` is set, and otherwise the performance counter."""
        return time.process_time() if self.cpu_time else time.perf_counter()

    def split_by_model(self) -> list["BenchmarkContext"]:
        """Return a context for `model`, or if it is None for each shipped model, smallest first."""
        if self.model:
            return [self]
        models = dict.fromkeys((SMALL_MODEL, get_default_model(self.runtime)))
        return [replace(self, model=model) for model in models]

    @property
    def detector_options(self) -> list[str]:
        """The command-line options that select `model` and `runtime`."""
        model_options = [f"--set=detection.model={self.model}"] if self.model else []
        return [*model_options, f"--set=detection.runtime={self.runtime}"]

    @property
    def environment(self) -> dict[str, str]:
        """Variables that cache bytecode, as an installed package does, and hide real devices."""
        return os.environ | {
            "PYTHONDONTWRITEBYTECODE": "",
            "OPENBLAS_NUM_THREADS": "1",  # `endowatch` sets this, so its peers get it too
            "ENDOWATCH_PASSPHRASE": "for the benchmark",
            "ENDOWATCH_STICKS": str(self.work_directory / "no-usb-drives"),
            "ENDOWATCH_SERIAL": str(self.work_directory / "no-port"),
        }

    def measure_process(self, *command: object, max_status: int = 0) -> ProcessMeasurement:
        """Run `command` and return its cost. An exit status above `max_status` is an error."""
        arguments = [str(argument) for argument in command]
        launcher = subprocess.run(
            [sys.executable, "-IS", "-c", LAUNCHER_SCRIPT, *arguments],
            cwd=self.work_directory,
            env=self.environment,
            capture_output=True,
            text=True,
            check=True,
        )
        stdout, status, *usage = launcher.stdout.rsplit(" ", 4)
        if not 0 <= int(status) <= max_status:
            raise BenchmarkError(
                f"{' '.join(arguments)} exited with status {status}:\n{launcher.stderr}"
            )
        wall_s, cpu_s, peak_memory_mb = map(float, usage)
        return ProcessMeasurement(cpu_s if self.cpu_time else wall_s, cpu_s, peak_memory_mb, stdout)

    def measure_command(self, *arguments: object, max_status: int = 0) -> ProcessMeasurement:
        """Return `measure_process` of `endowatch` with `arguments` and `max_status`."""
        return self.measure_process(*ENDOWATCH_COMMAND, *arguments, max_status=max_status)

    def report_command(
        self, input_label: str, *arguments: object, max_status: int = 0
    ) -> ProcessMeasurement:
        """Return `measure_command` of `arguments`, and print it in a row with `input_label`."""
        measurement = self.measure_command(*arguments, max_status=max_status)
        print(
            f"{arguments[0]!s:<20}{input_label:<54}{measurement.duration_s:6.2f} s"
            f"{measurement.cpu_s:7.2f} s of CPU{measurement.peak_memory_mb:6.0f} MB"
        )
        return measurement
