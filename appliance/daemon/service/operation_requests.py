"""The handlers of the requests that operate the appliance: commands, tests, clock and restart."""

import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from appliance.common.concurrency import start_thread
from appliance.common.errors import DeviceError
from appliance.control.errors import RequestRejectedError
from appliance.control.requests import (
    NoteRequest,
    PlayToneRequest,
    ProcedureCommandRequest,
    RestartRequest,
    SetClockRequest,
    ShowPatternRequest,
)
from appliance.control.responses import (
    DeviceTestResponse,
    NoteResponse,
    RestartResponse,
    SetClockResponse,
    StatusResponse,
)
from appliance.control.session import RequestOrigin
from appliance.daemon.messages import ExecuteCommand, PlayTestTone, RestartDaemon, ShowTestPattern
from appliance.daemon.service.clock_monitor import ClientSource, ClockMonitor
from appliance.daemon.service.journal_queue import JournalQueue
from appliance.daemon.service.status import StatusReporter
from appliance.daemon.service.video_client import VideoClient
from appliance.procedure.lifecycle import get_rejection_reason
from appliance.records.events import NoteRecord
from appliance.records.notes import CONTROL_TOPIC, USER_NOTE_TOPIC
from appliance.settings.recovery_state import update_recovery_state

RESTART_DELAY_S = 1.0  # lets the response reach the client


@dataclass(frozen=True)
class OperationRequestHandler:
    """Checks each request against the current status, and forwards it to the right attribute."""

    state_directory: Path
    video: VideoClient
    journal_queue: JournalQueue
    clock_monitor: ClockMonitor
    status_reporter: StatusReporter

    def execute_command(self, request: ProcedureCommandRequest) -> StatusResponse:
        """Execute the procedure command of `request`, and return the resulting status."""
        command = request.procedure_command
        status = self.video.wait_for_status()
        reason = get_rejection_reason(
            command, status.in_procedure, status.colonoscopy, status.progress.segment
        )
        if reason:
            raise RequestRejectedError(f"{reason}, so `{command}` is not possible")
        self.video.send_message(ExecuteCommand(command))
        self.video.wait_for_status()
        return self.status_reporter.get_status()

    def write_note(self, request: NoteRequest) -> NoteResponse:
        """Write the text of `request` to the journal, and return it with the time."""
        self.journal_queue.store_record(NoteRecord(USER_NOTE_TOPIC, request.text))
        return NoteResponse(text=request.text, clock=self.clock_monitor.get_status())

    def set_clock(self, request: SetClockRequest, origin: RequestOrigin) -> SetClockResponse:
        """Record the time in `request` from `origin`, and return the clock before and after."""
        if not origin.authenticated and not origin.remote:
            raise RequestRejectedError(
                "a local client reports only the appliance's own time;"
                " run `ctl clock` from a laptop"
            )
        before = self.clock_monitor.get_status()
        source: ClientSource = "vouched" if origin.authenticated else "told"
        if not self.clock_monitor.record_client_time(source, request.time_us):
            raise RequestRejectedError(
                "too many clock requests in the last hour; give the passphrase"
            )
        return SetClockResponse(
            before=before,
            clock=self.clock_monitor.get_status(),
            authenticated=origin.authenticated,
        )

    def play_test_tone(self, request: PlayToneRequest) -> DeviceTestResponse:
        """Play the tone of `request`, and return the speaker's name."""
        return self._test_device("speaker", PlayTestTone(request.tone))

    def show_test_pattern(self, request: ShowPatternRequest) -> DeviceTestResponse:
        """Show colour bars for the duration in `request`, and return the display's name."""
        return self._test_device("sink", ShowTestPattern(request.seconds))

    def restart_daemon(self, request: RestartRequest, origin: RequestOrigin) -> RestartResponse:
        """Schedule the restart that `request` asks for, and record its `origin`."""
        if self.video.wait_for_status().in_procedure and not request.force:
            raise RequestRejectedError("a procedure is running; wait until it ends, or add --force")
        self.journal_queue.put_record(NoteRecord(CONTROL_TOPIC, f"restart, from {origin.name}"))
        # A requested restart is not a crash. This write has its own thread, because it never
        # returns if the disk hangs, and the restart must not wait for it.
        start_thread(lambda: update_recovery_state(self.state_directory, quick_starts=0))
        start_thread(self._restart_after_delay)
        return RestartResponse()

    def _restart_after_delay(self) -> None:
        time.sleep(RESTART_DELAY_S)
        with suppress(DeviceError):  # the daemon was stopped during the delay
            self.video.send_message(RestartDaemon())

    def _test_device(
        self, role: str, message: PlayTestTone | ShowTestPattern
    ) -> DeviceTestResponse:
        status = self.video.wait_for_status()
        if status.in_procedure:
            raise RequestRejectedError(
                "a procedure is running, and a test could mislead the endoscopist;"
                " wait until it ends"
            )
        if role not in status.working_devices:
            reason = status.device_errors.get(role, "not open")
            raise RequestRejectedError(f"the {role} is not working: {reason}")
        self.journal_queue.put_record(NoteRecord(CONTROL_TOPIC, f"a test of the {role}"))
        self.video.send_message(message)
        return DeviceTestResponse(device=status.working_devices[role])
