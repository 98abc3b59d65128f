"""The files that a process leaves if it is killed at each write, sync, rename or unlink in turn.

strace stops a forked process after each such system call, and its directory is copied. A kill at
that point leaves exactly those files, so one run covers every point.
"""

import os
import shutil
import signal
import subprocess
import time
import traceback
from contextlib import contextmanager
from pathlib import Path

import pytest

SYSTEM_CALLS = "/^(p?write|f(data)?sync|ftruncate|sendfile|rename|(un)?link)"
UNPRIVILEGED_UID = 65534


@contextmanager
def deny_writes(directory):
    """Make `directory` and everything in it read-only, also for root."""
    paths = [directory, *directory.rglob("*")]
    for path in paths:
        path.chmod(0o555)
    user_id = os.geteuid()
    os.seteuid(user_id or UNPRIVILEGED_UID)  # File permissions do not restrict root.
    try:
        yield
    finally:
        os.seteuid(user_id)
        for path in paths:
            path.chmod(0o755)


def _read_files(directory):
    paths = filter(Path.is_file, directory.rglob("*"))
    return {path.relative_to(directory): path.read_bytes() for path in paths}


def _run_when_traced(operation):
    try:
        while "TracerPid:\t0\n" in Path("/proc/self/status").read_text():
            time.sleep(0.01)
        operation()
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


def _record_states(directory, operation):
    """Return the distinct contents of `directory` while a child process runs `operation`."""
    if not shutil.which("strace"):
        pytest.skip("needs strace")
    states = {}
    if not (pid := os.fork()):
        _run_when_traced(operation)
    injection = f"--inject={SYSTEM_CALLS}:signal=STOP"
    tracer = subprocess.Popen(["strace", "-qq", "-o", os.devnull, injection, "-p", str(pid)])
    while True:
        stopped_pid, status = os.waitpid(pid, os.WUNTRACED | os.WNOHANG)
        if not stopped_pid:
            if tracer.poll():
                os.kill(pid, signal.SIGKILL)
                os.waitpid(pid, 0)
                pytest.skip("needs permission to attach strace to a process")
            time.sleep(0.001)
            continue
        files = _read_files(directory)
        # SQLite rebuilds the `-shm` index after a kill, so it does not distinguish states.
        states[frozenset(item for item in files.items() if "-shm" not in item[0].name)] = files
        if not os.WIFSTOPPED(status):
            break
        os.kill(pid, signal.SIGCONT)
    tracer.wait()
    assert status == 0
    return list(states.values())


def iter_kill_states(directory, operation):
    """Run `operation` once, then restore `directory` to each state that a kill could leave.

    Yields the index of each state. The last is that of the completed operation.
    """
    states = _record_states(directory, operation)
    assert len(states) > 1
    for index, files in enumerate(states):
        for path in directory.iterdir():
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        for relative_path, content in files.items():
            (directory / relative_path).parent.mkdir(parents=True, exist_ok=True)
            (directory / relative_path).write_bytes(content)
        yield index
