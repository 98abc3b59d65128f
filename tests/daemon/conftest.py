"""Fixtures for the real daemon. These tests check behaviour; `make fault-test` checks timing."""

import os

import pytest

from tools.daemon_harness import DaemonHarness
from tools.phantom_frames import generate_lesion_frames, write_looping_source

FPS = 25


@pytest.fixture(scope="session")
def lesion_frames():
    """One second of frames with a lesion in view."""
    return generate_lesion_frames((720, 576), FPS, "YUYV", FPS)


@pytest.fixture(scope="session")
def looping_source(lesion_frames, tmp_path_factory):
    """The `video.source` value that plays `lesion_frames` in a loop."""
    return "gst:" + write_looping_source(lesion_frames, FPS, tmp_path_factory.mktemp("source"))


@pytest.fixture
def pedal_pipe(tmp_path):
    """A named pipe that replaces the pedal's event device."""
    path = tmp_path / "pedal"
    os.mkfifo(path)
    return path


@pytest.fixture
def start_daemon(gstreamer, looping_source, tmp_path):
    """A function that starts a daemon. Its other keywords are settings, with `__` for the dot."""
    daemons = []

    def start_daemon(environment=None, patch="", faults=None, **overrides):
        settings = {
            "detection.model": "small",  # a cascade's timing depends too much on the processor
            "video.source": looping_source,
            "video.sink": "none",
            "sound.device": "none",
            "storage.reserve_mb": 16,
        }
        settings |= {key.replace("__", "."): value for key, value in overrides.items()}
        daemon = DaemonHarness(
            tmp_path / "state", settings, environment, patch=patch, faults=faults
        )
        daemons.append(daemon)
        return daemon

    yield start_daemon
    for daemon in daemons:
        daemon.kill()
