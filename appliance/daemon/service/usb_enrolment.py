"""`sticks.json`: the USB drives to which the appliance exports."""

import logging
import threading
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from appliance.common.errors import format_validation_error
from appliance.common.files import back_up_file, write_atomically
from appliance.control.errors import RequestRejectedError
from appliance.control.requests import UsbDrivesRequest
from appliance.control.responses import UsbDrivesResponse
from appliance.control.usb_token import read_token_digest
from appliance.daemon.service.journal_queue import JournalQueue
from appliance.records.events import NoteRecord
from appliance.records.notes import USB_DRIVE_TOPIC

ENROLLED_DRIVES_FILE = "sticks.json"
MAX_ENROLLED_DRIVES = 50
_STRING_MAP = TypeAdapter(dict[str, str])

logger = logging.getLogger(__name__)


class EnrolledDrives(BaseModel, frozen=True):
    """The schema of `sticks.json`: one flat object of `labels` by token digest, and `format`.

    Releases up to 0.3.0 wrote format 1 without that key. Its value is a string, because those
    releases reject the file if any value has another type.
    """

    format: Literal["1"] = "1"
    labels: dict[str, str] = Field(default_factory=dict)


def _read_enrolled_drives(path: Path) -> EnrolledDrives:
    entries = _STRING_MAP.validate_json(path.read_bytes())
    file_format = entries.pop("format", "1")
    return EnrolledDrives.model_validate({"format": file_format, "labels": entries})


def load_enrolled_drives(state_directory: Path) -> EnrolledDrives:
    """Return the drives enrolled in `state_directory`; none if the file is missing or invalid."""
    path = state_directory / ENROLLED_DRIVES_FILE
    try:
        return _read_enrolled_drives(path)
    except FileNotFoundError:
        return EnrolledDrives()
    except ValidationError as error:
        logger.warning("%s is ignored: %s", path, format_validation_error(error))
        return EnrolledDrives()


def save_enrolled_drives(state_directory: Path, drives: EnrolledDrives) -> None:
    """Write `drives` to `state_directory` atomically. An invalid file is kept as a copy."""
    path = state_directory / ENROLLED_DRIVES_FILE
    if path.exists():
        try:
            _read_enrolled_drives(path)
        except ValidationError:
            back_up_file(path, "set-aside")
    content = _STRING_MAP.dump_json({"format": drives.format, **drives.labels})
    write_atomically(path, content)


class UsbDriveRegistry:
    """The drives enrolled in `state_directory`. Changes are recorded in `journal_queue`."""

    def __init__(self, state_directory: Path, journal_queue: JournalQueue) -> None:
        self._state_directory = state_directory
        self._journal_queue = journal_queue
        self._lock = threading.Lock()

    def find_label(self, drive_directory: Path) -> str | None:
        """Return the label of the drive at `drive_directory`, or None if it is not enrolled."""
        digest = read_token_digest(drive_directory)
        return load_enrolled_drives(self._state_directory).labels.get(digest) if digest else None

    def update_enrolment(self, request: UsbDrivesRequest) -> UsbDrivesResponse:
        """Enrol or remove the drive of `request`, if it names one, and return all labels."""
        with self._lock:
            labels = previous_labels = load_enrolled_drives(self._state_directory).labels
            if request.remove and request.label not in labels.values():
                raise RequestRejectedError(f"no USB drive is enrolled as {request.label!r}")
            if request.remove or request.token_digest:  # a label names exactly one drive
                labels = {key: label for key, label in labels.items() if label != request.label}
            if request.token_digest:
                labels[request.token_digest] = request.label
            if len(labels) > MAX_ENROLLED_DRIVES:
                raise RequestRejectedError(
                    f"at most {MAX_ENROLLED_DRIVES} USB drives can be enrolled;"
                    " remove one with --forget"
                )
            if labels != previous_labels:
                save_enrolled_drives(self._state_directory, EnrolledDrives(labels=labels))
                action = "enrolled" if request.token_digest else "unenrolled"
                note = NoteRecord(USB_DRIVE_TOPIC, f"{request.label} was {action}")
                self._journal_queue.store_record(note)
            return UsbDrivesResponse(labels=sorted(labels.values()))
