"""Applies changes of settings to the parts of the video process."""

from appliance.daemon.messages import ApplySettings
from appliance.daemon.video.components import VideoComponents
from appliance.journal.pruning import get_recordings_directory


class SettingsApplier:
    """Passes requested settings to the pipeline, and its active settings to the other `components`.

    Attributes:
        revision: The revision of the last request, which `VideoStatus` reports to the service.
    """

    def __init__(self, components: VideoComponents) -> None:
        self.revision = 0
        self._components = components
        self._applied_number = components.pipeline.snapshot.number

    def handle_request(self, request: ApplySettings) -> None:
        """Apply the part of `request` that may change now. The pipeline defers the rest."""
        self._components.pipeline.request_settings(request.settings, request.forced_keys)
        self.propagate_changes()
        self.revision = request.revision

    def propagate_changes(self) -> None:
        """Reconfigure the devices and the detector if the active settings have changed."""
        snapshot = self._components.pipeline.snapshot
        if snapshot.number != self._applied_number:
            self._applied_number = snapshot.number
            self._components.devices.apply_settings(snapshot.active)
            self._components.detector.apply_settings(snapshot.active)

    def update_recording(self) -> None:
        """Run the recorder only while `storage.record` is set, in a procedure, with disk space."""
        pipeline, service = self._components.pipeline, self._components.service
        is_enabled = pipeline.snapshot.active.storage.record and not service.is_disk_full
        directory = None
        if is_enabled and pipeline.controller.in_procedure and service.procedure_number:
            state_directory = service.startup.state_directory
            directory = get_recordings_directory(state_directory, service.procedure_number)
        self._components.recorder.set_directory(directory)
