"""Access to the verified records of each procedure in a journal or a bundle."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from appliance.audit.bundle_index import BundleReference, read_bundle_reference
from appliance.audit.manifest import get_procedure_member
from appliance.common.errors import InputError
from appliance.common.input_limits import check_file_size
from appliance.journal.chain import read_entries
from appliance.journal.store import find_procedure_files
from appliance.records.events import NoteRecord, Record

RecordReader = Callable[[], Iterator[Record]]
# A sentinel that ends the records of a procedure that continued after a reboot. It is not stored.
REBOOT_SENTINEL = NoteRecord("journal", "rebooted")


def find_procedures(path: Path) -> dict[int, RecordReader]:
    """Return a reader for each procedure in the journal, journal file or bundle `path`, by number.

    A reader raises `InputError` if the hash chain, or the bundle's signed hash, does not match.
    """
    if path.is_dir():
        files = find_procedure_files(path) or find_procedure_files(path / "journal")
    elif path.suffix.lower() == ".sqlite":
        numbers_by_file = {
            file: number for number, file in find_procedure_files(path.parent).items()
        }
        files = {numbers_by_file.get(path, 1): path}
    else:
        bundle = read_bundle_reference(path)
        if not bundle.procedure_numbers:
            raise InputError(f"{path} contains the journal of no procedure")
        return {
            number: partial(_read_from_bundle, bundle, number)
            for number in bundle.procedure_numbers
        }
    return {number: partial(_read_until_reboot, file) for number, file in files.items()}


def _read_until_reboot(file: Path) -> Iterator[Record]:
    """Stop at a reboot: timestamps restart there, so later frames cannot be matched to a video."""
    frames_boot_id = None
    for entry in read_entries(file):
        if frames_boot_id is not None and entry.boot != frames_boot_id:
            yield REBOOT_SENTINEL
            return
        if entry.kind == "frames":
            frames_boot_id = entry.boot
        yield entry.record


def _read_from_bundle(bundle: BundleReference, number: int) -> Iterator[Record]:
    member_name = f"{get_procedure_member(number)} in {bundle.path}"
    check_file_size(member_name, bundle.get_procedure_size(number))
    with bundle.extract_procedure(number) as file:
        try:
            yield from _read_until_reboot(file)
        except InputError as error:
            raise InputError(str(error).replace(str(file), member_name)) from error
