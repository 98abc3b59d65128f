"""The design guarantees, checked on the real daemon."""

import os
import signal
import socket
import time
from itertools import islice, pairwise
from pathlib import Path

import numpy as np
import pytest

from appliance.alerts.overlay import compute_marker_sides
from appliance.alerts.tones import SAMPLE_RATE
from appliance.journal.reading import recompute_displayed_frames
from appliance.journal.store import find_procedure_files
from appliance.video.file_source import VideoFile
from tests.support.daemon_interaction import read_marked_frames
from tools.fault_injection.faults import InjectedFaults

READY_TONE_HZ, POLYP_TONE_HZ = 780, 1320


def compute_frame_rate(frames):
    """Return the frames per second of the displayed `frames`."""
    return (len(frames) - 1) / (frames[-1].time_us - frames[0].time_us) * 1e6


def find_loud_frequencies(path):
    """Return the frequencies, to 10 Hz, that are loud in any 100 ms of the raw audio `path`."""
    samples = np.fromfile(path, np.float32)
    blocks = samples[: len(samples) // 4800 * 4800].reshape(-1, 4800)
    amplitudes = np.abs(np.fft.rfft(blocks)) / 2400
    return set(np.nonzero(amplitudes > 0.2)[1] * SAMPLE_RATE // 4800)


def test_lesion_is_marked_sounded_and_journalled(start_daemon, lesion_frames, tmp_path):
    screen_path, speaker_path = tmp_path / "screen.yuyv", tmp_path / "speaker.raw"
    daemon = start_daemon(
        video__sink=f"gst:filesink location={screen_path} sync=false",
        sound__device=f"gst:filesink location={speaker_path} sync=true buffer-mode=2",
    )
    daemon.wait_until(lambda: len(read_marked_frames(daemon)) > 75)
    daemon.stop()

    displayed = daemon.read_displayed_frames()
    assert {"ready", "polyp"} <= set(daemon.read_tones())
    assert {READY_TONE_HZ, POLYP_TONE_HZ} <= find_loud_frequencies(speaker_path)
    assert list(recompute_displayed_frames(daemon.read_records())) == displayed

    # The last frame on the screen equals a source frame, except for the markers and the strip.
    last_image = np.fromfile(screen_path, np.uint8)[-720 * 576 * 2 :].reshape(576, 360, 4)
    source = min(lesion_frames, key=lambda frame: (frame.planes[0] != last_image).sum())
    changed_mask = (source.planes[0] != last_image).any(2)
    marker_mask = np.zeros_like(changed_mask)
    for marker in (marker for frame in displayed[-3:] for marker in frame.markers):
        for x1, y1, x2, y2 in compute_marker_sides(source, marker.box):
            marker_mask[y1:y2, x1 // 2 : x2 // 2] = True
    assert (changed_mask & marker_mask).sum() > 200
    rows, cells = np.nonzero(changed_mask & ~marker_mask)
    assert 0 < (np.ptp(rows) + 1) * (np.ptp(cells) + 1) < 0.06 * changed_mask.size


@pytest.mark.parametrize("signal_number", [signal.SIGKILL, signal.SIGSTOP])
def test_video_continues_while_a_failed_detector_restarts(start_daemon, signal_number):
    daemon = start_daemon()
    daemon.wait_until(lambda: read_marked_frames(daemon))
    os.kill(daemon.find_child_pid("detector"), signal_number)
    daemon.wait_for_log("state: detecting", after="state: off detector")
    states = daemon.read_records("state")
    failure_frame = next(state.frame for state in states if state.cause.startswith("detector"))
    daemon.wait_until(lambda: read_marked_frames(daemon, after_frame=failure_frame))
    daemon.stop()

    later_states = [state for state in daemon.read_records("state") if state.frame > failure_frame]
    recovery_frame = next(state.frame for state in later_states if state.state != "off")
    outage_frames = [
        frame
        for frame in daemon.read_displayed_frames()
        if failure_frame + 6 <= frame.frame < recovery_frame
    ]
    assert not any(frame.markers for frame in outage_frames)
    assert compute_frame_rate(outage_frames) > 12
    assert daemon.read_tones().count("fault") == 1


@pytest.mark.parametrize(("delay_s", "state"), [(0.03, "detecting"), (0.13, "slow"), (0.4, "off")])
def test_slow_detector_is_reported_and_does_not_slow_the_video(start_daemon, delay_s, state):
    daemon = start_daemon(faults=InjectedFaults(detector_delay_s=delay_s))
    daemon.wait_until(lambda: len(daemon.read_displayed_frames()) > 100)
    daemon.wait_until(lambda: daemon.read_records("state")[-1].state == state)
    detector_pid = daemon.find_child_pid("detector")
    daemon.stop()

    assert detector_pid
    assert len(daemon.read_records("model", appliance_journal=True)) == 1
    assert compute_frame_rate(daemon.read_displayed_frames()) > 12
    if state != "slow":
        assert bool(read_marked_frames(daemon)) == (state == "detecting")


def test_default_cascade_journals_both_networks_and_is_reproducible(start_daemon):
    def read_event_kinds():
        return {event.kind for block in daemon.read_records("frames") for event in block.events}

    daemon = start_daemon(detection__model="auto")
    daemon.wait_until(lambda: "verification" in read_event_kinds() and read_marked_frames(daemon))
    daemon.stop()
    models = daemon.read_records("model", appliance_journal=True) + daemon.read_records("model")
    assert any(model.proposer_sha256 for model in models)
    assert list(recompute_displayed_frames(daemon.read_records())) == daemon.read_displayed_frames()


def test_model_that_fails_its_known_answer_test_is_a_fault(start_daemon, wrong_model):
    daemon = start_daemon(detection__model=wrong_model)
    daemon.wait_for_log("known-answer")
    daemon.wait_for_log("state: detecting", after="known-answer")
    daemon.stop()
    idle_tones = [record.tone for record in daemon.read_records("tone", appliance_journal=True)]
    assert "fault" in daemon.read_tones() + idle_tones


@pytest.mark.parametrize("signal_number", [signal.SIGKILL, signal.SIGSTOP])
def test_service_failure_loses_no_record(start_daemon, signal_number):
    daemon = start_daemon()
    daemon.wait_until(daemon.read_displayed_frames)
    service_pid = daemon.find_child_pid("service")
    frame_count = len(daemon.read_displayed_frames())
    os.kill(service_pid, signal_number)
    if signal_number == signal.SIGSTOP:
        time.sleep(2)
        os.kill(service_pid, signal.SIGCONT)
    daemon.wait_until(lambda: len(daemon.read_displayed_frames()) > frame_count + 80)
    daemon.stop()
    numbers = [frame.frame for frame in daemon.read_displayed_frames()]
    assert all(later == earlier + 1 for earlier, later in pairwise(numbers))


def test_unwritable_journal_stops_nothing_and_is_written_later(start_daemon, tmp_path):
    (tmp_path / "state").mkdir()
    blocking_file, speaker_path = tmp_path / "state/journal", tmp_path / "speaker.raw"
    blocking_file.touch()
    speaker = f"gst:filesink location={speaker_path} sync=true buffer-mode=2"
    daemon = start_daemon(sound__device=speaker)
    daemon.wait_until(lambda: POLYP_TONE_HZ in find_loud_frequencies(speaker_path))
    blocking_file.unlink()
    daemon.wait_until(lambda: "polyp" in daemon.read_tones())
    daemon.stop()


def test_restart_continues_the_procedure(start_daemon):
    first = start_daemon()
    first.wait_until(lambda: read_marked_frames(first))
    first.kill()
    frame_count = len(first.read_displayed_frames())
    second = start_daemon()
    second.wait_until(lambda: len(second.read_displayed_frames()) > frame_count + 25)
    second.stop()
    assert list(find_procedure_files(second.state_directory / "journal")) == [1]
    assert list(recompute_displayed_frames(second.read_records())) == second.read_displayed_frames()


def test_systemd_is_notified_and_core_dumps_are_disabled(start_daemon, tmp_path):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(str(tmp_path / "notify"))
        systemd.settimeout(30)
        daemon = start_daemon(environment={"NOTIFY_SOCKET": str(tmp_path / "notify")})
        assert [systemd.recv(64) for _ in range(3)] == [b"READY=1", b"WATCHDOG=1", b"WATCHDOG=1"]
        detector_pid = daemon.wait_until(lambda: daemon.find_child_pid("detector"))
        limits = Path(f"/proc/{detector_pid}/limits").read_text()
        assert "Max core file size 0 0" in " ".join(limits.split())
        daemon.stop()


def test_recording_has_the_picture_area_and_the_journal_frame_numbers(start_daemon):
    daemon = start_daemon(storage__record=True)
    index_path = daemon.state_directory / "recordings/procedure-000001/segment-00001.csv"
    daemon.wait_until(lambda: len(index_path.read_text().splitlines()) > 40)
    lines = index_path.read_text().splitlines()
    last_checked_frame = int(lines[40].split(",")[1])
    daemon.wait_until(lambda: daemon.read_displayed_frames()[-1].frame > last_checked_frame)
    daemon.kill()

    expected_count = len(lines) - 3  # without the header, and two frames still being encoded
    with VideoFile(index_path.with_suffix(".ts")) as video:
        frames = list(islice(video, expected_count))
    rows = np.loadtxt(index_path, delimiter=",", skiprows=1, max_rows=len(frames))
    times_us = {frame.frame: frame.time_us for frame in daemon.read_displayed_frames()}
    events = (event for block in daemon.read_records("frames") for event in block.events)
    *_, area = (event.area for event in events if event.kind == "result")
    assert len(frames) == expected_count
    assert abs(frames[0].width - area.width) <= 2
    assert frames[0].width < 720
    for frame, (_, number, time_ms, *_) in zip(frames[:38], rows, strict=False):
        assert times_us[number] == round(time_ms * 1000)
        assert frame.time_us == pytest.approx((time_ms - rows[0, 2]) * 1000, abs=20)


def test_nothing_is_recorded_by_default(start_daemon):
    daemon = start_daemon()
    daemon.wait_until(lambda: read_marked_frames(daemon))
    assert daemon.find_child_pid("recorder") is None
    daemon.stop()
    assert not (daemon.state_directory / "recordings").exists()
