"""Discovery of the USB drives that are connected to the appliance."""

import os
from contextlib import suppress
from pathlib import Path

from appliance.common.errors import InputError

# The udev rule mounts each drive on a subdirectory on demand, and unmounts it when it is idle.
MOUNT_ROOT = Path(os.environ.get("ENDOWATCH_STICKS", "/run/endowatch-sticks"))


def get_mounted_types(directory: Path) -> set[str]:
    """Return the types of the file systems that are mounted on `directory`.

    This reads the mount table, because any access to the directory would keep it mounted.
    """
    entries = map(bytes.split, Path("/proc/self/mounts").read_bytes().splitlines())
    return {entry[2].decode() for entry in entries if entry[1] == bytes(directory)}


def find_usb_drives() -> list[Path]:
    """Return the root directory of each connected drive."""
    drives = []
    with suppress(FileNotFoundError):
        for directory in sorted(MOUNT_ROOT.iterdir()):
            with suppress(OSError):
                # A removed drive leaves an empty directory with no mount.
                if get_mounted_types(directory) or any(directory.iterdir()):
                    drives.append(directory)
    return drives


def find_usb_file(file_name: str) -> Path:
    """Return the path of `file_name` in the root of any drive. Raises `InputError` if absent."""
    for drive in find_usb_drives():
        if (drive / file_name).is_file():
            return drive / file_name
    raise InputError(f"no USB drive in the appliance has {file_name} in its root directory")
