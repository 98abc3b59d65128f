"""No command opens an IP socket, and neither do its libraries."""

import os
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

import pytest

from appliance.cli.main import COMMANDS, run
from appliance.detection.runtimes import get_installed_runtimes
from tests.support.bowel_images import create_bowel_image, write_image, write_video
from tests.support.scoring_data import create_detection_steps, write_journal, write_truth_csv

pytestmark = pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")

PROJECT_DIRECTORY = Path(__file__).parents[1]
ENDOWATCH = (sys.executable, "-m", "appliance")
SHORT_DEMO = """
import functools, appliance.cli.main as main, appliance.video.phantom as phantom
phantom.Phantom.__init__ = functools.partialmethod(phantom.Phantom.__init__, duration_s=2)
main.main()
"""
# Each command runs completely, with the options that load the most libraries.
COMMAND_ARGUMENTS = {
    "demo": "--out demo",
    "replay": "clip.mp4 --out replay",
    "detect": "still.png --out still.csv",
    "scene": "still.png",
    "doctor": "--state .",
    "score": "journal --truth truth.csv --report score.html",
    "tune": "journal --truth truth.csv --report tune.html",
    "read-markers": "clip.mp4 --out read.csv",
    "to-cvat": "journal --out cvat.xml",
    "cleansing": "clip.mp4 --plot cleansing.png",
    "cleansing-fit": "--marks marks.csv --out profile.json",
    "cleansing-agreement": "sheet.csv --report agreement.html",
    "report": "journal --out reports",
    "latency": "--size 640x360 --fps 25 --seconds 1",
    "setup": "--state other --name Test --room 1 --time-zone UTC --passphrase-file passphrase.txt",
    "export": "journal --out again.zip",
    "verify": "bundle.zip",
    "show": "bundle.zip --at 2027-01-04T08:00",
    "fleet": "bundle.zip --out tables",
}
DAEMON_COMMANDS = ("run", "ctl")
REQUIRED_MODULES = {"cleansing-fit": "sklearn", "fleet": "pyarrow", "latency": "gi"}
HOST_DEPENDENT_COMMANDS = ("doctor", "latency")  # they exit with 1 if this computer fails a check


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    """The working directory, with the input files of all commands."""
    directory = tmp_path_factory.mktemp("commands")
    write_image(directory / "still.png", create_bowel_image(0.5))
    write_video(directory / "clip.mp4", create_bowel_image(0.5), create_bowel_image())
    journal = write_journal(directory / "journal", create_detection_steps([0] * 20 + [0.9] * 30))
    write_truth_csv(directory / "truth.csv", "." * 20 + "a" * 30)
    assert run(["export", str(journal), "--out", str(directory / "bundle.zip")]) == 0
    annotations = "still.png,dirty,0,0,150,256\nstill.png,clean,170,0,320,256\n"
    (directory / "marks.csv").write_text("file,label,x1,y1,x2,y2\n" + annotations)
    (directory / "sheet.csv").write_text("video,A,svm\none,0,0\ntwo,3,2\nthree,2,2\n")
    (directory / "passphrase.txt").write_text("a long enough passphrase")
    return directory


def start_traced_process(directory, trace_name, *command):
    """Start `command` in `directory`, and log its `socket` calls to `trace_name`."""
    # CI=true, or a consent file at home, would hide OpenVINO's telemetry.
    environment = {
        "PATH": os.environ["PATH"],
        "HOME": str(directory),
        "PYTHONPATH": str(PROJECT_DIRECTORY),
    }
    strace = ["strace", "-f", "--seccomp-bpf", "-e", "trace=socket", "-o", trace_name]
    return subprocess.Popen(
        [*strace, *command],
        cwd=directory,
        env=environment,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )


def opens_ip_socket(directory, *command, exit_codes=(0,)):
    """Return whether `command` opens an IP socket. It must exit with one of `exit_codes`."""
    with start_traced_process(directory, "trace.txt", *command) as process:
        stderr = process.stderr.read()
    assert process.returncode in exit_codes, stderr
    assert "Traceback" not in stderr
    return "AF_INET" in (directory / "trace.txt").read_text()


def test_trace_detects_an_ip_socket(directory):
    assert opens_ip_socket(directory, sys.executable, "-c", "import socket; socket.socket()")


@pytest.mark.parametrize("name", [name for name in COMMANDS if name not in DAEMON_COMMANDS])
def test_no_command_opens_an_ip_socket(directory, name):
    if name in REQUIRED_MODULES and not find_spec(REQUIRED_MODULES[name]):
        pytest.skip(f"needs {REQUIRED_MODULES[name]}")
    exit_codes = (0, 1) if name in HOST_DEPENDENT_COMMANDS else (0,)
    program = (sys.executable, "-c", SHORT_DEMO) if name == "demo" else ENDOWATCH
    assert not opens_ip_socket(
        directory, *program, name, *COMMAND_ARGUMENTS[name].split(), exit_codes=exit_codes
    )


@pytest.mark.parametrize("runtime", get_installed_runtimes()[1:])
def test_alternative_runtime_opens_no_ip_socket(directory, runtime):
    arguments = f"detect still.png --out {runtime}.csv --set detection.runtime={runtime}"
    assert not opens_ip_socket(directory, *ENDOWATCH, *arguments.split())


@pytest.mark.skipif(not hasattr(os, "memfd_create"), reason="needs a Python with memfd_create")
def test_daemon_and_ctl_open_no_ip_socket(directory):
    devices = "--set video.source=phantom --set video.sink=none --set sound.device=none"
    arguments = (
        "timeout",
        "--foreground",
        "90",
        *ENDOWATCH,
        "run",
        "--state=state",
        *devices.split(),
    )
    with start_traced_process(directory, "daemon.txt", *arguments) as daemon:
        try:
            assert any("state: detecting" in line for line in daemon.stderr)
            assert not opens_ip_socket(directory, *ENDOWATCH, "ctl", "--port", "state", "status")
        finally:
            with suppress(ProcessLookupError):
                os.killpg(daemon.pid, signal.SIGTERM)
            daemon.stderr.read()
    trace_text = (directory / "daemon.txt").read_text()
    assert "AF_UNIX" in trace_text
    assert "AF_INET" not in trace_text
