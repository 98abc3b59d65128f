"""The body of the frame loop. The daemon, replay and the benchmarks all run it:

    output = pipeline.process_frame(frame, analyses, commands)
    pipeline.render_frame(frame, canvas, output, clock_text)
    store(output.records)

It uses no device, thread or clock, so the same inputs always give the same records.
"""

from collections.abc import Collection, Iterable, Sequence

from appliance.alerts.tones import ToneMixer
from appliance.common.boxes import Box
from appliance.detection.model_card import ScoreThresholds
from appliance.pipeline.analysis import FrameAnalysis
from appliance.pipeline.debouncer_recorder import DebouncerRecorder
from appliance.pipeline.feed_monitor import UNCHANGED_SCREEN_NOTICE, FeedMonitor, FeedStatus
from appliance.pipeline.frame_output import FrameOutput, PipelineRecord
from appliance.pipeline.record_buffer import RecordBuffer
from appliance.pipeline.renderer import FrameRenderer
from appliance.pipeline.scope_locator import ScopeLocator
from appliance.pipeline.settings_snapshot import SettingsSnapshot
from appliance.pipeline.system_state import (
    HEALTHY_DETECTOR,
    DetectorHealth,
    SystemConditions,
    SystemStateMonitor,
)
from appliance.pipeline.tone_dispatcher import ZERO_VOLUME_NOTICE, ToneDispatcher
from appliance.procedure.commands import ControllerInput, PedalPress
from appliance.procedure.controller import ControllerEvent, ProcedureController
from appliance.procedure.lifecycle import ProcedureBoundary
from appliance.records.enums import SystemState, Tone
from appliance.records.events import (
    CleansingSample,
    LandmarkRecord,
    ModelRecord,
    StateRecord,
    VideoModeRecord,
)
from appliance.records.frame_events import DebouncerConfig, DisplayedFrame, PauseEvent, ResetEvent
from appliance.settings.schema import Settings
from appliance.video.frame import Frame
from appliance.video.signal import SignalStatus


class FramePipeline:
    """Turns frames, analyses and commands into markers, tones, the system state and records.

    Args:
        settings: The initial settings.
        thresholds: The score thresholds of the initial model.
        single_procedure: The frames are one recorded procedure. It is open from the first frame,
            a blank section is not a fault, and the records contain no procedure boundary.

    Attributes:
        mixer: Receives the tones. The caller reads its audio samples.
        snapshot: The active and the requested settings. Change them with `request_settings`.
        controller: The state of the procedure, for reading. Commands go to `process_frame`.
    """

    def __init__(
        self, settings: Settings, thresholds: ScoreThresholds, single_procedure: bool = False
    ) -> None:
        self.mixer = ToneMixer()
        self.snapshot = SettingsSnapshot(settings)
        self.controller = ProcedureController(settings.overlay.pause_s, single_procedure)
        self._thresholds = thresholds
        self._records = RecordBuffer()
        self._debouncer = DebouncerRecorder(self._build_debouncer_config(), self._records.add_block)
        self._state_monitor = SystemStateMonitor()
        self._feed_monitor = FeedMonitor()
        self._renderer = FrameRenderer()
        self._video_mode: tuple[int, int, str] | None = None
        self._area: Box | None = None
        self._is_area_known = False
        self._locator = ScopeLocator()
        self._tones = ToneDispatcher(self.mixer)
        self._has_marker_history = False

    def process_frame(
        self,
        frame: Frame,
        analyses: Sequence[FrameAnalysis] = (),
        commands: Iterable[ControllerInput] = (),
        detector: DetectorHealth = HEALTHY_DETECTOR,
        health: SignalStatus | None = None,
    ) -> FrameOutput:
        """Return what `frame` displays and records, and send its tones to `mixer`.

        Args:
            frame: The next frame. Numbers and timestamps must increase.
            analyses: The analyses that finished since the previous call, of any frames.
            commands: The commands that arrived since the previous call, in order.
            detector: The health of the detector.
            health: The signal status, or None to measure it from the pixels of `frame`.
        """
        self._execute_commands(commands)
        self._observe_analyses(analyses)
        feed = self._feed_monitor.update_status(frame, self._area, health)
        # The procedure is updated first, so a pause that ends now does not discard a result.
        in_body = self._is_in_body(frame.time_us, detector)
        self._handle_events(self.controller.update_procedure(in_body, feed.signal, frame.time_us))
        self._apply_analyses(analyses)
        self._update_video_mode(frame)
        state = self._update_state(frame, feed, in_body, detector)
        displayed = self._debouncer.display_frame(frame.number, frame.time_us)
        self._has_marker_history |= bool(displayed.markers)
        if displayed.alert:
            self._handle_events(self.controller.handle_alert())
        self._play_tones(displayed, state, in_body)
        output = self._build_output(displayed, state, feed)
        is_analysed = feed.signal.signal and self._state_monitor.has_timely_result(frame.time_us)
        if detector.fault or not is_analysed:
            self._locator.scene = None
        return output

    def render_frame(
        self,
        frame: Frame,
        canvas: Frame,
        output: FrameOutput,
        clock_text: str,
        notices: tuple[str, ...] = (),
    ) -> None:
        """Copy `frame` to `canvas`, and draw the status strip and the markers of `output` there.

        `clock_text` and the caller's own `notices` are added to the strip.
        """
        self._renderer.copy_frame(frame, canvas, self.snapshot.active)
        self._renderer.draw_overlay(canvas, output, self.snapshot.active, clock_text, notices)

    def request_settings(self, settings: Settings, forced_keys: Collection[str] = ()) -> None:
        """Apply `settings`. During a procedure, some sections wait, except for `forced_keys`."""
        self.snapshot.requested = settings
        self._apply_requested_settings(self.controller.in_procedure, forced_keys)

    def set_model(self, model: ModelRecord, thresholds: ScoreThresholds) -> None:
        """Record that later results come from `model`, and use its score `thresholds`."""
        self._thresholds = thresholds
        self._records.append(model)
        self._debouncer.apply_event(self._build_debouncer_config())

    def restore_history(
        self, landmarks: Sequence[LandmarkRecord], samples: Sequence[CleansingSample]
    ) -> None:
        """Continue the procedure with the `landmarks` and `samples` from before a restart."""
        self._handle_events(self.controller.restore_history(landmarks, samples))

    def request_tone(self, tone: Tone) -> None:
        """Play and record `tone` with the next frame."""
        self._tones.request_tone(tone)

    def set_speaker_state(self, is_open: bool) -> None:
        """Record whether the speaker `is_open`. When it opens, a current fault sounds again."""
        if is_open and not self._tones.is_speaker_open:
            self._state_monitor.rearm_fault_tone(min_duration_us=0)
        self._tones.is_speaker_open = is_open

    def announce_ready(self, now_us: int) -> None:
        """Play the ready tone with the next frame, and outline the picture area from `now_us`."""
        self.request_tone("ready")
        self._renderer.show_area_corners(now_us)

    def flush_records(self) -> list[PipelineRecord]:
        """Return all records that are still buffered. An open procedure stays open."""
        self._records.extend(self.controller.flush_samples())
        self._debouncer.flush()
        self._records.release_blocks()
        return self._records.take_records()

    def _execute_commands(self, commands: Iterable[ControllerInput]) -> None:
        for item in commands:
            if isinstance(item, PedalPress):
                self._handle_events(self.controller.handle_pedal_press(item))
            else:
                self._handle_events(self.controller.execute_command(item.command, item.time_us))

    def _handle_events(self, events: Iterable[ControllerEvent]) -> None:
        for event in events:
            if isinstance(event, PauseEvent):
                self._debouncer.apply_event(event)
            elif isinstance(event, ResetEvent):
                self._reset_marker_history()
            elif isinstance(event, str):
                self._handle_boundary(event)
            else:
                self._records.append(event)
        if self._records.is_holding and not self.controller.is_end_pending:
            self._records.release_blocks()

    def _handle_boundary(self, boundary: ProcedureBoundary) -> None:
        follows_end = self._records.is_holding  # the closing boundary has reset the history
        self._debouncer.flush()  # a frame block never spans a procedure boundary
        self._records.append(boundary)
        self._records.release_blocks()
        self._records.is_holding = boundary == "close" and self.controller.is_end_pending
        self._apply_requested_settings(in_procedure=boundary == "open")
        if boundary == "open":
            self._state_monitor.rearm_fault_tone()
        if not follows_end:
            self._reset_marker_history()

    def _reset_marker_history(self) -> None:
        """Make the next marker give a tone, regardless of earlier markers and tones."""
        if self._has_marker_history:
            self._has_marker_history = False
            self._debouncer.apply_event(ResetEvent())

    def _observe_analyses(self, analyses: Iterable[FrameAnalysis]) -> None:
        for analysis in analyses:
            if analysis.detections is not None:
                self._state_monitor.add_result(analysis.detections.time_us)
                self._area = analysis.detections.area
                self._is_area_known = analysis.is_area_known
            if analysis.scene is not None:
                self._locator.scene = analysis.scene

    def _apply_analyses(self, analyses: Iterable[FrameAnalysis]) -> None:
        for analysis in analyses:
            if analysis.detections is not None:
                self._debouncer.apply_event(analysis.detections)
            if analysis.verification is not None:
                self._debouncer.apply_event(analysis.verification)
            if analysis.cleansing is not None:
                self._records.extend(self.controller.add_sample(*analysis.cleansing))

    def _is_in_body(self, now_us: int, detector: DetectorHealth) -> bool | None:
        is_starting = self._state_monitor.is_starting(now_us, detector)
        is_overdue = bool(detector.fault) or self.controller.is_paused or not is_starting
        return self._locator.is_in_body(now_us, self.controller.in_procedure, is_overdue)

    def _update_video_mode(self, frame: Frame) -> None:
        mode = (frame.width, frame.height, frame.format)
        if mode == self._video_mode:
            return
        if self._video_mode is not None:
            self._debouncer.apply_event(ResetEvent())
        self._video_mode = mode
        self._records.append(VideoModeRecord(frame.number, frame.time_us, *mode))

    def _update_state(
        self, frame: Frame, feed: FeedStatus, in_body: bool | None, detector: DetectorHealth
    ) -> SystemState:
        conditions = SystemConditions(
            has_signal=feed.signal.signal,
            is_still=feed.signal.still,
            is_paused=self.controller.is_paused,
            pause_cause=self.controller.pause_cause,
            detector=detector,
            is_frozen=feed.is_screen_frozen and in_body is not False,  # an idle scope is still too
            field_fault=feed.field_fault,
        )
        previous_state = self._state_monitor.state
        state = self._state_monitor.update_state(frame.time_us, conditions)
        if state != previous_state:
            self._records.append(StateRecord(frame.number, frame.time_us, *state))
        return state

    def _play_tones(
        self, displayed: DisplayedFrame, state: SystemState, in_body: bool | None
    ) -> None:
        controller = self.controller
        is_blank_section = controller.single_procedure and state == SystemState("no signal")
        is_required = controller.in_procedure and controller.is_colonoscopy and not is_blank_section
        if self._state_monitor.update_fault(displayed.time_us, is_signal_required=is_required):
            self._tones.request_tone("fault")
        is_audible = (controller.in_procedure or bool(in_body)) and not controller.is_muted
        is_moving = state.name not in ("still picture", "no signal")
        self._tones.update_alert(displayed, is_audible, is_moving)
        self._records.extend(self._tones.play_tones(displayed, self.snapshot.active.sound))

    def _build_output(
        self, displayed: DisplayedFrame, state: SystemState, feed: FeedStatus
    ) -> FrameOutput:
        notices = self.controller.get_notices() + self._locator.get_notices()
        if feed.is_screen_frozen and state.name != "no signal":
            notices += (UNCHANGED_SCREEN_NOTICE,)
        if self.snapshot.active.sound.volume == 0:
            notices += (ZERO_VOLUME_NOTICE,)
        return FrameOutput(
            displayed=displayed,
            state=state,
            progress=self.controller.get_progress(),
            notices=notices,
            result_count=self._state_monitor.result_count,
            area=self._area,
            is_recordable=self._is_area_known and self._locator.is_certainly_in_body,
            records=self._records.take_records(),
        )

    def _apply_requested_settings(
        self, in_procedure: bool, forced_keys: Collection[str] = ()
    ) -> None:
        if self.snapshot.apply_requested(in_procedure, forced_keys):
            self._records.append(self.snapshot.build_record())
            self.controller.pause_duration_s = self.snapshot.active.overlay.pause_s
            self._debouncer.apply_event(self._build_debouncer_config())

    def _build_debouncer_config(self) -> DebouncerConfig:
        return self.snapshot.active.detection.build_debouncer_config(self._thresholds)
