"""Incremental export to a USB drive: everything that the drive does not have yet."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from appliance.audit.appliance_log import ApplianceLog
from appliance.audit.bundle import open_bundle
from appliance.audit.manifest import ChainHead, ExportSelection, get_procedure_member
from appliance.audit.procedure_rows import list_procedures
from appliance.audit.tables import ProcedureRow
from appliance.audit.verification import verify_bundle
from appliance.common.errors import InputError, StorageError
from appliance.export.bundle_writer import write_bundle
from appliance.journal.signing import compute_fingerprint, load_journal_signer
from appliance.journal.store import APPLIANCE_FILE_NAME, get_procedure_path

# A bundle is closed once it reaches this size. FAT32 cannot store a file over 4 GB.
TARGET_BUNDLE_BYTES = 1 << 30
MAX_NAME_LENGTH = 40

# A procedure's member name with its chain head, or with None if it is reported as pruned.
_DriveItem = tuple[str, ChainHead | None]


def _read_drive_contents(directory: Path, public_key: str) -> set[_DriveItem]:
    items: set[_DriveItem] = set()
    for path in directory.glob("*.zip"):
        with suppress(InputError), open_bundle(path) as bundle:
            manifest = bundle.manifest
            if manifest.key != public_key:
                continue
            for name, head in manifest.heads.items():
                if name in bundle.member_names:
                    items.add((name, head))
            for name in map(get_procedure_member, manifest.selection.procedures or ()):
                if name not in manifest.heads and name not in manifest.defects:
                    items.add((name, None))
    return items


def _is_on_drive(row: ProcedureRow, appliance_log: ApplianceLog, items: set[_DriveItem]) -> bool:
    name = get_procedure_member(row.procedure)
    if row.status == "pruned":
        return (name, None) in items
    head = appliance_log.get_index_entry(row.procedure).head
    return row.status == "closed" and row.exported and (name, head) in items


def _split_into_batches(journal_directory: Path, numbers: list[int]) -> Iterator[list[int]]:
    """Yield at least one batch, because the appliance file always has new records."""
    batch: list[int] = []
    size_bytes = 0
    for number in numbers:
        if size_bytes >= TARGET_BUNDLE_BYTES:
            yield batch
            batch, size_bytes = [], 0
        batch.append(number)
        with suppress(FileNotFoundError):
            size_bytes += get_procedure_path(journal_directory, number).stat().st_size
    yield batch


def _write_verified_bundle(
    journal_directory: Path, numbers: list[int], output_directory: Path, name_prefix: str
) -> list[int]:
    """Write the next numbered bundle, and return the procedures that are verified in it."""
    partial_path = output_directory / "unfinished.part"
    try:
        with partial_path.open("wb") as file:
            write_bundle(journal_directory, file, ExportSelection(procedures=numbers))
        result = verify_bundle(partial_path)
        if not result.is_faithful_copy:
            raise StorageError("the bundle did not read back as written")
        existing_paths = output_directory.glob("*-[0-9][0-9][0-9][0-9].zip")
        last_index = max((int(path.stem[-4:]) for path in existing_paths), default=0)
        partial_path.rename(output_directory / f"{name_prefix}-{last_index + 1:04}.zip")
    finally:
        partial_path.unlink(missing_ok=True)
    return result.verified_procedures


def _sync_directory(directory: Path) -> None:
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def export_to_usb_drive(mount_directory: Path, journal_directory: Path) -> Iterator[list[int]]:
    """Write bundles of `journal_directory` to the drive at `mount_directory`.

    After each bundle is written, verified and synced, yields the procedures that are intact in it.
    """
    appliance_log = ApplianceLog(journal_directory / APPLIANCE_FILE_NAME)
    public_key = load_journal_signer(journal_directory).public_key
    name = re.sub(r"[^A-Za-z0-9]+", "-", appliance_log.identity.appliance_name)
    name = name.strip("-")[:MAX_NAME_LENGTH] or "box"
    key_id = compute_fingerprint(public_key)[:9].replace("-", "")
    parent_directory = mount_directory / "endowatch"
    # A renamed appliance keeps its directory.
    directory = next(parent_directory.glob(f"*-{key_id}"), parent_directory / f"{name}-{key_id}")
    directory.mkdir(parents=True, exist_ok=True)
    items = _read_drive_contents(directory, public_key)
    rows = list_procedures(journal_directory, appliance_log)
    numbers = [row.procedure for row in rows if not _is_on_drive(row, appliance_log, items)]
    for batch in _split_into_batches(journal_directory, numbers):
        verified_numbers = _write_verified_bundle(journal_directory, batch, directory, name)
        for changed_directory in (directory, parent_directory, mount_directory):
            _sync_directory(changed_directory)
        yield verified_numbers
