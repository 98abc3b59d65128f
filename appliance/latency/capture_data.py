"""The timestamps that one capture produces. Their analysis needs no devices."""

from dataclasses import dataclass

import numpy as np

from appliance.common.arrays import IntArray


@dataclass(frozen=True, eq=False)
class LatencyCapture:
    """The frames sent and received in one run. Times are nanoseconds on the monotonic clock.

    `cache_indices` and `sent_ns` are indexed by frame number. `received_numbers` and `arrived_ns`
    are indexed by arrival, and omit the frames without a readable code.
    """

    cache_indices: IntArray
    sent_ns: IntArray
    test_frame_numbers: range
    received_numbers: IntArray
    arrived_ns: IntArray
    unreadable_ns: IntArray
    tone_onsets_ns: IntArray | None  # None without a microphone.
    daemon_started_ns: int | None = None  # None unless the rig started the daemon.

    def find_arrivals(self, frame_numbers: range) -> IntArray:
        """Return the arrival indices of the received frames that are among `frame_numbers`."""
        received = self.received_numbers
        return np.flatnonzero((received >= frame_numbers.start) & (received < frame_numbers.stop))
