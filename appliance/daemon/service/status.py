"""The response to `ctl status`, built from memory so that it works while the disk hangs."""

import time
from dataclasses import dataclass

from appliance import __version__
from appliance.control.identity import ApplianceIdentity
from appliance.control.responses import CleansingStatus, DelayStatistics, StatusResponse
from appliance.daemon.messages import VideoStatus
from appliance.daemon.service.clock_monitor import ClockMonitor
from appliance.daemon.service.disk_monitor import DiskMonitor
from appliance.daemon.service.identity_store import IdentityStore
from appliance.daemon.service.settings_store import SettingsStore
from appliance.daemon.service.usb_monitor import USB_NOTICE_PREFIX
from appliance.daemon.service.video_client import NOT_RESPONDING, VideoClient
from appliance.records.enums import SystemState

MAX_STATUS_AGE_S = 3.0


def _build_delay_statistics(delay_ms: tuple[float, float, float]) -> DelayStatistics:
    median, p99, worst = delay_ms
    return DelayStatistics(median=median, p99=p99, worst=worst)


def _build_cleansing_status(status: VideoStatus) -> CleansingStatus | None:
    gauge = status.progress.gauge
    if not gauge:
        return None
    return CleansingStatus(clean=gauge.clean, grade=gauge.grade, from_caecum=gauge.from_caecum)


@dataclass(frozen=True)
class StatusReporter:
    """Combines the cached state of its attributes into a `StatusResponse`."""

    video: VideoClient
    settings_store: SettingsStore
    identity_store: IdentityStore
    clock_monitor: ClockMonitor
    disk_monitor: DiskMonitor

    def get_status(self) -> StatusResponse:
        """Return the current status of the appliance."""
        status = self.video.status
        state = self._get_state(status)
        identity = self.identity_store.identity or ApplianceIdentity()
        timing = status.timing if status else None
        model = status.model if status else None
        return StatusResponse(
            appliance_name=identity.name,
            room=identity.room,
            version=__version__,
            state=state.name,
            cause=state.cause,
            in_procedure=status.in_procedure if status else False,
            muted=status.muted if status else False,
            colonoscopy=status.colonoscopy if status else True,
            withdrawal_s=status.progress.withdrawal_s if status else None,
            segment=(status.progress.segment or None) if status else None,
            cleansing=_build_cleansing_status(status) if status else None,
            signal=status.video_mode if status and state.name != "no signal" else None,
            fps=round(timing.frames / timing.seconds, 2) if timing else None,
            analysed_fps=round(timing.analysed / timing.seconds, 2) if timing else None,
            video_delay_ms=(
                _build_delay_statistics(timing.video_delay_ms) if timing and timing.frames else None
            ),
            result_delay_ms=(
                _build_delay_statistics(timing.result_delay_ms)
                if timing and timing.analysed
                else None
            ),
            runtime=f"{model.runtime} {model.runtime_version}" if model else None,
            model=model.sha256 if model else None,
            faults=self._list_faults(state, status),
            notices=status.notices if status else (),
            settings_pending=status.settings_pending if status else False,
            clock=self.clock_monitor.get_status(),
            disk=self.disk_monitor.get_status(),
            fingerprint=self.identity_store.fingerprint,
        )

    def _get_state(self, status: VideoStatus | None) -> SystemState:
        if time.monotonic() - self.video.status_received_s > MAX_STATUS_AGE_S:
            return SystemState("off", NOT_RESPONDING)
        return status.state if status else SystemState("off", "starting")

    def _list_faults(self, state: SystemState, status: VideoStatus | None) -> tuple[str, ...]:
        faults = []
        if state.name in ("off", "slow"):
            fault = f"detection is {state.name}"
            faults.append(f"{fault}: {state.cause}" if state.cause else fault)
        elif state.name == "no signal" and state.cause:
            faults.append(f"source: {state.cause}")
        if status:
            faults += [f"{role}: {error}" for role, error in status.device_errors.items()]
            faults += [fault for fault in status.faults if not fault.startswith(USB_NOTICE_PREFIX)]
        faults += [self.settings_store.fallback_notice, self.identity_store.error]
        return tuple(filter(None, faults))
