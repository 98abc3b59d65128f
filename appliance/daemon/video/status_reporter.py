"""Reports the state of the video process to the status strip, the journal and the service."""

from appliance.daemon.messages import VideoStatus
from appliance.daemon.video.components import VideoComponents
from appliance.pipeline.frame_output import FrameOutput


class StatusReporter:
    """Collects the notices, the timing and the device conditions of `components`.

    Attributes:
        notices: The daemon's lines for the status strip, as of the last `update_notices`.
    """

    def __init__(self, components: VideoComponents) -> None:
        self.notices: tuple[str, ...] = ()
        self._components = components

    def record_conditions(self) -> None:
        """Journal each change of a device's condition, and each timing period of a procedure."""
        parts = self._components
        timing = parts.timing.poll_period(parts.capture.dropped_count)
        if timing is not None and parts.pipeline.controller.in_procedure:
            parts.service.outbox.add_record(timing)
        for condition in parts.devices.get_conditions():
            parts.service.outbox.add_note(*condition)

    def update_notices(self) -> None:
        """Collect `notices` from all components."""
        parts = self._components
        notices = []
        if fallback_notice := parts.service.startup.fallback_notice:
            notices.append(fallback_notice)
        if parts.display.colour_bars.is_active:
            notices.append("Test picture")
        if parts.pipeline.snapshot.has_pending_changes:
            notices.append("Change waits for procedure's end")
        for part in (parts.detector, parts.timing, parts.devices, parts.service, parts.recorder):
            notices.extend(part.get_notices())
        self.notices = tuple(notices)

    def build_status(self, output: FrameOutput, settings_revision: int) -> VideoStatus:
        """Return the status after the frame that gave `output`, with `settings_revision`."""
        parts = self._components
        controller, snapshot = parts.pipeline.controller, parts.pipeline.snapshot
        return VideoStatus(
            state=output.state,
            in_procedure=controller.in_procedure,
            muted=controller.is_muted,
            notices=output.notices + self.notices,
            video_mode=parts.capture.video_mode,
            discovered_devices=parts.devices.get_discovered_devices(),
            model=parts.detector.model,
            timing=parts.timing.latest,
            settings=snapshot.active,
            settings_number=snapshot.number,
            settings_pending=snapshot.has_pending_changes,
            working_devices=parts.devices.get_working_devices(),
            device_errors=parts.devices.get_errors(),
            faults=(
                *parts.detector.get_notices(),
                *parts.timing.get_notices(),
                *parts.service.get_notices(),
            ),
            model_failed=parts.detector.is_using_fallback,
            progress=controller.get_progress(),
            colonoscopy=controller.is_colonoscopy,
            settings_revision=settings_revision,
        )
