"""The video process and a replay write identical records for identical input.

The real video process, frame ring, channels and detector server run in lockstep in one thread, so
each frame is displayed with the analysis of the previous frame. The replay gets the same delay.
"""

import os
import socket
import time
from collections import deque
from contextlib import contextmanager
from dataclasses import replace

import pytest

from appliance.common.ipc import Channel
from appliance.daemon.detector.detector_process import DetectorServer
from appliance.daemon.detector.gpu_fallback import GpuFallbackDetector
from appliance.daemon.detector.live_cascade import LiveCascade
from appliance.daemon.messages import ApplySettings, ExecuteCommand, ItemStored, StoreItem
from appliance.daemon.startup import load_startup_config
from appliance.daemon.video.dependencies import VideoDependencies
from appliance.daemon.video.video_process import VideoProcess
from appliance.detection.detector import Detector
from appliance.journal.reading import read_records
from appliance.journal.store import get_procedure_path
from appliance.pipeline.analyzer import FrameAnalyzer
from appliance.pipeline.frame_pipeline import FramePipeline
from appliance.pipeline.sampling import CleansingSampler
from appliance.procedure.commands import ScheduledCommand
from appliance.replay.analysis_scheduling import analyze_every_frame
from appliance.replay.runner import write_replay
from appliance.settings.parsing import override_settings
from appliance.video.phantom import Phantom

pytestmark = pytest.mark.skipif(not hasattr(os, "memfd_create"), reason="needs memfd_create")

SETTINGS = [
    "video.source=phantom",
    "video.sink=none",
    "sound.device=none",
    "detection.model=small",
    "overlay.pause_s=1",
]
# By the number of the frame that they take effect with.
COMMANDS = {0: "begin", 10: "caecum", 50: "pause", 85: "segment", 90: "mute", 140: "unmute"}
# The kinds of record that depend on the frames. The others describe the appliance and its devices.
COMPARED_KINDS = {"video", "state", "tone", "frames", "landmark", "cleansing", "note"}


class FakeChild:
    """A `ChildProcess` without a process. The test serves `child_channel`."""

    def __init__(self):
        parent_socket, child_socket = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self.channel, self.child_channel = Channel(parent_socket), Channel(child_socket)
        self.config = None
        self.started_s = time.monotonic()

    def start_process(self, config, shared_descriptors):
        self.config = config
        return self

    def check_health(self):
        pass

    def kill(self):
        pytest.fail("the video process killed a healthy child")

    def close(self):
        pass


class ScriptedSource:
    """A video source that delivers the frames put in `frames`, and a clock set by the test."""

    dropped_count = 0

    def __init__(self):
        self.frames = deque()
        self.now_us = 0
        self.is_open = False

    def open_source(self, name, create_fragment):
        return self

    @contextmanager
    def read_frame(self, timeout_s):
        yield self.frames.popleft()

    def get_monotonic_us(self):
        return self.now_us

    def check_health(self):
        self.is_open = True  # its supervisor calls this only after publishing it

    def close(self):
        pass


class LockstepDaemon:
    """The real video process for `startup`, whose children the test runs between frames."""

    def __init__(self, startup):
        self.records, self.statuses = [], []
        self._source, self._detector, self._service = ScriptedSource(), FakeChild(), FakeChild()
        dependencies = VideoDependencies(
            clock=self._source,
            open_source=self._source.open_source,
            start_detector=self._detector.start_process,
            start_service=self._service.start_process,
        )
        model, sampler = startup.settings.detection.model, CleansingSampler("colonoscope")
        cascade = LiveCascade(model, "auto", GpuFallbackDetector)
        self.video = VideoProcess(startup, dependencies)
        self.video.start()
        deadline_s = time.monotonic() + 20
        while not (self._source.is_open and self._detector.config and self._service.config):
            assert time.monotonic() < deadline_s
            time.sleep(0.01)
        channel, config = self._detector.child_channel, self._detector.config
        self._server = DetectorServer(channel, config, cascade, sampler)
        self._store_items()

    def send_request(self, message, time_us):
        self._source.now_us = time_us
        self._service.child_channel.send(message)
        self.video.poll_children(0)

    def process_frame(self, frame):
        self._source.now_us = frame.time_us
        self._source.frames.append(frame)
        self.video.run_iteration()
        self._server.serve_newest_frame()
        self._store_items()

    def _store_items(self):
        while True:
            self.video.poll_children(0)
            for message in self._service.child_channel.receive():
                if not isinstance(message, StoreItem):
                    self.statuses.append(message)
                    continue
                item = message.item
                self.records.append(item if isinstance(item, str) else item.record)
                self._service.child_channel.send(ItemStored(1))
            if not self.video.unstored_item_count:
                return


@pytest.fixture(scope="module")
def frames():
    """Six seconds with a lesion, of which the last but one is frozen."""
    phantom = Phantom(size_wh=(640, 360), fps=25)
    first = next(number for number in range(len(phantom)) if phantom.get_lesion_boxes(number))
    images = [phantom.render_frame(first + index) for index in range(126)]
    images[100:101] = [images[100]] * 26
    return [replace(image, number=n, time_us=n * 40_000) for n, image in enumerate(images)]


@pytest.fixture
def startup(tmp_path):
    return load_startup_config(tmp_path, None, SETTINGS)


@pytest.fixture
def daemon(startup):
    daemon = LockstepDaemon(startup)
    yield daemon
    daemon.video.stop()


def delay_analyses(analysed_frames):
    previous_analyses = []
    for frame, analyses in analysed_frames:
        yield frame, previous_analyses
        previous_analyses = analyses


def select_compared_records(records):
    """Return the records that depend on the frames. Only the daemon has a ready tone."""
    return [
        record
        for record in records
        if record.kind in COMPARED_KINDS
        and getattr(record, "topic", "order") == "order"
        and getattr(record, "tone", None) != "ready"
    ]


def test_live_and_replayed_input_give_identical_records(daemon, startup, frames, tmp_path):
    for frame in frames:
        if frame.number in COMMANDS:
            daemon.send_request(ExecuteCommand(COMMANDS[frame.number]), frame.time_us)
        if frame is frames[-1]:
            daemon.send_request(ExecuteCommand("caecum"), frame.time_us)  # flushes the samples
        daemon.process_frame(frame)
    assert daemon.records.count("open") == 1
    live = select_compared_records(record for record in daemon.records if record != "open")

    detector = Detector(startup.settings.detection.model)
    analyzer = FrameAnalyzer(detector, None, CleansingSampler("colonoscope"))
    commands = [ScheduledCommand(frames[n].time_us, name) for n, name in COMMANDS.items()]
    write_replay(
        delay_analyses(analyze_every_frame(frames, analyzer, detector)),
        FramePipeline(startup.settings, detector.card.thresholds, single_procedure=True),
        detector.model_info,
        tmp_path,
        commands=[*commands, ScheduledCommand(frames[-1].time_us, "caecum")],
    )
    replayed = select_compared_records(read_records(get_procedure_path(tmp_path / "journal", 1)))

    # The daemon is still running, so it has not yet written its last frame block.
    assert [record.kind for record in replayed[len(live) :]] == ["frames"]
    assert live == replayed[: len(live)]
    assert {record.kind for record in live} == COMPARED_KINDS
    states = [record.state for record in live if record.kind == "state"]
    assert states == ["off", "detecting", "paused", "detecting", "still picture", "detecting"]


def test_status_acknowledges_the_settings_revision_and_reflects_earlier_commands(
    daemon, startup, frames
):
    for frame in frames[:3]:
        daemon.process_frame(frame)
    values = {"detection.preset": "quiet", "detection.hold_ms": 100}
    settings = override_settings(startup.settings, values)
    daemon.send_request(ExecuteCommand("mute"), frames[3].time_us)
    daemon.send_request(ApplySettings(settings, frozenset({"detection.hold_ms"}), 7), 0)
    daemon.process_frame(frames[3])

    status = daemon.statuses[-1]
    assert (status.settings_revision, status.settings_pending, status.muted) == (7, True, True)
    assert (status.settings.detection.preset, status.settings.detection.hold_ms) == (
        "balanced",
        100,
    )
