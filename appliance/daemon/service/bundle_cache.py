"""The `outgoing` directory: the one bundle that is kept while a client downloads it."""

import base64
import shutil
import threading
import time
from pathlib import Path

from pydantic import ValidationError

from appliance.audit.appliance_log import ApplianceLog
from appliance.audit.manifest import ExportSelection
from appliance.audit.procedure_rows import list_procedures
from appliance.audit.selection import SelectionFilter
from appliance.common.errors import EndowatchError, StorageError
from appliance.common.state_file import StateFile
from appliance.control.errors import RequestRejectedError
from appliance.control.requests import ConfirmDownloadRequest, ExportRequest, FetchChunkRequest
from appliance.control.responses import ChunkResponse, DownloadConfirmedResponse, ExportResponse
from appliance.control.runtime_paths import get_journal_directory
from appliance.control.session import RequestOrigin
from appliance.control.transfer import EXPORT_TIMEOUT_S, HASH_PREFIX_LENGTH
from appliance.daemon.service.jobs import WriteBundleJob, run_background_job
from appliance.daemon.service.journal_queue import JournalQueue
from appliance.daemon.service.settings_store import SettingsStore
from appliance.journal.pruning import get_recordings_directory, get_usable_bytes
from appliance.journal.store import APPLIANCE_FILE_NAME, get_procedure_path
from appliance.records.events import ExportRecord, NoteRecord
from appliance.records.notes import CONTROL_TOPIC

# Uptime since the last access. It is less than a day, because few appliances run for a whole day.
EXPIRY_S = 5 * 3600.0


class CachedBundle(StateFile):
    """The schema of `outgoing/waiting.json`, which describes `outgoing/bundle.zip`.

    Attributes:
        sha256: The bundle's hash.
        selection: What was requested.
        procedures: The procedures that count as exported once the download is confirmed.
    """

    sha256: str
    selection: ExportSelection
    procedures: list[int]


class BundleDownloadCache:
    """Keeps a bundle in `state_directory`, so that a download can resume after a power cut.

    `settings_store` provides the disk reserve, and `journal_queue` receives the export records.
    """

    def __init__(
        self, state_directory: Path, settings_store: SettingsStore, journal_queue: JournalQueue
    ) -> None:
        self._state_directory = state_directory
        self._settings_store = settings_store
        self._journal_queue = journal_queue
        self._directory = state_directory / "outgoing"
        self._bundle_path = self._directory / "bundle.zip"
        self._metadata_path = self._directory / "waiting.json"
        self._lock = threading.Lock()
        self._last_access_s = time.monotonic()
        self._last_confirmation: DownloadConfirmedResponse | None = None

    def prepare_bundle(self, request: ExportRequest, origin: RequestOrigin) -> ExportResponse:
        """Return the bundle for `request`: the cached one if `origin` is resuming it."""
        with self._lock:
            self._last_access_s = time.monotonic()
            bundle = self._load_metadata()
            if (
                not bundle
                or bundle.selection != request.selection
                or bundle.sha256[:HASH_PREFIX_LENGTH] not in request.partial_downloads
            ):
                bundle = self._create_bundle(request.selection)
                content = "records" if request.selection.records else "a summary"
                if request.selection.pixels:
                    content += ", with pixels"
                if request.selection.notes:
                    content += ", with notes"
                note = NoteRecord(CONTROL_TOPIC, f"{content} offered to {origin.name}")
                self._journal_queue.put_record(note)
            return ExportResponse(sha256=bundle.sha256, size=self._bundle_path.stat().st_size)

    def read_chunk(self, request: FetchChunkRequest) -> ChunkResponse:
        """Return the part of the cached bundle that `request` names."""
        self._require_bundle(request.sha256)
        self._last_access_s = time.monotonic()
        with self._bundle_path.open("rb") as file:
            file.seek(request.offset)
            return ChunkResponse(data=base64.b64encode(file.read(request.size)).decode())

    def confirm_download(
        self, request: ConfirmDownloadRequest, origin: RequestOrigin
    ) -> DownloadConfirmedResponse:
        """Record the bundle of `request` as exported to `origin`, delete it, and return the count.

        A repeated request returns the same response.
        """
        with self._lock:
            if self._last_confirmation and self._last_confirmation.sha256 == request.sha256:
                return self._last_confirmation
            procedure_numbers = self._require_bundle(request.sha256).procedures
            if procedure_numbers:
                record = ExportRecord(procedure_numbers, f"a laptop on {origin.name}")
                self._journal_queue.store_record(record)
            self._last_confirmation = DownloadConfirmedResponse(
                sha256=request.sha256, exported_count=len(procedure_numbers)
            )
            self._delete_bundle()
            return self._last_confirmation

    def delete_expired_bundle(self) -> None:
        """Delete the bundle if it has not been accessed for `EXPIRY_S`."""
        if time.monotonic() - self._last_access_s > EXPIRY_S:
            self._last_access_s = time.monotonic()
            self._delete_bundle()

    def _create_bundle(self, selection: ExportSelection) -> CachedBundle:
        self._delete_bundle()
        self._check_disk_space(selection)
        self._directory.mkdir()
        journal_directory = get_journal_directory(self._state_directory)
        job = WriteBundleJob(journal_directory, self._bundle_path, selection)
        try:
            (written,) = run_background_job(job, EXPORT_TIMEOUT_S)
        except EndowatchError:
            self._delete_bundle()
            raise
        bundle = CachedBundle(
            sha256=written.sha256, selection=selection, procedures=written.procedure_numbers
        )
        bundle.write(self._metadata_path)
        return bundle

    def _check_disk_space(self, selection: ExportSelection) -> None:
        """A bundle that is too large would cause its own source records to be pruned."""
        journal_directory = get_journal_directory(self._state_directory)
        log = ApplianceLog(journal_directory / APPLIANCE_FILE_NAME)
        rows = list_procedures(journal_directory, log)
        paths: list[Path] = []
        for row in SelectionFilter(selection, log).filter_procedures(rows):
            if selection.records:
                paths.append(get_procedure_path(journal_directory, row.procedure))
            if selection.pixels:
                paths += get_recordings_directory(self._state_directory, row.procedure).glob("*")
        required_bytes = sum(path.stat().st_size for path in paths if path.exists())
        reserve_bytes = self._settings_store.requested.storage.reserve_mb << 20
        available_bytes = get_usable_bytes(self._state_directory, reserve_bytes)
        if required_bytes and required_bytes > available_bytes:
            raise StorageError(
                f"the appliance has insufficient disk space for a bundle of {required_bytes >> 20}"
                " MB; select fewer procedures, or use a USB drive"
            )

    def _load_metadata(self) -> CachedBundle | None:
        try:
            return CachedBundle.model_validate_json(self._metadata_path.read_bytes())
        except (FileNotFoundError, ValidationError):
            return None

    def _require_bundle(self, sha256: str) -> CachedBundle:
        bundle = self._load_metadata()
        if not bundle or bundle.sha256 != sha256:
            raise RequestRejectedError("the appliance no longer has that bundle; export again")
        return bundle

    def _delete_bundle(self) -> None:
        shutil.rmtree(self._directory, ignore_errors=True)
