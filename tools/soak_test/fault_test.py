"""Check the real daemon's time limits, on a live 1080p60 GStreamer source.

Run it on an idle machine. The exit status is 1 if a limit is missed.
"""

import argparse
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import count, pairwise
from pathlib import Path

import psutil

from appliance.common.clock import get_monotonic_us
from appliance.latency.shared_memory_link import SharedMemoryLink
from appliance.latency.video_mode import RigVideoMode
from tools.daemon_harness import DaemonHarness
from tools.fault_injection.faults import InjectedFaults
from tools.phantom_frames import generate_lesion_frames, write_looping_source
from tools.soak_test.measurements import Measurement, report_measurements

MODE = RigVideoMode()
MAX_FRAME_INTERVAL_MS = 2.5 * MODE.frame_ms  # two consecutive dropped frames exceed this
LOAD_SAMPLE_COUNT, LOAD_WARM_UP_S = 10, 6
KILLS_PER_STATE_DIRECTORY = 20  # limits the size of the journal that is read after each kill


class FaultTestRig:
    """A video source and daemons, with files in `directory`. `cleanup` stops their processes.

    The source is a separate process that sends frames through shared memory, as a driver would.
    """

    def __init__(self, directory: Path, cleanup: ExitStack) -> None:
        self.directory, self._cleanup, self._run_numbers = directory, cleanup, count()
        frames = generate_lesion_frames(MODE.size_wh, MODE.fps, "YUYV", 30)
        self._source_fragment = write_looping_source(frames, MODE.fps, directory / "frames")
        self._link = SharedMemoryLink.for_video(directory / "video", MODE)
        self._source: subprocess.Popen[bytes] | None = None
        cleanup.callback(self.stop_source)

    def start_source(self) -> None:
        """Start sending frames."""
        sink = f"shmsink socket-path={self._link.socket_path} wait-for-connection=false"
        command = ["gst-launch-1.0", "-q", *f"{self._source_fragment} ! {sink}".split()]
        self._source = subprocess.Popen(command, stderr=subprocess.DEVNULL)  # it warns on exit

    def stop_source(self) -> None:
        """Stop sending frames, which the daemon sees as a disconnected cable."""
        if self._source:
            self._source.send_signal(signal.SIGINT)
            self._source.wait()
            self._source = None

    def start_daemon(
        self, faults: InjectedFaults | None = None, state_directory: Path | None = None
    ) -> DaemonHarness:
        """Return a new daemon with `faults`, in `state_directory` or else in a new directory."""
        settings = {
            "video.source": self._link.source,
            "video.sink": "gst:fakesink sync=false",
            "sound.device": "gst:fakesink sync=true",
        }
        state_directory = state_directory or self.directory / f"state-{next(self._run_numbers)}"
        daemon = DaemonHarness(state_directory, settings, faults=faults)
        self._cleanup.callback(daemon.kill)
        return daemon


def _measure_frame_interval(name: str, daemon: DaemonHarness, start_us: int) -> Measurement:
    frames = daemon.read_displayed_frames()
    times_us = [frame.time_us for frame in frames if frame.time_us >= start_us]
    interval_ms = max(later - earlier for earlier, later in pairwise(times_us)) / 1000
    return Measurement(f"{name}: maximum frame interval, ms", interval_ms, MAX_FRAME_INTERVAL_MS)


def _get_time_to_state_s(daemon: DaemonHarness, state: str, start_us: int) -> float:
    records = daemon.read_records("state")
    first = next(r for r in records if r.time_us > start_us and r.state == state)
    return float(first.time_us - start_us) / 1e6


def _get_child_pid(daemon: DaemonHarness, name: str) -> int:
    pid = daemon.find_child_pid(name)
    if pid is None:
        raise RuntimeError(f"the {name} process is not running:\n{daemon.log}")
    return pid


def _measure_detector_signal(rig: FaultTestRig, number: signal.Signals) -> Iterator[Measurement]:
    daemon = rig.start_daemon()
    daemon.wait_for_log("state: detecting")
    time.sleep(2)
    pid = _get_child_pid(daemon, "detector")
    fault_us = get_monotonic_us()
    os.kill(pid, number)
    daemon.wait_for_log("state: detecting", after="state: off detector")
    daemon.stop()
    name = f"{number.name} to the detector"
    yield _measure_frame_interval(name, daemon, fault_us)
    yield Measurement(
        f"{name}: shown as off, s", _get_time_to_state_s(daemon, "off", fault_us), 0.5
    )
    recovery_s = _get_time_to_state_s(daemon, "detecting", fault_us)
    yield Measurement(f"{name}: detecting again, s", recovery_s, 3)


def _measure_slow_detector(rig: FaultTestRig, delay_ms: int) -> Measurement:
    daemon = rig.start_daemon(InjectedFaults(detector_delay_s=delay_ms / 1000))
    daemon.wait_for_log("procedure: open")
    start_us = get_monotonic_us()
    time.sleep(5)
    daemon.stop()
    name = f"Detector delayed {delay_ms} ms ({daemon.read_records('state')[-1].state})"
    return _measure_frame_interval(name, daemon, start_us)


def _measure_source_recovery(rig: FaultTestRig) -> Measurement:
    daemon = rig.start_daemon()
    daemon.wait_for_log("state: detecting")
    rig.stop_source()
    time.sleep(4)
    reconnect_us = get_monotonic_us()
    rig.start_source()
    daemon.wait_for_log("state: detecting", after="state: no signal")
    daemon.stop()
    recovery_s = _get_time_to_state_s(daemon, "detecting", reconnect_us)
    return Measurement("Source reconnected: detecting again, s", recovery_s, 2)


def measure_faults(rig: FaultTestRig) -> Iterator[Measurement]:
    """Yield the frame intervals and recovery times on `rig` for detector and source faults."""
    for number in (signal.SIGKILL, signal.SIGSTOP):
        yield from _measure_detector_signal(rig, number)
    for delay_ms in (30, 100, 400):
        yield _measure_slow_detector(rig, delay_ms)
    yield _measure_source_recovery(rig)


def measure_load(rig: FaultTestRig, minutes: float) -> Iterator[Measurement]:
    """Yield the throughput and resource usage of a daemon that runs on `rig` for `minutes`."""
    daemon = rig.start_daemon()
    daemon.wait_for_log("state: detecting")
    pids = [daemon.process.pid, *(_get_child_pid(daemon, n) for n in ("detector", "service"))]
    processes = [psutil.Process(pid) for pid in pids]
    cpu_times_s, memory_mb = [], []
    for delay_s in (LOAD_WARM_UP_S, *[minutes * 60 / LOAD_SAMPLE_COUNT] * LOAD_SAMPLE_COUNT):
        time.sleep(delay_s)
        times = [process.cpu_times() for process in processes]
        cpu_times_s.append(sum(entry.user + entry.system for entry in times))
        # A shared page is counted in each process.
        memory_mb.append(sum(process.memory_info().rss for process in processes) / 1e6)
    daemon.stop()

    timings = daemon.read_records("timing")[1:]  # the first period includes the start-up
    duration_s = sum(timing.seconds for timing in timings)
    source_frame_count = duration_s * MODE.fps
    displayed_percent = 100 * sum(timing.frames for timing in timings) / source_frame_count
    analysed_percent = 100 * sum(timing.analysed for timing in timings) / source_frame_count
    journal_bytes = sum(p.stat().st_size for p in (daemon.state_directory / "journal").iterdir())
    growth_mb = memory_mb[-1] - memory_mb[LOAD_SAMPLE_COUNT // 2]
    yield Measurement("Frames sent to the sink, %", displayed_percent, minimum=99.9)
    yield Measurement("Frames analysed, %", analysed_percent, minimum=99)
    yield Measurement("Cores in use", (cpu_times_s[-1] - cpu_times_s[0]) / 60 / minutes, 1)
    yield Measurement("Peak memory, MB", max(memory_mb), 500)
    yield Measurement("Memory growth in the second half, MB", growth_mb, 5)
    yield Measurement("Journal size, MB per hour", journal_bytes / 1e6 * 3600 / duration_s, 30)


def measure_kills(rig: FaultTestRig, kill_count: int) -> Iterator[Measurement]:
    """Kill a daemon on `rig` `kill_count` times, and yield the maximum journal time lost.

    Every fourth kill is during start-up. Reading the journal verifies its whole hash chain.
    """
    rng, losses_s = random.Random(0), []
    for index in range(kill_count):
        state_directory = rig.directory / f"killed-{index // KILLS_PER_STATE_DIRECTORY}"
        daemon = rig.start_daemon(state_directory=state_directory)
        is_in_procedure = index % 4 != 3
        if is_in_procedure:
            daemon.wait_for_log("procedure: open")
        start_us = get_monotonic_us()
        time.sleep(rng.uniform(0.2, 1.6))
        kill_us = get_monotonic_us()
        daemon.kill()
        daemon.read_records(appliance_journal=True)
        frames = daemon.read_displayed_frames()
        if is_in_procedure:
            last_stored_us = max(start_us, frames[-1].time_us) if frames else start_us
            losses_s.append((kill_us - last_stored_us) / 1e6)
    yield Measurement(f"Maximum journal time lost in {kill_count} kills, s", max(losses_s), 1)


def main() -> int:
    """Run the parts selected on the command line. Return 1 if a limit is missed, otherwise 0."""
    parser = argparse.ArgumentParser("python -m tools.soak_test.fault_test", description=__doc__)
    parser.add_argument("--only", choices=("faults", "load", "kills"), help="default: all parts")
    parser.add_argument("--minutes", type=float, default=10, help="duration of the part load")
    parser.add_argument("--kills", type=int, default=200, help="number of kills in the part kills")
    arguments, all_passed = parser.parse_args(), True
    if arguments.minutes < 0.2 or arguments.kills < 1:
        parser.error("--minutes must be at least 0.2, and --kills at least 1")
    with tempfile.TemporaryDirectory() as directory, ExitStack() as cleanup:
        rig = FaultTestRig(Path(directory), cleanup)
        rig.start_source()
        parts = {
            "faults": measure_faults(rig),
            "load": measure_load(rig, arguments.minutes),
            "kills": measure_kills(rig, arguments.kills),
        }
        for name, measurements in parts.items():
            if arguments.only in (None, name):
                all_passed &= report_measurements(measurements)
    return 0 if all_passed else 1


if __name__ == "__main__":
    sys.exit(main())
