"""Installation of a model after a trial, and rollback if it fails in use."""

import threading
from pathlib import Path

from appliance.common.errors import EndowatchError, InputError
from appliance.control.requests import InstallModelRequest, UploadChunkRequest
from appliance.control.responses import (
    ModelInstalledResponse,
    ModelRejectedResponse,
    UploadProgressResponse,
)
from appliance.control.session import RequestOrigin
from appliance.daemon.service.jobs import ModelTrialJob, ModelTrialResult, run_background_job
from appliance.daemon.service.journal_queue import JournalQueue
from appliance.daemon.service.model_store import (
    ModelStore,
    read_rollback_target,
    write_rollback_target,
)
from appliance.daemon.service.settings_manager import SettingsManager
from appliance.daemon.service.settings_store import SettingsStore
from appliance.daemon.service.usb_drives import find_usb_file
from appliance.daemon.service.video_client import VideoClient
from appliance.detection.runtimes import GPU_RUNTIMES
from appliance.records.events import NoteRecord
from appliance.records.frame_events import MAX_RESULT_AGE_US
from appliance.records.notes import MODEL_TOPIC
from appliance.settings.serialization import AUTO, MODEL_KEY

TRIAL_TIMEOUT_S = 180.0
GPU_TRIAL_TIMEOUT_S = 540.0  # includes building the engine; the client's timeout is 600 s


def run_model_trial(model_path: Path | None, runtime: str) -> ModelTrialResult:
    """Run `model_path` (None: the shipped model) on `runtime` in a child process.

    Returns its speed. Raises `EndowatchError` if it fails a check, crashes or is too slow.
    """
    timeout_s = GPU_TRIAL_TIMEOUT_S if runtime in GPU_RUNTIMES else TRIAL_TIMEOUT_S
    (result,) = run_background_job(ModelTrialJob(model_path, runtime), timeout_s)
    max_frame_ms = MAX_RESULT_AGE_US / 1000
    if result.frame_ms > max_frame_ms:
        raise InputError(
            f"the model takes {result.frame_ms:.0f} ms per frame, and a result older than"
            f" {max_frame_ms:.0f} ms is not drawn"
        )
    return result._replace(frame_ms=round(result.frame_ms, 1))


class ModelInstaller:
    """Handles model uploads and installations.

    Args:
        model_store: Holds the files.
        settings_store: Provides the current model and runtime.
        settings_manager: Switches to another model.
        video: Reports the active model, and whether it has failed.
        journal_queue: Receives a note when a trial fails.
    """

    def __init__(
        self,
        model_store: ModelStore,
        settings_store: SettingsStore,
        settings_manager: SettingsManager,
        video: VideoClient,
        journal_queue: JournalQueue,
    ) -> None:
        self._model_store = model_store
        self._settings_store = settings_store
        self._settings_manager = settings_manager
        self._video = video
        self._journal_queue = journal_queue
        self._lock = threading.Lock()

    def receive_chunk(self, request: UploadChunkRequest) -> UploadProgressResponse:
        """Store the chunk in `request`, and return the progress of its upload."""
        with self._lock:
            received_bytes = self._model_store.append_chunk(
                request.sha256, request.size, request.offset, request.data
            )
        return UploadProgressResponse(received_bytes=received_bytes)

    def install_model(
        self, request: InstallModelRequest, origin: RequestOrigin
    ) -> ModelInstalledResponse | ModelRejectedResponse:
        """Try the model of `request`, select it for `origin` if it passes, and return which."""
        with self._lock, self._settings_manager.lock_settings():
            detection = self._settings_store.requested.detection
            model_path = self._store_model(request)
            try:
                trial = run_model_trial(model_path, detection.runtime)
            except EndowatchError as error:
                reason = str(error)
                if model_path:  # the internal path means nothing to the user
                    reason = reason.replace(str(model_path), "the model")
                name = request.card.sha256 if request.card else "the shipped model"
                note = NoteRecord(MODEL_TOPIC, f"{name} failed its trial: {reason}")
                self._journal_queue.put_record(note)
                self._delete_unused_models()
                return ModelRejectedResponse(reason=reason)
            if model_path and model_path != detection.model:
                write_rollback_target(model_path, str(detection.model or AUTO))
            change = self._settings_manager.change_settings(
                {MODEL_KEY: str(model_path or AUTO)}, origin.name
            )
            self._delete_unused_models()
        return ModelInstalledResponse(
            outcome=change.outcome,
            changes=change.changes,
            runtime=trial.runtime,
            frame_ms=trial.frame_ms,
        )

    def roll_back_failed_model(self) -> None:
        """Restore the previous model if the video process reports that the active one failed.

        Until then, the video process uses the shipped model.
        """
        status = self._video.status
        if not status or not status.model_failed:
            return
        model_path = status.settings.detection.model
        if model_path and (previous_model := read_rollback_target(model_path)):
            self._settings_manager.roll_back_model(str(model_path), previous_model)

    def _store_model(self, request: InstallModelRequest) -> Path | None:
        if not request.card:
            return None
        if request.usb_file_name:
            self._model_store.copy_upload(request.card.sha256, find_usb_file(request.usb_file_name))
        return self._model_store.commit_upload(request.card)

    def _delete_unused_models(self) -> None:
        store = self._settings_store
        if store.fallback_notice:
            return  # the settings file is not in use, and may name another model
        settings = [store.saved, store.requested]
        if status := self._video.status:
            settings.append(status.settings)
        used_paths = {each.detection.model for each in settings if each.detection.model}
        self._model_store.delete_unused_models(used_paths)
