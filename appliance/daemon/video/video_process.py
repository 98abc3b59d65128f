"""The video process. It never accesses the disk and never waits for another process."""

import select
from collections.abc import Iterable

from appliance import __version__
from appliance.common.concurrency import stop_resources
from appliance.daemon.messages import (
    ApplySettings,
    CleansingFailed,
    DetectorReady,
    ExecuteCommand,
    PlayTestTone,
    ProcedureResumed,
    RecordFrame,
    RestartDaemon,
    ShowTestPattern,
    VideoStatus,
)
from appliance.daemon.startup import StartupConfig
from appliance.daemon.video.components import create_components
from appliance.daemon.video.dependencies import PRODUCTION_DEPENDENCIES, VideoDependencies
from appliance.daemon.video.settings_applier import SettingsApplier
from appliance.daemon.video.status_reporter import StatusReporter
from appliance.daemon.video.systemd_notifier import SystemdNotifier
from appliance.pipeline.analysis import FrameAnalysis
from appliance.pipeline.frame_output import FrameOutput, PipelineRecord
from appliance.procedure.commands import ControllerInput, ScheduledCommand
from appliance.records.events import StartupRecord
from appliance.records.notes import DAEMON_STOPPED_NOTE
from appliance.video.frame import Frame
from appliance.video.signal import SignalStatus

PERIODIC_TASK_INTERVAL_US = 200_000
NO_SIGNAL = SignalStatus(signal=False, still=False, blank=True)


class VideoProcess:
    """The live frame loop around `FramePipeline`, for `startup` and with `dependencies`.

    Call `run`, or else `start`, then `run_iteration` repeatedly, and finally `stop`.

    Attributes:
        is_restart_requested: Whether the loop ended because a restart was requested.
    """

    def __init__(
        self, startup: StartupConfig, dependencies: VideoDependencies = PRODUCTION_DEPENDENCIES
    ) -> None:
        self.is_restart_requested = False
        self._is_stop_requested = False
        self._clock = dependencies.clock
        self._parts = create_components(startup, dependencies)
        self._settings_applier = SettingsApplier(self._parts)
        self._reporter = StatusReporter(self._parts)
        self._notifier = SystemdNotifier()
        self._pending_analyses: list[FrameAnalysis] = []
        self._pending_commands: list[ControllerInput] = []
        self._last_output: FrameOutput | None = None
        self._is_ready_announced = False
        self._next_periodic_us = 0

    @property
    def unstored_item_count(self) -> int:
        """The number of journal items that the service has not yet acknowledged."""
        return len(self._parts.service.outbox)

    @property
    def is_awaiting_result(self) -> bool:
        """Whether the detector is starting, has failed, or has not answered the last frame."""
        return self._parts.detector.is_awaiting_result

    def run(self) -> None:
        """Process frames until a stop or a restart is requested."""
        self.start()
        try:
            while not self._is_stop_requested:
                self.run_iteration()
        finally:
            self.stop()

    def start(self) -> None:
        """Journal the start and the settings, and notify systemd."""
        outbox, startup = self._parts.service.outbox, self._parts.service.startup
        outbox.add_record(StartupRecord(__version__, "live"))
        outbox.add_record(self._parts.pipeline.snapshot.build_record())
        if startup.fallback_notice:
            outbox.add_note("settings", f"{startup.fallback_notice} ({startup.fallback_reason})")
        self._notifier.send_state("READY=1")

    def run_iteration(self) -> None:
        """Handle the next frame if one arrives in time, then requests, the pedal and due tasks."""
        with self._parts.capture.read_frame() as frame:
            if frame is not None:
                self._handle_frame(frame)
        self._receive_service_messages()
        now_us = self._clock.get_monotonic_us()
        self._pending_commands += self._parts.devices.pedal.read_presses(now_us)
        if now_us >= self._next_periodic_us:
            self._next_periodic_us = now_us + PERIODIC_TASK_INTERVAL_US
            self._run_periodic_tasks()

    def request_stop(self) -> None:
        """Make `run` return after the current iteration. A signal handler may call this."""
        self._is_stop_requested = True

    def stop(self) -> None:
        """Stop the devices and the children. A procedure stays open, so a restart continues it."""
        parts = self._parts
        self._notifier.send_state("STOPPING=1")
        self._store_records([*parts.pipeline.flush_records(), DAEMON_STOPPED_NOTE])
        children = (parts.detector.supervisor, parts.recorder.supervisor)
        stop_resources(*parts.devices.supervisors, *children)
        parts.service.close()

    def get_status(self) -> VideoStatus | None:
        """Return the current status, or None before the first frame."""
        if self._last_output is None:
            return None
        return self._reporter.build_status(self._last_output, self._settings_applier.revision)

    def poll_children(self, timeout_s: float) -> None:
        """Wait up to `timeout_s` for the detector or the service, and receive their messages.

        The live loop never waits. A simulation uses this to keep in step with the children.
        """
        children = (self._parts.detector.supervisor, self._parts.service.supervisor)
        channels = [child.channel for supervisor in children if (child := supervisor.resource)]
        select.select(channels, [], [], timeout_s)
        self._receive_detector_messages()
        self._receive_service_messages()

    def _handle_frame(self, frame: Frame) -> None:
        """Process one live frame with the newest analyses, display it, and send it for analysis."""
        parts = self._parts
        frame = parts.pipeline.snapshot.active.video.apply_range_override(frame)
        self._receive_detector_messages()
        analyses, self._pending_analyses = self._pending_analyses, []
        commands, self._pending_commands = self._pending_commands, []
        health = None if parts.capture.is_source_frame else NO_SIGNAL
        parts.pipeline.set_speaker_state(parts.devices.speaker.supervisor.resource is not None)

        output = parts.pipeline.process_frame(
            frame, analyses, commands, parts.detector.health, health
        )
        self._last_output = output
        self._display_frame(frame, output)
        if parts.capture.is_source_frame:
            self._publish_frame(frame, output)
        self._store_records(output.records)

        self._settings_applier.propagate_changes()  # deferred settings apply when a procedure ends
        self._announce_readiness(output)
        if commands:
            self._next_periodic_us = 0  # report their effect immediately

    def _display_frame(self, frame: Frame, output: FrameOutput) -> None:
        parts = self._parts
        if parts.pipeline.controller.in_procedure:
            parts.display.colour_bars.set_duration(0)
        clock_text, notices = parts.service.format_local_time(), self._reporter.notices
        is_displayed = parts.display.display_frame(frame, output, clock_text, notices)
        if is_displayed and parts.capture.is_source_frame:
            parts.timing.add_displayed_frame(frame.time_us)

    def _publish_frame(self, frame: Frame, output: FrameOutput) -> None:
        handle = self._parts.ring.publish_frame(frame)
        self._parts.detector.submit_frame(handle)
        if output.is_recordable and output.area is not None:
            self._parts.recorder.submit_frame(RecordFrame(handle, output.area))

    def _store_records(self, records: Iterable[PipelineRecord]) -> None:
        for record in records:
            self._parts.service.outbox.add_record(record)

    def _announce_readiness(self, output: FrameOutput) -> None:
        if self._is_ready_announced or output.state.name != "detecting":
            return
        if self._parts.devices.speaker.condition.text:  # the speaker is open, or has failed
            self._is_ready_announced = True
            self._parts.pipeline.announce_ready(output.displayed.time_us)

    def _receive_detector_messages(self) -> None:
        parts = self._parts
        for message in parts.detector.receive_messages():
            match message:
                case FrameAnalysis():
                    self._pending_analyses.append(message)
                    if message.detections is not None:
                        parts.timing.add_result(message.detections.time_us)
                case DetectorReady():
                    parts.pipeline.set_model(message.model, message.thresholds)
                case CleansingFailed():
                    parts.service.outbox.add_note("cleansing", message.reason)

    def _receive_service_messages(self) -> None:
        parts = self._parts
        for message in parts.service.exchange_messages():
            match message:
                case ApplySettings():
                    self._settings_applier.handle_request(message)
                    self._next_periodic_us = 0  # acknowledge the revision immediately
                case ExecuteCommand():
                    now_us = self._clock.get_monotonic_us()
                    self._pending_commands.append(ScheduledCommand(now_us, message.command))
                case ProcedureResumed():
                    parts.pipeline.restore_history(message.landmarks, message.samples)
                case PlayTestTone() if not parts.pipeline.controller.in_procedure:
                    parts.pipeline.request_tone(message.tone)
                case ShowTestPattern() if not parts.pipeline.controller.in_procedure:
                    parts.display.colour_bars.set_duration(message.seconds)
                case RestartDaemon():
                    self.is_restart_requested = True
                    self.request_stop()

    def _run_periodic_tasks(self) -> None:
        parts, output = self._parts, self._last_output
        self._notifier.send_state("WATCHDOG=1")
        has_signal = output is not None and output.state.name != "no signal"
        parts.devices.poll_devices(parts.pipeline.controller.in_procedure, has_signal)
        self._settings_applier.update_recording()
        self._reporter.record_conditions()
        self._reporter.update_notices()
        # A status must reflect every command that the service sent before it.
        if not self._pending_commands and (status := self.get_status()):
            parts.service.send_status(status)
