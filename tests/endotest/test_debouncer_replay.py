"""Replay with another configuration equals a debouncer that had that configuration."""

from dataclasses import replace

import numpy as np
import pytest

from appliance.common.boxes import Box, Detection
from appliance.endotest.debouncer_replay import replay_marked_frames, split_event_sequences
from appliance.journal.reading import iter_displayed_frames
from appliance.pipeline.debouncer_recorder import DebouncerRecorder
from appliance.records.frame_events import DebouncerConfig, DetectionResult, PauseEvent, ResetEvent
from tests.support.scoring_data import DEBOUNCER_CONFIG, FRAME_PERIOD_US, LESION_BOX, SOURCE_FRAME

CONTROL_EVENTS = (PauseEvent(True), PauseEvent(False), PauseEvent(False), ResetEvent())


def generate_random_events(seed):
    """Return each frame's events: detection bursts, late and missing results, pauses, resets."""
    rng = np.random.default_rng(seed)
    events_by_frame, base_score = [], 0.0
    for frame in range(600):
        if rng.random() < 0.08:
            base_score = rng.choice([0.1, 0.1, 0.4, 0.8])
        result_frame = max(0, frame - int(rng.choice([0, 0, 0, 1, 3])))
        box = Box(*LESION_BOX).translate_by(*rng.integers(-9, 9, 2).tolist())
        detection = Detection(box, round(base_score + rng.random() / 5, 2))
        events = []
        if rng.random() < 0.85:
            time_us = result_frame * FRAME_PERIOD_US
            events.append(DetectionResult(result_frame, time_us, SOURCE_FRAME.bounds, [detection]))
        if rng.random() < 0.02:
            events.append(CONTROL_EVENTS[rng.integers(len(CONTROL_EVENTS))])
        if frame % 50 == 0:
            events.append(PauseEvent(False))
        events_by_frame.append(events)
    return events_by_frame


def record_blocks(events_by_frame, config):
    blocks = []
    recorder = DebouncerRecorder(config, blocks.append)
    for frame, events in enumerate(events_by_frame):
        for event in events:
            recorder.apply_event(event)
        recorder.display_frame(frame, frame * FRAME_PERIOD_US)
    recorder.flush()
    return blocks


def get_marked_frames(blocks):
    return [frame for frame in iter_displayed_frames(blocks) if frame.markers]


@pytest.mark.parametrize("seed", range(4))
def test_replay_with_another_config_equals_a_run_with_that_config(seed):
    other_config = DebouncerConfig(0.25 + seed / 10, 0.6, 40 * seed, 150, 100 * seed, 3000)
    blocks = record_blocks(generate_random_events(seed), DEBOUNCER_CONFIG)
    expected = get_marked_frames(record_blocks(generate_random_events(seed), other_config))
    assert expected
    assert expected != get_marked_frames(blocks)
    assert list(replay_marked_frames(split_event_sequences(blocks), other_config)) == expected


def test_replay_with_the_recorded_config_applies_recorded_changes():
    events_by_frame = generate_random_events(9)
    events_by_frame[300].append(replace(DEBOUNCER_CONFIG, mark_score=0.15))
    blocks = record_blocks(events_by_frame, DEBOUNCER_CONFIG)
    sequences = split_event_sequences(blocks)
    assert list(replay_marked_frames(sequences, None)) == get_marked_frames(blocks)
    assert list(replay_marked_frames(sequences, DEBOUNCER_CONFIG)) != get_marked_frames(blocks)
