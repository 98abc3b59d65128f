"""Unplugged cables and changes of video mode, with GStreamer pipelines as the devices."""

import os
import subprocess

import pytest

from tests.support.daemon_interaction import read_marked_frames


@pytest.fixture
def start_sender(looping_source, tmp_path):
    """A function that starts sending video with its caps to the named pipe `tmp_path / "cable"`."""
    senders, pipe = [], tmp_path / "cable"

    def start_sender(conversion=""):
        source = looping_source.removeprefix("gst:")
        command = f"gst-launch-1.0 -q {source} {conversion} ! clocksync ! gdppay ! filesink"
        senders.append(subprocess.Popen([*command.split(), f"location={pipe}", "buffer-mode=2"]))
        return senders[-1]

    os.mkfifo(pipe)
    yield start_sender
    for sender in senders:
        sender.kill()
        sender.wait()


def test_source_recovers_at_another_size_after_signal_loss(start_daemon, start_sender, tmp_path):
    def read_video_modes():
        return [(record.width, record.format) for record in daemon.read_records("video")]

    sender = start_sender()
    source = f"gst:filesrc location={tmp_path}/cable blocksize=1000000 ! gdpdepay"
    daemon = start_daemon(video__source=source)
    daemon.wait_until(daemon.read_displayed_frames)
    sender.kill()
    daemon.wait_for_log("state: no signal", after="procedure: open")
    start_sender("! videoscale ! videoconvert ! video/x-raw,format=NV12,width=960,height=540")
    daemon.wait_until(lambda: (960, "NV12") in read_video_modes())
    mode_change_frame = daemon.read_records("video")[-1].frame
    daemon.wait_until(lambda: read_marked_frames(daemon, after_frame=mode_change_frame))
    daemon.stop()
    assert daemon.read_tones().count("fault") == 1


@pytest.mark.parametrize("pattern", ["smpte", "blue"])
def test_colour_bars_or_a_flat_colour_are_no_signal_without_a_tone(start_daemon, pattern):
    daemon = start_daemon(video__source=f"gst:videotestsrc is-live=true pattern={pattern}")
    daemon.wait_until(lambda: daemon.read_records("model", appliance_journal=True))
    daemon.stop()
    states = daemon.read_records("state", appliance_journal=True)
    assert {record.state for record in states} == {"no signal"}
    assert not daemon.read_records("tone", appliance_journal=True)
    assert not daemon.read_records()


def test_signal_loss_between_procedures_opens_none_and_has_no_fault_tone(start_daemon):
    clips = "videotestsrc pattern=snow num-buffers=240 ! joint. videotestsrc ! joint."
    daemon = start_daemon(video__source=f"gst:{clips} concat name=joint")
    daemon.wait_for_log("state: no signal", after="state: detecting")
    daemon.stop()
    tones = daemon.read_records("tone", appliance_journal=True)
    assert "fault" not in [record.tone for record in tones]
    assert not daemon.read_records()


def test_repeated_frame_is_a_still_picture_with_at_most_one_alert(start_daemon, looping_source):
    frozen_source = looping_source.replace("loop=true", "loop=true stop-index=0")
    daemon = start_daemon(video__source=frozen_source)
    daemon.wait_for_log("state: still picture")
    daemon.stop()
    assert "fault" not in daemon.read_tones()
    assert daemon.read_tones().count("polyp") <= 1


def test_missing_display_and_speaker_are_opened_when_they_appear(start_daemon, tmp_path):
    screen_path, speaker_path = tmp_path / "devices/screen", tmp_path / "devices/speaker"
    daemon = start_daemon(
        video__sink=f"gst:filesink location={screen_path} sync=false",
        sound__device=f"gst:filesink location={speaker_path} sync=true buffer-mode=2",
    )
    daemon.wait_until(lambda: read_marked_frames(daemon))
    assert "sink: Could not open" in daemon.log
    screen_path.parent.mkdir()
    daemon.wait_until(lambda: screen_path.stat().st_size and speaker_path.stat().st_size)
    daemon.stop()


def test_failed_display_and_speaker_are_reopened(start_daemon):
    device = "gst:identity error-after={} ! fakesink sync=true"
    daemon = start_daemon(video__sink=device.format(45), sound__device=device.format(180))
    for role in ("sink", "speaker"):
        daemon.wait_for_log(f"{role}: gst:", after=f"{role}: Failed after")
    daemon.stop()


def test_file_sink_does_not_overwrite_an_existing_file(start_daemon, tmp_path):
    (tmp_path / "out.mp4").write_text("existing")
    daemon = start_daemon(video__source="phantom", video__sink=f"file:{tmp_path}/out.mp4")
    daemon.wait_until(daemon.read_displayed_frames)
    daemon.stop()
    assert (tmp_path / "out.mp4").read_text() == "existing"
    assert (tmp_path / "out-2.mp4").stat().st_size > 50_000
