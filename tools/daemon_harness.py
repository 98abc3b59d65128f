"""Runs the real daemon as a subprocess, and reads its log and journal, for tests."""

import os
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import psutil

from appliance.common.errors import EndowatchError
from appliance.journal.reading import iter_displayed_frames, read_records
from appliance.journal.store import APPLIANCE_FILE_NAME, find_procedure_files
from appliance.latency.daemon_process import DaemonProcess
from appliance.records.frame_events import DisplayedFrame
from tools.fault_injection.faults import FAULTS_VARIABLE, InjectedFaults

TIMEOUT_S = 40
PROJECT_DIRECTORY = Path(__file__).parents[1]
ResultT = TypeVar("ResultT")


def find_child_process(parent_pid: int, name: str) -> psutil.Process | None:
    """Return the running child of `parent_pid` whose module name ends in `name`_process."""
    with suppress(psutil.NoSuchProcess):
        for child in psutil.Process(parent_pid).children():
            with suppress(psutil.NoSuchProcess):
                if any(argument.endswith(f"{name}_process") for argument in child.cmdline()):
                    return child
    return None


class DaemonHarness(DaemonProcess):
    """A `DaemonProcess` that a test can wait for and inspect.

    Args:
        state_directory: Receives the daemon's state and log.
        settings: Each value that is not None becomes a `--set` option.
        environment: Additional environment variables.
        arguments: Additional command-line arguments.
        patch: Python source that each process runs first, to fake a third-party library.
        faults: The faults to inject, or None to run the unmodified `endowatch run`.
    """

    def __init__(
        self,
        state_directory: Path,
        settings: Mapping[str, object],
        environment: Mapping[str, str] | None = None,
        arguments: Sequence[str] = (),
        patch: str = "",
        faults: InjectedFaults | None = None,
    ) -> None:
        variables, module = dict(environment or {}), "appliance"
        import_paths = [variables.get("PYTHONPATH"), str(PROJECT_DIRECTORY)]
        if patch:
            state_directory.mkdir(exist_ok=True)
            (state_directory / "sitecustomize.py").write_text(patch)
            import_paths.insert(0, str(state_directory))
        if faults:
            variables[FAULTS_VARIABLE], module = faults.model_dump_json(), "tools.fault_injection"
        if patch or faults:
            variables["PYTHONPATH"] = os.pathsep.join(filter(None, import_paths))
        super().__init__(state_directory, settings, variables, arguments, module)

    def wait_until(self, condition: Callable[[], ResultT | None]) -> ResultT:
        """Poll `condition`, and return its first true result.

        Raise `TimeoutError`, with the log, after `TIMEOUT_S` or when the daemon has exited.
        """
        deadline_s = time.monotonic() + TIMEOUT_S
        while time.monotonic() < deadline_s and self.process.poll() is None:
            with suppress(EndowatchError, FileNotFoundError):  # a file or port is not ready yet
                if result := condition():
                    return result
            time.sleep(0.1)
        raise TimeoutError(
            f"condition not met (timeout_s={TIMEOUT_S}, daemon exit status"
            f" {self.process.returncode}):\n{self.log}"
        )

    def wait_for_log(self, text: str, after: str = "") -> None:
        """Wait until the log contains `text`, following the last occurrence of `after` if given."""

        def is_logged() -> bool:
            log = self.log
            if not after:
                return text in log
            return after in log and text in log.rpartition(after)[2]

        self.wait_until(is_logged)

    def read_records(self, kind: str | None = None, appliance_journal: bool = False) -> list[Any]:
        """Return the records of `kind`, or of every kind if it is None.

        They are read from the appliance's file if `appliance_journal`, else from the procedures'.
        """
        directory = self.state_directory / "journal"
        if appliance_journal:
            paths = [directory / APPLIANCE_FILE_NAME]
        else:
            paths = list(find_procedure_files(directory).values())
        records = (record for path in paths for record in read_records(path))
        return [record for record in records if kind in (None, record.kind)]

    def read_displayed_frames(self) -> list[DisplayedFrame]:
        """Return the displayed frames of all procedures."""
        return list(iter_displayed_frames(self.read_records()))

    def read_tones(self) -> list[str]:
        """Return the names of the tones played in all procedures."""
        return [record.tone for record in self.read_records("tone")]

    def find_child_pid(self, name: str) -> int | None:
        """Return the PID of the child `name` (detector, service or recorder), if it is running."""
        child = find_child_process(self.process.pid, name)
        return child.pid if child else None

    def stop(self) -> None:
        """Terminate the daemon. Raise `RuntimeError` if it fails or has logged a traceback."""
        self.process.terminate()
        status = self.process.wait(TIMEOUT_S)
        if status != 0 or "Traceback" in self.log:
            raise RuntimeError(f"the daemon failed (exit status {status}):\n{self.log}")
