"""Install the appliance in virtual machines and inject faults. Building the disk needs root."""

import argparse
import os
import shutil
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stdout, suppress
from functools import partial
from pathlib import Path

from appliance.common.errors import EndowatchError
from tools.bench_vm.bench import VirtualBench
from tools.bench_vm.host import PROJECT_DIRECTORY, find_missing_packages
from tools.bench_vm.image import build_disk_image
from tools.bench_vm.machine import BenchError, VirtualMachine
from tools.bench_vm.scenarios import SCENARIO_GROUPS, select_scenarios


def _run_scenarios(machine: VirtualMachine, group: str, names: list[str]) -> bool:
    start_s, bench = time.monotonic(), VirtualBench(machine)
    try:
        bench.boot_machine()
        for name in names:
            print(f"{name} (at {time.monotonic() - start_s:.0f} s)")
            SCENARIO_GROUPS[group][name](bench)
    except (BenchError, EndowatchError) as error:
        print(f"FAILED: {error}")
        with suppress(BenchError, OSError):
            print(f"Screenshot: {bench.save_screenshot()}. End of the daemon's log:")
            print(bench.run_shell("journalctl -b -n 40 -o short-monotonic -u endowatch"))
        return False
    finally:
        machine.cut_power()
    print(f"{group}: passed in {time.monotonic() - start_s:.0f} s")
    return True


def _run_group(cache_directory: Path, group: str, names: list[str]) -> bool:
    machine = VirtualMachine(cache_directory, cache_directory / "last-run" / group)
    log_path = machine.work_directory / "log.txt"
    print(f"{group}: {', '.join(names)}. Log: {log_path}")
    with log_path.open("w", buffering=1) as log_file, redirect_stdout(log_file):
        passed = _run_scenarios(machine, group, names)
    print(log_path.read_text())
    return passed


def run_bench(cache_directory: Path, plan: dict[str, list[str]], job_count: int | None) -> bool:
    """Run `plan`, which has scenario names by group, and return whether all of them passed.

    The disk image is built in `cache_directory`. At most `job_count` groups run in parallel.
    """
    start_s, output_directory = time.monotonic(), cache_directory / "last-run"
    build_disk_image(cache_directory)
    shutil.rmtree(output_directory, ignore_errors=True)
    with ProcessPoolExecutor(job_count) as pool:
        results = list(pool.map(partial(_run_group, cache_directory), plan, plan.values()))
    outcome = "Passed" if all(results) else "FAILED"
    print(f"{outcome} in {time.monotonic() - start_s:.0f} s. Screenshots: {output_directory}")
    return all(results)


def main() -> int:
    """Run the scenarios named on the command line. Return 1 if one fails, otherwise 0."""
    all_names = [name for scenarios in SCENARIO_GROUPS.values() for name in scenarios]
    parser = argparse.ArgumentParser(prog="python -m tools.bench_vm", description=__doc__)
    parser.add_argument("scenarios", nargs="*", help=f"default: all of {', '.join(all_names)}")
    parser.add_argument(
        "--cache", type=Path, default=PROJECT_DIRECTORY / "runs/bench_vm", help="needs 6 GB"
    )
    parser.add_argument("--jobs", type=int, help="parallel machines; default: one per core")
    arguments = parser.parse_args()
    names = set(arguments.scenarios or all_names)
    if unknown_names := names - set(all_names):
        parser.error(f"unknown scenario: {', '.join(sorted(unknown_names))}")
    if packages := find_missing_packages():
        parser.error(
            "packages are missing. Run:"
            f" sudo apt-get install --no-install-recommends {' '.join(packages)}"
        )
    if os.geteuid() != 0:
        parser.error("root privileges are required")
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    passed = run_bench(arguments.cache.absolute(), select_scenarios(names), arguments.jobs)
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
