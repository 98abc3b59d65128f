"""The system state, which the status strip, the fault tone, the journal and `status` all report."""

from collections import deque
from typing import NamedTuple

from appliance.records.enums import SystemState
from appliance.records.frame_events import MAX_RESULT_AGE_US
from appliance.video.freeze import FROZEN_FAULT

RESULT_TIMEOUT_US = 450_000  # so that the strip shows `off` within 500 ms
MIN_ANALYSED_FRACTION = 1 / 3
FRACTION_WINDOW_FRAMES = 60
MIN_SLOW_DURATION_US = 1_000_000  # without it, a detector near the limit makes the strip flash
FAULT_RECOVERY_US = 5_000_000  # a fault that returns sooner is the same fault, and has no tone

# Causes of the `off` state. They are stored in the journal, and readers compare them.
STARTING_CAUSE = "starting"
TIMEOUT_CAUSE = "no timely result"


class DetectorHealth(NamedTuple):
    """What the supervisor of the detector knows about it.

    Attributes:
        is_starting: The detector is loading, and has not yet returned a result.
        fault: Why the detector failed, or an empty string.
    """

    is_starting: bool = False
    fault: str = ""


HEALTHY_DETECTOR = DetectorHealth()


class SystemConditions(NamedTuple):
    """The inputs of the system state, apart from the timing of results.

    Attributes:
        has_signal: The source delivers video.
        is_still: The picture area does not move.
        is_paused: Markers are suppressed.
        pause_cause: The reason for that, if it is not a timed pause.
        detector: The health of the detector.
        is_frozen: The capture card repeats one frame.
        field_fault: How the capture card mislays the fields, or an empty string.
    """

    has_signal: bool
    is_still: bool
    is_paused: bool
    pause_cause: str
    detector: DetectorHealth
    is_frozen: bool = False
    field_fault: str = ""


def compute_system_state(
    conditions: SystemConditions, result_age_us: int | None, is_starting: bool, is_slow: bool
) -> SystemState:
    """Return the state for `conditions` and the age of the last usable result, if there is one.

    `is_starting` means that the detector has not had time for a result, and `is_slow` that its
    results have recently been few or stale.
    """
    if not conditions.has_signal:
        return SystemState("no signal")
    if conditions.is_frozen:
        return SystemState("no signal", FROZEN_FAULT)
    if conditions.is_paused:
        return SystemState("paused", conditions.pause_cause)
    if conditions.detector.fault:
        return SystemState("off", conditions.detector.fault)
    if conditions.field_fault:
        return SystemState("off", conditions.field_fault)
    if result_age_us is None or result_age_us >= RESULT_TIMEOUT_US:
        return SystemState("off", STARTING_CAUSE if is_starting else TIMEOUT_CAUSE)
    if is_slow:
        return SystemState("slow")
    return SystemState("still picture" if conditions.is_still else "detecting")


class SystemStateMonitor:
    """Tracks the timing of results, and derives the state and the fault tone for each frame.

    Attributes:
        state: The state of the last frame, or None before the first.
        result_count: The number of detection results so far.
    """

    def __init__(self) -> None:
        self.state: SystemState | None = None
        self.result_count = 0
        self._result_counts: deque[int] = deque([0], maxlen=FRACTION_WINDOW_FRAMES + 1)
        self._newest_result_us: int | None = None
        self._usable_result_us: int | None = None
        self._slow_until_us = 0
        self._last_idle_us = 0
        self._last_fault_us: int | None = None
        self._fault_start_us = 0

    def add_result(self, time_us: int) -> None:
        """Count the result of the frame captured at `time_us`.

        Results count during a pause too, so a healthy detector is never `off` when a pause ends.
        """
        self.result_count += 1
        self._newest_result_us = max(time_us, self._newest_result_us or 0)

    def has_timely_result(self, now_us: int) -> bool:
        """Return whether a usable result is less than `RESULT_TIMEOUT_US` old at `now_us`."""
        usable_us = self._usable_result_us
        return usable_us is not None and now_us - usable_us < RESULT_TIMEOUT_US

    def is_starting(self, now_us: int, detector: DetectorHealth) -> bool:
        """Return whether, at `now_us`, `detector` has not had time for its first result.

        The first result after a start, a pause or a loss of signal can be late because the caches
        are cold. That alone is not a fault.
        """
        return detector.is_starting or now_us - self._last_idle_us < RESULT_TIMEOUT_US

    def update_state(self, now_us: int, conditions: SystemConditions) -> SystemState:
        """Return the state of the frame at `now_us`, given `conditions`."""
        if self.state and self.state.name in ("off", "paused", "no signal"):
            self._result_counts.clear()
            self._slow_until_us = 0
        self._result_counts.append(self.result_count)
        age_us = self._update_result_age(now_us)
        is_stale = age_us is not None and age_us > MAX_RESULT_AGE_US
        if is_stale or self._get_analysed_fraction() < MIN_ANALYSED_FRACTION:
            self._slow_until_us = now_us + MIN_SLOW_DURATION_US
        is_starting = self.is_starting(now_us, conditions.detector)
        is_slow = now_us < self._slow_until_us
        self.state = compute_system_state(conditions, age_us, is_starting, is_slow)
        if self.state.name in ("no signal", "paused") or conditions.detector.is_starting:
            self._last_idle_us = now_us
        return self.state

    def update_fault(self, now_us: int, is_signal_required: bool) -> bool:
        """Return whether a new fault starts at `now_us`, and so needs a tone.

        `no signal` is a fault only if `is_signal_required`.
        """
        assert self.state is not None
        is_off = self.state.name == "off" and self.state.cause != STARTING_CAUSE
        if not is_off and not (self.state.name == "no signal" and is_signal_required):
            return False
        is_new = self._last_fault_us is None or now_us - self._last_fault_us > FAULT_RECOVERY_US
        self._last_fault_us = now_us
        if is_new:
            self._fault_start_us = now_us
        return is_new

    def rearm_fault_tone(self, min_duration_us: int = FAULT_RECOVERY_US) -> None:
        """Let the current fault sound again, if it has lasted for `min_duration_us`."""
        last_us = self._last_fault_us
        if last_us is not None and last_us - self._fault_start_us >= min_duration_us:
            self._last_fault_us = None

    def _update_result_age(self, now_us: int) -> int | None:
        # A result that is stale on arrival is never drawn, so it is not usable.
        newest_us = self._newest_result_us
        if newest_us is not None and now_us - newest_us <= MAX_RESULT_AGE_US:
            self._usable_result_us = newest_us
        return None if self._usable_result_us is None else now_us - self._usable_result_us

    def _get_analysed_fraction(self) -> float:
        counts = self._result_counts
        # Until the window is full, its missing frames count as analysed.
        missing_count = FRACTION_WINDOW_FRAMES + 1 - len(counts)
        return (counts[-1] - counts[0] + missing_count) / FRACTION_WINDOW_FRAMES
