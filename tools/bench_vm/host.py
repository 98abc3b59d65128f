"""The programs that the bench runs on the host."""

import shutil
import subprocess
import sys
from pathlib import Path

PROJECT_DIRECTORY = Path(__file__).parents[2]
SYSTEM_PYTHON = "/usr/bin/python3"
# Includes the programs of tools/kit.sh, so that one message lists everything that is missing.
PACKAGES_BY_PROGRAM = {
    "qemu-system-x86_64": "qemu-system-x86",
    "qemu-img": "qemu-utils",
    "mmdebstrap": "mmdebstrap",
    "mke2fs": "e2fsprogs",
    "mformat": "mtools",
    "apt-ftparchive": "apt-utils",
    "setpriv": "util-linux",
    "git": "git",
}


def run_on_host(*command: object) -> None:
    """Run `command` with its output on standard error. Raise `CalledProcessError` if it fails."""
    subprocess.run([str(argument) for argument in command], check=True, stdout=sys.stderr)


def _can_create_venv() -> bool:
    if not shutil.which(SYSTEM_PYTHON):
        return False
    command = [SYSTEM_PYTHON, "-c", "import ensurepip"]
    return subprocess.run(command, capture_output=True).returncode == 0


def find_missing_packages() -> list[str]:
    """Return every Debian package that the bench needs and the host lacks."""
    packages = [name for program, name in PACKAGES_BY_PROGRAM.items() if not shutil.which(program)]
    if not _can_create_venv():
        packages.append("python3-venv")
    return packages
