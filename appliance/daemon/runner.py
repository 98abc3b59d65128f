"""Starts the daemon in the current process, which becomes the video process."""

import gc
import os
import signal
import sys
from collections.abc import Iterable
from pathlib import Path

import cv2

from appliance.common.logs import configure_logging
from appliance.daemon.startup import configure_allocator, disable_core_dumps, prepare_startup
from appliance.daemon.video.dependencies import PRODUCTION_DEPENDENCIES, VideoDependencies
from appliance.daemon.video.video_process import VideoProcess
from appliance.settings.recovery_state import update_recovery_state


def run_daemon(
    state_directory: Path,
    config_file: Path | None,
    assignments: Iterable[str],
    dependencies: VideoDependencies = PRODUCTION_DEPENDENCIES,
) -> None:
    """Run the daemon until SIGINT, SIGTERM or a restart request.

    Args:
        state_directory: Holds the settings, the journal and the recordings.
        config_file: The settings file, or None for the one in `state_directory`.
        assignments: `KEY=VALUE` settings for this run only.
        dependencies: The clock, the devices and the child processes.
    """
    configure_logging()
    disable_core_dumps()
    configure_allocator()
    cv2.setNumThreads(1)
    startup = prepare_startup(state_directory, config_file, assignments)
    video = VideoProcess(startup, dependencies)
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, lambda *_: video.request_stop())
    gc.freeze()  # otherwise each full collection traverses every imported module between two frames
    video.run()
    if video.is_restart_requested and "NOTIFY_SOCKET" not in os.environ:  # or systemd restarts it
        os.execv(sys.executable, sys.orig_argv)
    update_recovery_state(startup.state_directory, quick_starts=0)
