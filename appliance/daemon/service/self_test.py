"""The checks of `ctl self-test`."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from appliance.common.errors import EndowatchError
from appliance.control.responses import SelfTestCheck, SelfTestResponse
from appliance.daemon.messages import VideoStatus
from appliance.daemon.service.clock_monitor import ClockMonitor
from appliance.daemon.service.jobs import ModelTrialResult, VerifyJournalJob, run_background_job
from appliance.daemon.service.journal_queue import JournalQueue
from appliance.daemon.service.journal_writer import JournalWriter
from appliance.daemon.service.model_installer import run_model_trial
from appliance.daemon.service.video_client import VideoClient
from appliance.records.events import NoteRecord
from appliance.records.notes import CONTROL_TOPIC

JOURNAL_CHECK_TIMEOUT_S = 180.0


class _CheckOutcome(NamedTuple):
    ok: bool
    text: str


def _check_device(status: VideoStatus, role: str) -> _CheckOutcome:
    if name := status.working_devices.get(role):
        return _CheckOutcome(True, "none is configured" if name == "none" else name)
    return _CheckOutcome(False, status.device_errors.get(role, "not open"))


def _check_detection(status: VideoStatus) -> _CheckOutcome:
    is_working = status.state.name in ("detecting", "still picture")
    return _CheckOutcome(is_working, ": ".join(filter(None, status.state)))


def describe_model_trial(trial: ModelTrialResult) -> str:
    """Return what `trial` showed. Only a model with a stored answer has had its values checked."""
    speed = f"on {trial.runtime}, at {trial.frame_ms} ms per frame"
    if trial.has_known_answer:
        return f"gives its known answer {speed}"
    return f"runs {speed}; its card has no reference output, so its values are not verified"


def _check_model(status: VideoStatus) -> _CheckOutcome:
    detection = status.settings.detection
    trial = run_model_trial(detection.model, detection.runtime)
    return _CheckOutcome(True, describe_model_trial(trial))


@dataclass(frozen=True)
class SelfTestRunner:
    """Checks the devices, detection and model of `video`, and the journal, disk and clock."""

    video: VideoClient
    journal_queue: JournalQueue
    journal_writer: JournalWriter
    clock_monitor: ClockMonitor

    def run_self_test(self) -> SelfTestResponse:
        """Run every check, and return the results. An expected error fails only its own check."""
        status = self.video.wait_for_status()
        checks: dict[str, Callable[[], _CheckOutcome]] = {
            "source": partial(_check_device, status, "source"),
            "display": partial(_check_device, status, "sink"),
            "speaker": partial(_check_device, status, "speaker"),
            "detection": partial(_check_detection, status),
            "model": partial(_check_model, status),
            "journal": self._check_journal,
            "disk": self._check_disk,
            "clock": self._check_clock,
        }
        results = []
        for name, run_check in checks.items():
            try:
                outcome = run_check()
            except EndowatchError as error:
                outcome = _CheckOutcome(False, str(error))
            results.append(SelfTestCheck(name=name, ok=outcome.ok, text=outcome.text))
        return SelfTestResponse(ok=all(result.ok for result in results), checks=results)

    def _check_journal(self) -> _CheckOutcome:
        self.journal_queue.store_record(NoteRecord(CONTROL_TOPIC, "self-test"))
        job = VerifyJournalJob(self.journal_writer.directory)
        (record_count,) = run_background_job(job, JOURNAL_CHECK_TIMEOUT_S)
        text = f"is writable; the hash chain of the appliance's {record_count} records is intact"
        return _CheckOutcome(True, text)

    def _check_disk(self) -> _CheckOutcome:
        notices = self.journal_writer.notices
        return _CheckOutcome(not notices, "; ".join(notices) or "has free space")

    def _check_clock(self) -> _CheckOutcome:
        clock = self.clock_monitor.get_status()
        if not clock:
            return _CheckOutcome(False, "unknown")
        return _CheckOutcome(clock.trusted, clock.reason)
