"""What the real daemon stores and keeps doing with its default settings."""

import json
import zipfile

import numpy as np

from appliance.journal.chain import read_entries
from appliance.records.codec import decompress_block
from tests.support.daemon_interaction import (
    press_key,
    read_marked_frames,
    read_status,
    wait_for_status,
)
from tools.fault_injection.faults import InjectedFaults

IMAGE_SIGNATURES = (b"data:image", b"\xff\xd8\xff\xe0", b"\x89PNG", b"x264")
MAX_BYTES_PER_FRAME = 2000  # a frame has 829,440
DISK_WITH_100_MB_FREE = """
import shutil, types
shutil.disk_usage = lambda _: types.SimpleNamespace(free=100 << 20)
"""


def contains_pixels(data, frames):
    """Return whether `data` has an encoded image, or part of the middle row of one of `frames`."""
    rows = (frame.planes[0][288, 170:186] for frame in frames)
    excerpts = (excerpt.tobytes() for row in rows for excerpt in (row, row[:, ::2]))
    return any(pattern in data for pattern in (*IMAGE_SIGNATURES, *excerpts))


def test_default_journal_and_bundle_contain_no_pixels(
    start_daemon, lesion_frames, endowatch, tmp_path
):
    daemon = start_daemon()
    daemon.wait_until(lambda: daemon.read_records("cleansing") and read_marked_frames(daemon))
    daemon.stop()
    assert endowatch("export", daemon.state_directory, "--out", tmp_path / "a.zip").exit_code == 0

    paths = [path for path in daemon.state_directory.rglob("*") if path.is_file()]
    entries = [entry for path in paths if path.suffix == ".sqlite" for entry in read_entries(path)]
    bodies = [
        decompress_block(entry.body) if entry.kind == "frames" else entry.body for entry in entries
    ]
    with zipfile.ZipFile(tmp_path / "a.zip") as bundle:
        members = [bundle.read(name) for name in bundle.namelist()]
    contents = [*bodies, *members, *(path.read_bytes() for path in paths)]
    assert not any(contains_pixels(data, lesion_frames) for data in contents)
    raw_frame = np.ascontiguousarray(lesion_frames[3].planes[0]).tobytes()
    assert contains_pixels(raw_frame, lesion_frames)
    # The records are also too small to contain pixels in any other encoding.
    assert all(json.loads(body) for body in bodies)
    assert sum(map(len, bodies)) < MAX_BYTES_PER_FRAME * len(daemon.read_displayed_frames())


def test_detection_continues_after_grading_fails(start_daemon):
    module = "tests.support.failing_cleansing_detector_process"
    daemon = start_daemon(faults=InjectedFaults(detector_module=module))
    daemon.wait_for_log("cleansing: grading stopped")
    daemon.wait_until(lambda: read_marked_frames(daemon))
    assert "Cleansing profile failed" in read_status(daemon)["faults"]
    assert "detector stopped" not in daemon.log


def test_nothing_is_recorded_while_a_pause_hides_a_failed_detector(
    start_daemon, pedal_pipe, tmp_path
):
    """Without the detector, nothing checks whether the video shows the patient's face."""
    crash_flag = tmp_path / "crash"
    faults = InjectedFaults(detector_crash_file=crash_flag)
    daemon = start_daemon(faults=faults, storage__record=True, pedal__device=pedal_pipe)
    index_path = daemon.state_directory / "recordings/procedure-000001/segment-00001.csv"
    daemon.wait_until(lambda: len(index_path.read_text().split()) > 2)
    press_key(pedal_pipe, "B")
    daemon.wait_for_log("state: paused")
    crash_flag.touch()
    daemon.wait_until(lambda: not daemon.find_child_pid("detector"))
    frame_count = len(daemon.read_displayed_frames())
    daemon.wait_until(lambda: len(daemon.read_displayed_frames()) > frame_count + 75)
    last_recorded_frame = int(index_path.read_text().split()[-1].split(",")[1])
    assert last_recorded_frame < daemon.read_displayed_frames()[-1].frame - 25


def test_fallback_settings_delete_no_recording(start_daemon, tmp_path):
    recording = tmp_path / "state/recordings/procedure-000009/segment-00001.ts"
    recording.parent.mkdir(parents=True)
    recording.write_text("kept with a reserve of 50 MB")
    (tmp_path / "state/settings.toml").write_text("[storage]\nreserve_mb = 50\nrecord = yes")
    daemon = start_daemon(patch=DISK_WITH_100_MB_FREE, storage__reserve_mb=None)
    wait_for_status(daemon, lambda status: any("Disk" in fault for fault in status["faults"]))
    assert recording.exists()
