"""Start-up time: each command's `--help`, one detection, and the status of a running daemon."""

from collections.abc import Iterator

from appliance.cli.main import COMMANDS
from tools.benchmark.context import ENDOWATCH_COMMAND, BenchmarkContext
from tools.benchmark.serial_daemon import start_serial_daemon
from tools.benchmark.synthetic_images import write_images
from tools.benchmark.targets import TargetResult, check_maximum

MAX_STARTUP_S = 0.3


def _measure_fastest_s(context: BenchmarkContext, run_count: int, *arguments: object) -> float:
    return min(context.measure_command(*arguments).duration_s for _ in range(run_count))


def run_benchmark(context: BenchmarkContext) -> Iterator[TargetResult]:
    """Print the timings for the options in `context`, and yield those of help and status."""
    for name in COMMANDS:
        print(f"{name + ' --help':<30}{_measure_fastest_s(context, 2, name, '--help'):5.2f} s")

    detect = ("detect", write_images(context, 480, 1), "--out=one.csv", *context.detector_options)
    with_own_cache = ("/usr/bin/env", f"XDG_CACHE_HOME={context.work_directory}")
    for cache_state in ("cold", "warm"):
        duration_s = context.measure_process(
            *with_own_cache, *ENDOWATCH_COMMAND, *detect
        ).duration_s
        print(f"{'detect of one image':<30}{duration_s:5.2f} s with a {cache_state} network cache")

    help_s = _measure_fastest_s(context, 5, "--help")
    yield check_maximum("endowatch --help", help_s, MAX_STARTUP_S, " s")
    state_directory = context.work_directory / "new-appliance"
    with start_serial_daemon(context, state_directory) as serial_port:
        for transport, port in (("local socket", state_directory), ("115200 baud", serial_port)):
            status_s = _measure_fastest_s(context, 5, "ctl", "--port", port, "status")
            yield check_maximum(f"ctl status, {transport}", status_s, MAX_STARTUP_S, " s")
