"""Deletion of old recordings and journals, to keep disk space free.

Recordings and exported journals are deleted to keep the configured reserve. An unexported journal
is the only copy of its records, so it is deleted only to keep `CRITICAL_FREE_BYTES`.
"""

import shutil
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from appliance.common.errors import InputError
from appliance.journal.chain import read_links
from appliance.journal.store import APPLIANCE_FILE_NAME, Journal, find_procedure_files
from appliance.records.codec import encode_record
from appliance.records.events import ExportRecord, PruneCategory, PruneRecord

# Space above the reserve at which the warning starts. It holds more than a week of journals.
LOW_SPACE_BYTES = 2 << 30
# Two write-ahead logs of 4 MB, and a quarter of an hour of frames.
CRITICAL_FREE_BYTES = 16 << 20
MIN_JOURNAL_OPEN_BYTES = 1 << 20


class DiskSpaceStatus(NamedTuple):
    """The free space after pruning.

    Attributes:
        full: It is under `CRITICAL_FREE_BYTES`, so frames must not be stored.
        low: Under `LOW_SPACE_BYTES` can be freed above the reserve.
        below_reserve: The reserve could not be kept, so video must not be recorded.
    """

    full: bool = False
    low: bool = False
    below_reserve: bool = False


class _PruneCandidate(NamedTuple):
    path: Path
    record: PruneRecord


def get_recordings_directory(state_directory: Path, procedure_number: int) -> Path:
    """Return the directory in `state_directory` for the recordings of `procedure_number`."""
    return state_directory / "recordings" / f"procedure-{procedure_number:06}"


def _create_candidate(path: Path, number: int, category: PruneCategory) -> _PruneCandidate:
    return _PruneCandidate(path, PruneRecord(number, category, path.stat().st_size))


def _list_recordings(state_directory: Path) -> list[_PruneCandidate]:
    paths = sorted(state_directory.glob("recordings/procedure-" + "[0-9]" * 6 + "/*.ts"))
    return [_create_candidate(path, int(path.parent.name[-6:]), "recording") for path in paths]


def _delete_with_sidecars(path: Path) -> None:
    """Delete every file with the stem of `path`, except quarantined corrupt files."""
    for related_path in path.parent.glob(path.stem + ".*"):
        if ".corrupt" not in related_path.name:
            related_path.unlink()


def free_space_for_journal(journal_directory: Path) -> list[PruneRecord]:
    """Delete a recording or exported journal if the disk is too full to open `journal_directory`.

    Returns the record of the deletion, if any, for the caller to store once the journal is open.
    """
    if shutil.disk_usage(journal_directory.parent).free > MIN_JOURNAL_OPEN_BYTES:
        return []
    for path, record in _list_candidates(journal_directory, None):
        if record.category != "unexported journal":
            _delete_with_sidecars(path)
            return [record]
    return []


def get_usable_bytes(state_directory: Path, reserve_bytes: int) -> int:
    """Return the size of a file that fits in `state_directory` without a loss of records.

    While there are recordings, `reserve_bytes` must stay free, or they would be pruned.
    """
    floor_bytes = 2 * CRITICAL_FREE_BYTES
    if _list_recordings(state_directory):
        floor_bytes = max(floor_bytes, reserve_bytes)
    return shutil.disk_usage(state_directory).free - floor_bytes


def _read_exported_numbers(journal_directory: Path) -> set[int]:
    numbers: set[int] = set()
    with suppress(InputError):  # Procedures count as unexported if their record is unreadable.
        for link in read_links(journal_directory / APPLIANCE_FILE_NAME, "exported"):
            if isinstance(record := link.entry.record, ExportRecord):
                numbers.update(record.procedures)
    return numbers


def _list_candidates(journal_directory: Path, open_number: int | None) -> list[_PruneCandidate]:
    """Return recordings, then exported journals, then unexported journals, each oldest first."""
    candidates = _list_recordings(journal_directory.parent)
    if candidates and candidates[-1].record.procedure == open_number:
        candidates.pop()  # This segment is being written.
    exported_numbers = _read_exported_numbers(journal_directory)
    paths = find_procedure_files(journal_directory)
    numbers = paths.keys() - {open_number}
    for number in sorted(numbers & exported_numbers):
        candidates.append(_create_candidate(paths[number], number, "exported journal"))
    for number in sorted(numbers - exported_numbers):
        candidates.append(_create_candidate(paths[number], number, "unexported journal"))
    return candidates


def _prune_file(journal: Journal, path: Path, record: PruneRecord) -> None:
    if record.category == "recording":
        _delete_with_sidecars(path)  # First, to free space for the record.
        journal.write(record)
        return
    # A journal that is missing without a record looks like tampering, so the record comes first.
    # It exists already if an earlier deletion failed.
    links = read_links(journal.directory / APPLIANCE_FILE_NAME, "pruned")
    if encode_record(record) not in [link.entry.body for link in links]:
        journal.write(record)
    _delete_with_sidecars(path)


def _prune_until_free(
    journal: Journal, candidates: list[_PruneCandidate], free_bytes: int, target_bytes: int
) -> int:
    """Delete `candidates` in order until `free_bytes` reaches `target_bytes`, and return it."""
    for path, record in candidates:
        if free_bytes >= target_bytes:
            break
        _prune_file(journal, path, record)
        free_bytes += record.size_bytes
    return free_bytes


def _sum_sizes(candidates: list[_PruneCandidate]) -> int:
    return sum(record.size_bytes for _, record in candidates)


def prune_to_reserve(journal: Journal, reserve_bytes: int) -> DiskSpaceStatus:
    """Delete files to keep `reserve_bytes` free, record each in `journal`, return the status."""
    free_bytes = shutil.disk_usage(journal.directory).free
    if free_bytes - reserve_bytes >= LOW_SPACE_BYTES:
        return DiskSpaceStatus()
    open_number = journal.procedure_number if journal.in_procedure else None
    candidates = _list_candidates(journal.directory, open_number)
    replaceable = [each for each in candidates if each.record.category != "unexported journal"]
    unexported = candidates[len(replaceable) :]
    is_low = free_bytes + _sum_sizes(replaceable) - reserve_bytes < LOW_SPACE_BYTES
    free_bytes = _prune_until_free(journal, replaceable, free_bytes, reserve_bytes)
    # If other files have filled the disk, deleting the only copy of a journal would not help.
    if free_bytes + _sum_sizes(unexported) >= CRITICAL_FREE_BYTES:
        free_bytes = _prune_until_free(journal, unexported, free_bytes, CRITICAL_FREE_BYTES)
    return DiskSpaceStatus(
        full=free_bytes < CRITICAL_FREE_BYTES, low=is_low, below_reserve=free_bytes < reserve_bytes
    )
