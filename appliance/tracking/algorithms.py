"""Recomputation of a journal, by the algorithm version that wrote it."""

from collections.abc import Iterable, Iterator

from appliance.records.debouncer_state import DebouncerState, DebouncerStateV1
from appliance.records.frame_events import DisplayedFrame, FrameEvent
from appliance.tracking.debouncer import Debouncer
from appliance.tracking.v1.debouncer import DebouncerV1

AnyDebouncer = Debouncer | DebouncerV1


def restore_debouncer(state: DebouncerState) -> AnyDebouncer:
    """Return a debouncer in `state`, of the algorithm version that wrote `state`."""
    if isinstance(state, DebouncerStateV1):
        return DebouncerV1(state)
    return Debouncer.from_state(state)


def recompute_frames(
    debouncer: AnyDebouncer, events: Iterable[FrameEvent]
) -> Iterator[DisplayedFrame]:
    """Yield what `debouncer` displays for each frame in `events`, ignoring the recorded markers."""
    for event in events:
        if isinstance(event, DisplayedFrame):
            yield debouncer.display_frame(event.frame, event.time_us)
        else:
            debouncer.apply_event(event)
