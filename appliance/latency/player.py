"""Playback of the stimulus at a constant frame rate, on its own thread."""

import threading
import time
from collections.abc import Iterator
from itertools import cycle

from appliance.common.errors import DeviceError
from appliance.latency.endpoints import RigVideoOutput
from appliance.latency.frame_code import write_frame_code
from appliance.latency.stimulus import Stimulus

# A frame is copied this many periods before it is due, when the appliance has finished the last.
COPY_LEAD_PERIODS = 0.25
# A late frame delays the following ones, because a burst would make the appliance drop frames.
MIN_INTERVAL_PERIODS = 0.75
JOIN_TIMEOUT_S = 1


def _sleep_until(time_ns: float) -> None:
    time.sleep(max(0.0, time_ns - time.monotonic_ns()) / 1e9)


class StimulusPlayer:
    """Plays `stimulus` on `output` from construction until `stop`, which also closes `output`.

    `cache_indices` and `sent_ns` are indexed by frame number. `test_frame_numbers` is None until
    the warm-up has ended. `error` is the device error that stopped the playback, if any.
    """

    def __init__(self, output: RigVideoOutput, stimulus: Stimulus) -> None:
        self.cache_indices: list[int] = []
        self.sent_ns: list[int] = []
        self.test_frame_numbers: range | None = None
        self.error: DeviceError | None = None
        self.is_warming_up = True
        self._output = output
        self._stimulus = stimulus
        self._is_playing = True
        self._thread = threading.Thread(target=self._play_frames, daemon=True)
        self._thread.start()

    def end_warm_up(self) -> None:
        """Continue with the lead-in and the test sequence."""
        self.is_warming_up = False

    def stop(self) -> None:
        """Stop the playback and close the output."""
        self._is_playing = False
        self._thread.join(JOIN_TIMEOUT_S)
        self._output.close()  # This also releases a thread that is blocked in the device.
        self._thread.join(JOIN_TIMEOUT_S)

    def _iterate_cache_indices(self) -> Iterator[int]:
        stimulus = self._stimulus
        for cache_index in cycle(stimulus.warm_up):
            if not self.is_warming_up:
                break
            yield cache_index
        first_number = len(self.cache_indices) + len(stimulus.lead_in)
        self.test_frame_numbers = range(first_number, first_number + len(stimulus.test_sequence))
        yield from stimulus.lead_in
        yield from stimulus.test_sequence
        yield from cycle(stimulus.lead_in)

    def _play_frames(self) -> None:
        period_ns = 1e9 / self._stimulus.mode.fps
        due_ns = float(time.monotonic_ns())
        for frame_number, cache_index in enumerate(self._iterate_cache_indices()):
            if not self._is_playing:
                return
            _sleep_until(due_ns - COPY_LEAD_PERIODS * period_ns)
            with self._output.open_canvas() as canvas:
                canvas[:] = self._stimulus.frame_cache[cache_index]
                write_frame_code(canvas, frame_number)
            self.cache_indices.append(cache_index)
            _sleep_until(due_ns)
            due_ns = max(due_ns + period_ns, time.monotonic_ns() + MIN_INTERVAL_PERIODS * period_ns)
            try:
                self.sent_ns.append(self._output.send_frame())
            except DeviceError as error:
                self.error = error
                return
