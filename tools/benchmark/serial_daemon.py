"""A daemon with no video, on a virtual serial cable that is limited to 115200 baud."""

import subprocess
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from appliance.control.framing import BAUD_RATE
from tools.benchmark.context import ENDOWATCH_COMMAND, BenchmarkContext
from tools.serial_cable import VirtualSerialCable

DEVICE_OPTIONS = (
    "--set=video.source=file:none",
    "--set=video.sink=none",
    "--set=sound.device=none",
)


@contextmanager
def start_serial_daemon(context: BenchmarkContext, state_directory: Path) -> Iterator[Path]:
    """Run a daemon in `state_directory`, and yield the client's port when the daemon responds."""
    identity = ("--name=bench", "--room=1", "--time-zone=UTC")
    context.report_command("a new appliance", "setup", "--state", state_directory, *identity)
    command = [*ENDOWATCH_COMMAND, "run", f"--state={state_directory}", *DEVICE_OPTIONS]
    with closing(VirtualSerialCable(context.work_directory, baud_rate=BAUD_RATE)) as cable:
        environment = context.environment | {"ENDOWATCH_SERIAL": str(cable.appliance_port)}
        with subprocess.Popen(command, env=environment, stderr=subprocess.DEVNULL) as daemon:
            try:
                context.measure_command("ctl", "--port", cable.laptop_port, "mark", "daemon is up")
                yield cable.laptop_port
            finally:
                daemon.terminate()
