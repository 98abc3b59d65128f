"""Changes of the settings on a running appliance: validation, video trial, saving and rollback."""

import threading
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager

from appliance.common.errors import InputError, OperationTimeoutError
from appliance.control.errors import RequestRejectedError
from appliance.control.responses import SettingsChangeResponse, SettingsOutcome
from appliance.daemon.service.journal_queue import JournalQueue
from appliance.daemon.service.settings_store import SettingsStore
from appliance.daemon.service.video_client import VideoClient
from appliance.records.events import ChangeRecord
from appliance.settings.parsing import flatten_settings, override_settings
from appliance.settings.schema import Settings, VideoSettings
from appliance.settings.serialization import MODEL_KEY, SettingChanges, diff_settings

LOCK_TIMEOUT_S = 10.0
VIDEO_TRIAL_TIMEOUT_S = 10.0
MAX_VALUE_LENGTH = 2000
AUTOMATIC_ORIGIN = "the appliance"


def _diff_flattened(old: Settings, new: Settings) -> SettingChanges:
    return diff_settings(flatten_settings(old), flatten_settings(new))


class SettingsManager:
    """Saves changes in `store`, applies them in `video` and records them in `journal_queue`."""

    def __init__(
        self, store: SettingsStore, video: VideoClient, journal_queue: JournalQueue
    ) -> None:
        self._store = store
        self._video = video
        self._journal_queue = journal_queue
        self._lock = threading.RLock()

    @contextmanager
    def lock_settings(self) -> Iterator[None]:
        """Exclude changes by other threads. The lock is reentrant."""
        if not self._lock.acquire(timeout=LOCK_TIMEOUT_S):
            raise OperationTimeoutError(
                "an earlier change has not finished; the disk may be failing"
            )
        try:
            yield
        finally:
            self._lock.release()

    def change_settings(
        self, values: Mapping[str, object], origin: str, forced_keys: Collection[str] = ()
    ) -> SettingsChangeResponse:
        """Validate, save and apply `values`: all of them or none.

        A change of a `video` setting is tried first, and rolled back if no video is displayed.

        Args:
            values: The new values, by dotted key.
            origin: The requester, for the journal.
            forced_keys: The keys that apply even during a procedure. The model never does.

        Returns:
            The changes and their outcome, after the video process has acknowledged them.
        """
        for key, value in values.items():
            if len(str(value)) > MAX_VALUE_LENGTH:
                raise InputError(f"{key[:50]} exceeds the limit of {MAX_VALUE_LENGTH} characters")
        with self.lock_settings():
            store = self._store
            saved = override_settings(store.saved, values)
            requested = override_settings(store.requested, values)
            changes = _diff_flattened(store.saved, saved)
            changes |= _diff_flattened(store.requested, requested)
            needs_trial = any(key.startswith("video.") for key in changes)
            immediate_keys = frozenset(forced_keys) - {MODEL_KEY}
            if forced_keys:
                changes = self._diff_from_active(requested, immediate_keys) | changes
            elif needs_trial:
                self._check_video_change(changes)

            try:
                if needs_trial and not self._try_video_settings(requested.video):
                    self._journal_queue.store_record(ChangeRecord(changes, "rolled back", origin))
                    self._video.send_settings(store.requested)
                    return SettingsChangeResponse(outcome="rolled back", changes=changes)
                if changes or store.fallback_notice:
                    store.save_settings(saved, requested)
                    recorded_origin = f"{origin}, forced" if forced_keys else origin
                    self._journal_queue.put_record(ChangeRecord(changes, "saved", recorded_origin))
            except Exception:
                self._video.send_settings(store.requested)  # ends the trial
                raise

            revision = self._video.send_settings(requested, immediate_keys)
            status = self._video.wait_for_revision(revision)
            outcome: SettingsOutcome = "waiting" if status.settings_pending else "in force"
            return SettingsChangeResponse(outcome=outcome, changes=changes)

    def roll_back_model(self, failed_model: str, previous_model: str) -> None:
        """Replace `failed_model` with `previous_model` at once, unless it is no longer requested.

        Other pending changes still wait for the end of the procedure.
        """
        with self.lock_settings():
            store = self._store
            if flatten_settings(store.requested)[MODEL_KEY] != failed_model:
                return
            values = {MODEL_KEY: previous_model}
            store.save_settings(
                override_settings(store.saved, values), override_settings(store.requested, values)
            )
            changes = {MODEL_KEY: (failed_model, previous_model)}
            self._journal_queue.put_record(ChangeRecord(changes, "rolled back", AUTOMATIC_ORIGIN))
            revision = self._video.send_settings(store.requested, frozenset(values))
            self._video.wait_for_revision(revision)

    def _diff_from_active(self, requested: Settings, keys: Collection[str]) -> SettingChanges:
        """Return what forcing `keys` changes. This includes pending values saved earlier."""
        changes = _diff_flattened(self._video.wait_for_status().settings, requested)
        return {key: change for key, change in changes.items() if key in keys}

    def _check_video_change(self, changes: SettingChanges) -> None:
        if "video.sink" in changes and changes["video.sink"][1] == "none":
            raise RequestRejectedError("video.sink=none displays no video, so it needs --force")
        status = self._video.wait_for_status()
        if status.in_procedure and status.is_displaying_video:
            raise RequestRejectedError(
                "a procedure is running, and this change can interrupt its video;"
                " wait until it ends, or add --force"
            )

    def _try_video_settings(self, video_settings: VideoSettings) -> bool:
        """Apply only `video_settings`, and return whether video is displayed with them."""
        trial_settings = self._store.requested.model_copy(update={"video": video_settings})
        revision = self._video.send_settings(trial_settings)
        status = self._video.wait_for_matching_status(
            lambda status: status.settings_revision >= revision and status.is_displaying_video,
            VIDEO_TRIAL_TIMEOUT_S,
        )
        return status is not None
