"""Recovery from a hung daemon and from a power cut."""

import time

from appliance.journal.reading import iter_displayed_frames
from tools.bench_vm import expected_texts
from tools.bench_vm.bench import STARTUP_TIMEOUT_S, STATE_DIRECTORY, VirtualBench, check_condition
from tools.bench_vm.machine import BenchError
from tools.bench_vm.output_analysis import is_console_visible

OUTAGE_S = 20
DISK_WRITE_TIMEOUT_S = 60  # in the host's time


def check_daemon_hang(bench: VirtualBench) -> None:
    """Suspend the daemon on `bench`, and expect the console notice and then a restart."""
    bench.ensure_steady_state()
    bench.begin_step("Suspend the daemon")
    bench.run_shell("systemctl kill --kill-whom=main --signal=STOP endowatch")
    bench.wait_until("the stale frame is removed", lambda: not bench.is_source_visible(), 3)
    bench.wait_until(
        "the console is visible", lambda: is_console_visible(bench.machine.capture_screen()), 4
    )
    bench.save_screenshot()
    console_text = bench.run_shell("cat /dev/vcs1")
    check_condition(expected_texts.CONSOLE_NOTICE in console_text, "the console shows the notice")
    bench.expect_marker(STARTUP_TIMEOUT_S)
    bench.expect_tone("ready", STARTUP_TIMEOUT_S)
    bench.expect_record("started", STARTUP_TIMEOUT_S)
    log = bench.run_shell("journalctl -b -u endowatch")
    check_condition(
        "Watchdog timeout" in log and "code=killed, status=9" in log,
        "the watchdog used SIGKILL, which dumps no core",
    )


def check_power_cut(bench: VirtualBench) -> None:
    """Cut the power of `bench` during a disk write, and expect at most 1 s of lost records."""
    bench.ensure_steady_state()
    settings = bench.run_shell(f"sync; cat {STATE_DIRECTORY}/settings.toml")
    entries_before = bench.read_journal()
    wall_time_s = float(bench.run_shell("date +%s"))
    bench.begin_step("Cut the power during a disk write")
    _wait_for_disk_write(bench, min_delay_s=1.5)
    bench.machine.cut_power()
    cut_time_s = bench.step_start_s + bench.get_audio_duration_s()

    bench.boot_machine(wall_time_s + OUTAGE_S)
    bench.begin_step("Restore the power")
    bench.source.connect_cable()
    bench.expect_marker(STARTUP_TIMEOUT_S)
    bench.expect_tone("ready", STARTUP_TIMEOUT_S)
    entries_after = bench.read_journal()
    check_condition(
        set(entries_before) < set(entries_after),
        "the hash chains verify, and contain every earlier record",
    )
    previous_boot = entries_before[-1].boot
    frames = iter_displayed_frames(e.record for e in entries_after if e.boot == previous_boot)
    lost_s = cut_time_s - max(frame.time_us for frame in frames) / 1e6
    check_condition(lost_s <= 1, f"at most 1 s of frames is lost: {lost_s:.2f} s")
    file_names = bench.run_shell(f"ls {STATE_DIRECTORY}/journal")
    check_condition("corrupt" not in file_names, "no journal file is corrupt")
    current_settings = bench.run_shell(f"cat {STATE_DIRECTORY}/settings.toml")
    check_condition(current_settings == settings, "the settings are unchanged")


def _wait_for_disk_write(bench: VirtualBench, min_delay_s: float) -> None:
    """Return at the first disk write after `min_delay_s`, before the guest can finish its sync."""

    def get_write_count() -> int:
        return int(bench.machine.run_qmp("query-blockstats")[0]["stats"]["wr_operations"])

    bench.wait_until(
        "the daemon is running", lambda: bench.get_audio_duration_s() > min_delay_s, min_delay_s + 1
    )
    initial_count, deadline_s = get_write_count(), time.monotonic() + DISK_WRITE_TIMEOUT_S
    while get_write_count() == initial_count:
        if time.monotonic() > deadline_s:
            raise BenchError(f"no disk write within {DISK_WRITE_TIMEOUT_S} s")
        time.sleep(0.002)
