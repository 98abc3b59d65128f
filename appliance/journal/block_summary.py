"""Summary of a frame block by byte search. Decoding every event of a day takes a minute."""

import re
import zlib
from typing import NamedTuple

from pydantic import TypeAdapter

from appliance.records.codec import RecordDecodeError, decompress_block
from appliance.records.frame_events import DisplayedFrame

# These byte strings are part of the stored format. A test compares them with `decode_record`.
DISPLAYED_FRAME_TOKEN = b'"kind":"shown"'
DETECTION_RESULT_TOKEN = b'"kind":"result"'
NON_EMPTY_MARKERS_TOKEN = b'"markers":[['
TIMESTAMP_PATTERN = re.compile(rb'"time_us":(-?\d+)')

_FRAME_LIST_ADAPTER = TypeAdapter(list[DisplayedFrame])


class FrameBlockSummary(NamedTuple):
    """Counts of a block, its first and last frame timestamps, and its frames with markers."""

    frame_count: int
    analysed_count: int
    span_us: tuple[int, int] | None
    marked_frames: list[DisplayedFrame]


def _parse_timestamp(text: bytes, end_index: int) -> int:
    """Return `time_us` of the JSON object that contains `end_index`."""
    match = TIMESTAMP_PATTERN.search(text, text.rfind(b"{", 0, end_index), end_index)
    if not match:
        raise ValueError("a displayed frame has no time_us")
    return int(match[1])


def _parse_marked_frames(text: bytes) -> list[DisplayedFrame]:
    json_objects, end_index = [], 0
    while (index := text.find(NON_EMPTY_MARKERS_TOKEN, end_index)) > 0:
        end_index = text.index(b"}", index) + 1
        json_objects.append(text[text.rfind(b"{", 0, index) : end_index])
    if not json_objects:
        return []
    return _FRAME_LIST_ADAPTER.validate_json(b"[%b]" % b",".join(json_objects))


def summarize_frame_block(block: bytes) -> FrameBlockSummary:
    """Return the summary of the stored `block`. Raise `RecordDecodeError` if it is invalid."""
    try:
        text = decompress_block(block)
        frame_count = text.count(DISPLAYED_FRAME_TOKEN)
        analysed_count = text.count(DETECTION_RESULT_TOKEN)
        if not frame_count:
            return FrameBlockSummary(0, analysed_count, None, [])
        first_us = _parse_timestamp(text, text.find(DISPLAYED_FRAME_TOKEN))
        last_us = _parse_timestamp(text, text.rfind(DISPLAYED_FRAME_TOKEN))
        marked_frames = _parse_marked_frames(text)
    except (zlib.error, ValueError) as error:
        raise RecordDecodeError("a frames record is damaged") from error
    return FrameBlockSummary(frame_count, analysed_count, (first_us, last_us), marked_frames)
