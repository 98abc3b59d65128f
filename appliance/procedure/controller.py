"""The procedure controller: commands and per-frame observations in, events out."""

from collections.abc import Sequence

from appliance.alerts.progress import ProcedureProgress
from appliance.common.formatting import format_minutes_seconds
from appliance.procedure.commands import CONFIRMATION_MESSAGES, PedalPress
from appliance.procedure.landmarks import SEGMENT_NAMES
from appliance.procedure.lifecycle import (
    NOT_A_COLONOSCOPY,
    PROCEDURE_TIMEOUT_US,
    SCOPE_SWAP_TIMEOUT_US,
    ProcedureBoundary,
    ProcedureLifecycle,
    get_rejection_reason,
)
from appliance.procedure.scope_absence import ScopeAbsenceMonitor
from appliance.procedure.withdrawal import WithdrawalMonitor
from appliance.records.enums import Landmark, PedalAction, ProcedureCommand
from appliance.records.events import CleansingSample, LandmarkRecord, NoteRecord, Record
from appliance.records.frame_events import PauseEvent, ResetEvent
from appliance.records.notes import COMMAND_TOPIC, UNMUTE_NOTE
from appliance.video.signal import LIVE_SIGNAL, SignalStatus

MESSAGE_DURATION_US = 3_000_000
END_PENDING_NOTICE = "Ended, but scope is in the body"

# A journal record, an event for the debouncer, or the opening or closing of a procedure.
ControllerEvent = Record | PauseEvent | ResetEvent | ProcedureBoundary


class ProcedureController:
    """Applies procedure commands at the caller's `now_us`, and returns the resulting events.

    Args:
        pause_duration_s: How long a pause lasts. The attribute can be changed at any time.
        single_procedure: Treat the input as one recorded procedure. It is open from the start,
            whatever the frames show, and no other opens after `end`. No boundary is returned.
    """

    def __init__(self, pause_duration_s: int, single_procedure: bool = False) -> None:
        self.pause_duration_s = pause_duration_s
        self.single_procedure = single_procedure
        self._lifecycle = ProcedureLifecycle()
        self._withdrawal = WithdrawalMonitor()
        self._absence = ScopeAbsenceMonitor()
        self._follows_absence = False
        self._in_body: bool | None = None
        self._boundary_count = 0
        self._now_us = 0
        self._signal = LIVE_SIGNAL
        self._is_paused = False
        self._pause_end_us: int | None = None
        self._message = ""
        self._message_end_us = 0
        if single_procedure:
            self._lifecycle.set_override("start", 0)
            self._open_procedure()

    @property
    def in_procedure(self) -> bool:
        """Whether a procedure is open."""
        return self._lifecycle.is_open

    @property
    def is_end_pending(self) -> bool:
        """Whether `end` closed the procedure, and the scope has not been seen outside since."""
        return self._lifecycle.is_end_pending

    @property
    def is_muted(self) -> bool:
        """Whether polyp tones are muted."""
        return self._lifecycle.is_muted

    @property
    def is_colonoscopy(self) -> bool:
        """False if the open procedure was declared not to be a colonoscopy."""
        return self._withdrawal.landmarks.is_colonoscopy

    @property
    def is_paused(self) -> bool:
        """Whether markers are suppressed, by a pause or because this is not a colonoscopy."""
        return self._is_paused

    @property
    def pause_cause(self) -> str:
        """The cause of the `paused` state, which is empty for a timed pause."""
        return "" if self.is_colonoscopy else NOT_A_COLONOSCOPY

    def get_progress(self) -> ProcedureProgress:
        """Return the gauge, withdrawal time, segment and current message for the status strip."""
        is_frozen = self._signal.signal and self._signal.still
        progress = self._withdrawal.get_progress(self._now_us, is_frozen)
        if self._now_us < self._message_end_us:
            return progress._replace(message=self._message)
        return progress

    def get_notices(self) -> tuple[str, ...]:
        """Return the status strip lines for the pause countdown, the mute and an early `end`."""
        notices = []
        if self._pause_end_us is not None and self.is_colonoscopy:
            remaining_s = (self._pause_end_us - self._now_us + 999_999) // 1_000_000
            notices.append(f"Markers back in {format_minutes_seconds(remaining_s)}")
        if self.is_muted:
            notices.append("Muted")
        if self.is_end_pending and self._in_body:
            notices.append(END_PENDING_NOTICE)
        return tuple(notices)

    def get_rejection_reason(self, command: ProcedureCommand) -> str:
        """Return why `command` would be rejected now, or an empty string if it is valid."""
        segment = self.get_progress().segment
        return get_rejection_reason(command, self.in_procedure, self.is_colonoscopy, segment)

    def update_procedure(
        self, in_body: bool | None, signal: SignalStatus, now_us: int
    ) -> list[ControllerEvent]:
        """Advance to the frame at `now_us`, with its `signal` and `in_body` (None: unknown)."""
        self._now_us = max(self._now_us, now_us)
        self._signal = signal
        if not signal.signal or (self.single_procedure and not self.in_procedure):
            in_body = False
        elif in_body and (signal.blank or signal.still):
            in_body = None
        self._in_body = in_body
        events = self._update_lifecycle(in_body)
        transition = self._absence.update_position(in_body, now_us)
        if self.in_procedure:
            events += self._withdrawal.update_scope_position(bool(in_body), now_us)
            if transition == "left":  # the next patient can follow before the procedure times out
                events += self._end_suppression()
            elif transition == "entered":
                events.append(ResetEvent())
        if self._pause_end_us is not None and now_us >= self._pause_end_us:
            events += self._set_pause_end(None)
            self._show_message("Pause over: markers are back")
        return events

    def handle_alert(self) -> list[ControllerEvent]:
        """Open a procedure if an alert in the body follows `end`, so that it is journalled."""
        is_refuted = self._in_body and self._lifecycle.is_end_refuted_by_alert(self._now_us)
        return self._open_procedure() if is_refuted else []

    def add_sample(self, sample: CleansingSample, profile_name: str) -> list[Record]:
        """Count `sample`, graded with `profile_name`, if a procedure is showing moving video."""
        is_moving = self._signal.signal and not self._signal.still
        if self.in_procedure and is_moving and not self._is_paused:
            return self._withdrawal.add_sample(sample, profile_name)
        return []

    def flush_samples(self) -> list[Record]:
        """Return the record of the cleansing samples that are not yet in the journal."""
        return self._withdrawal.flush_samples()

    def handle_pedal_press(self, press: PedalPress) -> list[ControllerEvent]:
        """Execute the command bound to `press`. Mute, pause and not-colonoscopy are toggles."""
        if press.action is None:
            self._show_message(f"Key {press.key_name} does nothing")
            return []
        commands: dict[PedalAction, ProcedureCommand] = {
            "start": "begin",
            "end": "end",
            "caecum": "caecum",
            "segment": "segment",
            "mute": "unmute" if self.is_muted else "mute",
            "pause": "pause" if self._pause_end_us is None else "resume",
            "not-colonoscopy": "not-colonoscopy" if self.is_colonoscopy else "colonoscopy",
        }
        return self.execute_command(commands[press.action], press.time_us)

    def execute_command(self, command: ProcedureCommand, now_us: int) -> list[ControllerEvent]:
        """Apply `command` at `now_us`. A rejected command only shows its reason as the message."""
        self._now_us = max(self._now_us, now_us)
        if reason := self.get_rejection_reason(command):
            self._show_message(reason.capitalize())
            return []
        if command in CONFIRMATION_MESSAGES:
            self._show_message(CONFIRMATION_MESSAGES[command])
        events: list[ControllerEvent] = [NoteRecord(COMMAND_TOPIC, command)]
        match command:
            case "mute":
                self._lifecycle.is_muted = True
            case "unmute" if self.is_muted:
                self._lifecycle.is_muted = False
                events.append(ResetEvent())  # muted alerts must not count towards the back-off
            case "pause":
                events += self._set_pause_end(self._now_us + self.pause_duration_s * 1_000_000)
            case "resume":
                events += self._set_pause_end(None)
            case "caecum":
                events += self._enter_segment("caecum")
            case "segment":
                segment = self._withdrawal.landmarks.next_segment
                assert segment is not None
                events += self._enter_segment(segment)
            case "not-colonoscopy" | "colonoscopy":
                events += self._open_procedure()
                events += self._withdrawal.add_landmark(command, self._now_us)
                events += self._set_pause_end(None)
            case "begin":
                events += self._begin_procedure()
            case "start":
                if not self.in_procedure or not self.is_colonoscopy or self._absence.has_left_body:
                    events += self._begin_procedure()
                events += self._end_suppression()
                self._lifecycle.set_override("start", self._now_us)
            case "end":
                events += self._end_procedure()
            case "auto":
                self._lifecycle.set_override("auto", self._now_us)
        return events

    def restore_history(
        self, landmarks: Sequence[LandmarkRecord], samples: Sequence[CleansingSample]
    ) -> list[ControllerEvent]:
        """Continue with the `landmarks` and `samples` that were recorded before a restart.

        They apply only to the first procedure of this run, and not after a `start` landmark.
        """
        if self._boundary_count != 1 or "start" in self._withdrawal.landmarks.times:
            return []
        self._withdrawal.restore_history(landmarks, samples)
        if self._follows_absence and not self.is_colonoscopy:  # this can be the next scope
            return self._end_procedure() + self._open_procedure()
        return self._set_pause_end(self._pause_end_us)

    def _show_message(self, message: str) -> None:
        self._message = message
        self._message_end_us = self._now_us + MESSAGE_DURATION_US

    def _set_pause_end(self, end_us: int | None) -> list[ControllerEvent]:
        self._pause_end_us = end_us
        should_pause = end_us is not None or not self.is_colonoscopy
        if should_pause == self._is_paused:
            return []
        self._is_paused = should_pause
        return [PauseEvent(should_pause)]

    def _enter_segment(self, landmark: Landmark) -> list[Record]:
        if landmark == "caecum":
            self._show_message("Caecum marked")
        else:
            self._show_message(f"Now the {SEGMENT_NAMES[landmark]} colon")
        return self._withdrawal.add_landmark(landmark, self._now_us)

    def _end_suppression(self) -> list[ControllerEvent]:
        """End the mute, the pause and the tone back-off."""
        events: list[ControllerEvent] = [UNMUTE_NOTE] if self.is_muted else []
        self._lifecycle.is_muted = False
        return [*events, *self._set_pause_end(None), ResetEvent()]

    def _begin_procedure(self) -> list[ControllerEvent]:
        events: list[ControllerEvent] = []
        has_caecum = self._withdrawal.landmarks.caecum_time is not None
        has_left_body = self._absence.has_left_body and not self.single_procedure
        if has_caecum or has_left_body or not self.is_colonoscopy:
            events += self._end_procedure()  # the previous procedure has not timed out yet
        events += self._open_procedure() + self._end_suppression()
        events += self._withdrawal.add_landmark("start", self._now_us)
        return events

    def _open_procedure(self) -> list[ControllerEvent]:
        if self.in_procedure:
            return []
        self._lifecycle.clear_override("end")
        return self._update_lifecycle(in_body=True)

    def _end_procedure(self) -> list[ControllerEvent]:
        events: list[ControllerEvent] = []
        if self.in_procedure:
            events += self._withdrawal.add_landmark("end", self._now_us)
        self._lifecycle.set_override("end", self._now_us)
        return events + self._update_lifecycle(in_body=True)

    def _update_lifecycle(self, in_body: bool | None) -> list[ControllerEvent]:
        was_open = self.in_procedure
        # The shorter timeout prevents the next scope from inheriting "not a colonoscopy".
        expects_scope_swap = not self.is_colonoscopy and self._withdrawal.has_entered_body
        if expects_scope_swap:
            self._lifecycle.clear_override("start")
        timeout_us = SCOPE_SWAP_TIMEOUT_US if expects_scope_swap else PROCEDURE_TIMEOUT_US
        self._lifecycle.update_state(in_body, self._now_us, timeout_us)
        if self.in_procedure == was_open:
            return []
        self._boundary_count += 1
        events: list[ControllerEvent] = [*self._withdrawal.flush_samples()]
        if not self.single_procedure:
            events.append("open" if self.in_procedure else "close")
        self._withdrawal = WithdrawalMonitor()  # no state carries over to the next patient
        self._follows_absence, self._absence = self._absence.is_absent, ScopeAbsenceMonitor()
        return events + self._set_pause_end(None)
