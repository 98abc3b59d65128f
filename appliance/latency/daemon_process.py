"""The real daemon, started as a subprocess."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from appliance.common.errors import ProcessCrashedError

STOP_TIMEOUT_S = 5
LOG_FILE_NAME = "log.txt"


class DaemonProcess:
    """Runs `endowatch run` in a new process group, with its state and log in `state_directory`.

    Each of `settings` that is not None becomes a `--set` option, followed by `arguments`.
    `environment` is added to the environment of this process. `module` is the Python module that
    provides the command line, so that a test can substitute one that injects faults.
    """

    def __init__(
        self,
        state_directory: Path,
        settings: Mapping[str, object],
        environment: Mapping[str, str] | None = None,
        arguments: Sequence[str] = (),
        module: str = "appliance",
    ) -> None:
        self.state_directory = state_directory
        state_directory.mkdir(exist_ok=True)
        command = [sys.executable, "-m", module, "run", f"--state={state_directory}"]
        command += [f"--set={key}={value}" for key, value in settings.items() if value is not None]
        with (state_directory / LOG_FILE_NAME).open("w") as log_file:
            self.started_ns = time.monotonic_ns()
            self.process = subprocess.Popen(
                [*command, *arguments],
                env={**os.environ, **(environment or {})},
                stderr=log_file,
                start_new_session=True,
            )

    @property
    def log(self) -> str:
        """Everything that the daemon has written to standard error."""
        return (self.state_directory / LOG_FILE_NAME).read_text()

    def check_running(self) -> None:
        """Raise `ProcessCrashedError`, with the last line of the log, if the daemon has exited."""
        exit_code = self.process.poll()
        if exit_code is not None:
            last_line = self.log.rstrip().rpartition("\n")[2]
            raise ProcessCrashedError(f"the daemon exited with status {exit_code}: {last_line}")

    def close(self) -> None:
        """Terminate the daemon, and kill what remains after at most `STOP_TIMEOUT_S`.

        Killing it immediately would leak the shared memory of its sinks.
        """
        self.process.terminate()
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(STOP_TIMEOUT_S)
        self.kill()

    def kill(self) -> None:
        """Send SIGKILL to the daemon's process group, and wait for the daemon to exit."""
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
