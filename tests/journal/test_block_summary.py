import zlib

import pytest
from hypothesis import given, strategies

from appliance.common.boxes import Box, Detection
from appliance.common.errors import InputError
from appliance.journal.block_summary import summarize_frame_block
from appliance.records.codec import decode_record, encode_record
from appliance.records.events import FrameBlock
from appliance.records.frame_events import (
    DebouncerConfig,
    DetectionResult,
    DisplayedFrame,
    Marker,
    PauseEvent,
    ResetEvent,
)
from appliance.tracking.debouncer import Debouncer

DEBOUNCER_CONFIG = DebouncerConfig(0.4, 0.5, 60, 200, 300, 3000)
numbers, scores = strategies.integers(0, 2**50), strategies.floats(0, 1)
boxes = strategies.builds(Box, *[strategies.integers(-5, 4000)] * 4)
markers = strategies.lists(strategies.builds(Marker, numbers, boxes, scores), max_size=2)
detections = strategies.lists(strategies.builds(Detection, boxes, scores), max_size=2)
events = strategies.one_of(
    strategies.builds(DisplayedFrame, numbers, numbers, markers, strategies.booleans()),
    strategies.builds(DetectionResult, numbers, numbers, boxes, detections),
    strategies.sampled_from([DEBOUNCER_CONFIG, PauseEvent(True), ResetEvent()]),
)


@given(strategies.lists(events, max_size=8))
def test_block_summary_matches_the_decoded_block(events):
    block = encode_record(FrameBlock(Debouncer(DEBOUNCER_CONFIG).to_state(), events))
    decoded = decode_record("frames", block).events
    displayed = [event for event in decoded if isinstance(event, DisplayedFrame)]
    assert summarize_frame_block(block) == (
        len(displayed),
        sum(isinstance(event, DetectionResult) for event in decoded),
        (displayed[0].time_us, displayed[-1].time_us) if displayed else None,
        [frame for frame in displayed if frame.markers],
    )


@pytest.mark.parametrize("block", [b"junk", zlib.compress(b'{"kind":"shown"}')])
def test_damaged_block_raises_an_error(block):
    with pytest.raises(InputError, match="damaged"):
        summarize_frame_block(block)
