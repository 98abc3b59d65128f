"""Records every input and output of the debouncer, so that the journal can reproduce it."""

from collections.abc import Callable

from appliance.records.events import FrameBlock
from appliance.records.frame_events import DebouncerConfig, DebouncerInput, DisplayedFrame
from appliance.tracking.debouncer import Debouncer

FRAME_BLOCK_DURATION_US = 500_000


class DebouncerRecorder:
    """A debouncer with the initial `config`, which passes its events to `write_block` in blocks."""

    def __init__(self, config: DebouncerConfig, write_block: Callable[[FrameBlock], None]) -> None:
        self._debouncer = Debouncer(config)
        self._write_block = write_block
        self._block = FrameBlock(self._debouncer.to_state(), [])
        self._block_start_us = 0

    def apply_event(self, event: DebouncerInput) -> None:
        """Apply `event` to the debouncer, and record it."""
        self._debouncer.apply_event(event)
        self._block.events.append(event)

    def display_frame(self, frame_number: int, time_us: int) -> DisplayedFrame:
        """Return and record the markers of the frame `frame_number`, captured at `time_us`."""
        displayed = self._debouncer.display_frame(frame_number, time_us)
        self._block.events.append(displayed)
        if time_us - self._block_start_us >= FRAME_BLOCK_DURATION_US:
            self._block_start_us = time_us
            self.flush()
        return displayed

    def flush(self) -> None:
        """Write the current block if it has events, and start the next."""
        if self._block.events:
            self._write_block(self._block)
            self._block = FrameBlock(self._debouncer.to_state(), [])
