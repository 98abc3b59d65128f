"""Automatic export to an enrolled USB drive when it is connected."""

import time
from pathlib import Path

from appliance.common.errors import EndowatchError, get_error_reason
from appliance.daemon.service.jobs import UsbExportJob, run_background_job
from appliance.daemon.service.journal_queue import JournalQueue
from appliance.daemon.service.usb_drives import find_usb_drives, get_mounted_types
from appliance.daemon.service.usb_enrolment import UsbDriveRegistry
from appliance.records.events import ExportRecord, NoteRecord
from appliance.records.notes import USB_DRIVE_TOPIC

EXPORT_TIMEOUT_S = 4 * 3600.0
UNMOUNT_TIMEOUT_S = 10.0
UNMOUNT_POLL_INTERVAL_S = 0.2

USB_NOTICE_PREFIX = "USB drive"
NOT_ENROLLED_NOTICE = f"{USB_NOTICE_PREFIX} not enrolled"
COPYING_NOTICE = f"{USB_NOTICE_PREFIX}: copying, do not remove"
DONE_NOTICE = f"{USB_NOTICE_PREFIX}: done, safe to remove"
MAX_NOTICE_LENGTH = 48


def _wait_for_unmount(drive_directory: Path) -> None:
    """The data is already synced, but Windows offers to repair a drive that was not unmounted."""
    deadline_s = time.monotonic() + UNMOUNT_TIMEOUT_S
    while get_mounted_types(drive_directory) > {"autofs"} and time.monotonic() < deadline_s:
        time.sleep(UNMOUNT_POLL_INTERVAL_S)


class UsbExportMonitor:
    """Exports `journal_directory` to the drives in `registry`, with records in `journal_queue`."""

    def __init__(
        self, journal_directory: Path, registry: UsbDriveRegistry, journal_queue: JournalQueue
    ) -> None:
        self._journal_directory = journal_directory
        self._registry = registry
        self._journal_queue = journal_queue
        self._notices: dict[Path, str] = {}  # replaced whole, because another thread reads it

    @property
    def notices(self) -> tuple[str, ...]:
        """The drives' states for the status strip. A running export hides the other states."""
        notices = tuple(dict.fromkeys(self._notices.values()))
        return (COPYING_NOTICE,) if COPYING_NOTICE in notices else notices

    def poll_drives(self) -> None:
        """Export once to each drive that was connected since the last call. This blocks."""
        drives = find_usb_drives()
        self._notices = {path: notice for path, notice in self._notices.items() if path in drives}
        for drive in drives:
            if drive in self._notices:
                continue
            try:
                self._export_to_drive(drive)
            except (EndowatchError, OSError) as error:
                reason = get_error_reason(error)
                self._journal_queue.put_record(NoteRecord(USB_DRIVE_TOPIC, f"failed: {reason}"))
                self._set_notice(drive, f"{USB_NOTICE_PREFIX} failed: {reason}")

    def _export_to_drive(self, drive: Path) -> None:
        label = self._registry.find_label(drive)
        if label is None:
            note = NoteRecord(USB_DRIVE_TOPIC, "a drive that is not enrolled was ignored")
            self._journal_queue.put_record(note)
            self._set_notice(drive, NOT_ENROLLED_NOTICE)
            return
        self._set_notice(drive, COPYING_NOTICE)
        self._journal_queue.store_record(NoteRecord(USB_DRIVE_TOPIC, f"{label} was connected"))
        job = UsbExportJob(self._journal_directory, drive)
        for procedure_numbers in run_background_job(job, EXPORT_TIMEOUT_S):
            if procedure_numbers:
                record = ExportRecord(procedure_numbers, f"the USB drive {label}")
                self._journal_queue.store_record(record)
        _wait_for_unmount(drive)
        self._set_notice(drive, DONE_NOTICE)

    def _set_notice(self, drive: Path, notice: str) -> None:
        self._notices = self._notices | {drive: notice[:MAX_NOTICE_LENGTH]}
