"""Selects the settings for a start. The appliance has no keyboard, so it starts with any file."""

import ctypes
import fcntl
import os
import resource
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from appliance.common.errors import InputError
from appliance.journal.store import CURRENT_BOOT_ID
from appliance.settings.parsing import override_settings, parse_assignments, read_settings
from appliance.settings.recovery_state import (
    RecoveryState,
    load_recovery_state,
    update_recovery_state,
)
from appliance.settings.schema import Settings

SAFE_MODE_CRASH_COUNT = 3
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h


@dataclass(frozen=True)
class StartupConfig:
    """What the daemon's processes start from.

    Attributes:
        state_directory: The absolute path of the journal's and the recordings' parent directory.
        settings_file: Where changed settings are saved.
        saved_settings: The settings without the `--set` overrides of this run.
        settings: The settings with those overrides.
        known_devices: The devices that `auto` selected in earlier runs, by role.
        fallback_notice: A line for the status strip, if `settings_file` is not in use.
        fallback_reason: Why it is not in use.
    """

    state_directory: Path
    settings_file: Path
    saved_settings: Settings
    settings: Settings
    known_devices: dict[str, str]
    fallback_notice: str = ""
    fallback_reason: str = ""


class _LoadedSettings(NamedTuple):
    settings: Settings
    fallback_notice: str = ""
    fallback_reason: str = ""


def disable_core_dumps() -> None:
    """Disable core dumps here and in child processes, since frames show the patient's name."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(OSError):  # a dump that is piped to a collector ignores the limit
        Path("/proc/self/coredump_filter").write_text("0")


def configure_allocator() -> None:
    """Make glibc keep the memory of freed frames.

    By default it returns the memory to the kernel when two frames are freed in a row, as they are
    after a late frame. Each following frame then waits for about a thousand page faults.
    """
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(M_MMAP_THRESHOLD, 32 << 20)
    mallopt(M_TRIM_THRESHOLD, 128 << 20)


def prepare_startup(
    state_directory: Path, config: Path | None, assignments: Iterable[str]
) -> StartupConfig:
    """Lock `state_directory` for the life of this process, and return `load_startup_config`.

    Raises:
        InputError: `assignments` are invalid, `config` is missing, or another daemon has the lock.
    """
    assignments = list(assignments)
    override_settings(Settings(), parse_assignments(assignments))  # validate before any write
    if config and not config.exists():
        raise InputError(f"{config}: no such file")
    _lock_state_directory(state_directory.absolute())
    return load_startup_config(state_directory, config, assignments)


def load_startup_config(
    state_directory: Path, config: Path | None, assignments: Iterable[str]
) -> StartupConfig:
    """Count this start in `state_directory`, and return the configuration to start with.

    The settings come from the file `config`, by default `settings.toml` in `state_directory`, and
    the `KEY=VALUE` `assignments` override them. An invalid file is replaced by the last good
    settings or the defaults, and repeated crashes by the defaults.
    """
    state_directory = state_directory.absolute()
    settings_file = (config or state_directory / "settings.toml").absolute()
    recovery = load_recovery_state(state_directory)
    # Power cuts are normal, so only starts within one boot count as crashes.
    crash_count = recovery.quick_starts if recovery.boot == CURRENT_BOOT_ID else 0
    loaded = _load_saved_settings(settings_file, recovery, crash_count)
    update_recovery_state(state_directory, boot=CURRENT_BOOT_ID, quick_starts=crash_count + 1)
    return StartupConfig(
        state_directory=state_directory,
        settings_file=settings_file,
        saved_settings=loaded.settings,
        settings=override_settings(loaded.settings, parse_assignments(assignments)),
        known_devices=recovery.devices,
        fallback_notice=loaded.fallback_notice,
        fallback_reason=loaded.fallback_reason,
    )


def _lock_state_directory(state_directory: Path) -> None:
    try:
        state_directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        fcntl.flock(os.open(state_directory, os.O_RDONLY), fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError as error:
        raise InputError(f"another Endowatch is running with {state_directory}") from error
    except OSError:
        return  # the video works without a disk, and the journal reports the failure


def _load_saved_settings(path: Path, recovery: RecoveryState, crash_count: int) -> _LoadedSettings:
    if crash_count >= SAFE_MODE_CRASH_COUNT:
        reason = f"{crash_count} quick crashes"
        return _LoadedSettings(Settings(), "Safe mode: default settings", reason)
    try:
        return _LoadedSettings(read_settings(path if path.exists() else None))
    except (InputError, OSError) as error:
        if recovery.last_good:
            with suppress(InputError):
                last_good = override_settings(Settings(), recovery.last_good)
                return _LoadedSettings(last_good, "Bad settings: using last good", str(error))
        return _LoadedSettings(Settings(), "Bad settings: using defaults", str(error))
