"""Combines the checks of the video input."""

from typing import NamedTuple

from appliance.common.boxes import Box
from appliance.video.field_faults import FIELD_FAULTS, FieldFaultMonitor
from appliance.video.frame import Frame
from appliance.video.freeze import FROZEN_FAULT, FreezeMonitor
from appliance.video.signal import SignalMonitor, SignalStatus

UNCHANGED_SCREEN_NOTICE = "Screen unchanged: card frozen?"
FEED_FAULTS = (FROZEN_FAULT, *FIELD_FAULTS)  # the causes of a system state that lie in the video


class FeedStatus(NamedTuple):
    """The condition of the video input.

    Attributes:
        signal: Whether the video is missing or still.
        is_screen_frozen: The whole screen has been unchanged for longer than an ordinary freeze.
        field_fault: How the capture card mislays the fields, or an empty string.
    """

    signal: SignalStatus
    is_screen_frozen: bool
    field_fault: str


class FeedMonitor:
    """Derives the `FeedStatus` of a video from its frames and their timestamps."""

    def __init__(self) -> None:
        self._signal_monitor = SignalMonitor()
        self._freeze_monitor = FreezeMonitor()
        self._field_monitor = FieldFaultMonitor()

    def update_status(
        self, frame: Frame, area: Box | None, signal: SignalStatus | None
    ) -> FeedStatus:
        """Return the status after `frame`, with its picture `area` and its `signal`, if known."""
        signal = signal or self._signal_monitor.update_status(frame, area)
        is_frozen = self._freeze_monitor.is_screen_frozen(frame, signal.signal and signal.still)
        field_fault = self._field_monitor.update_fault(frame) if signal.signal else ""
        return FeedStatus(signal, is_frozen, field_fault)
