"""The evidence of both networks, camera motion and lesion identity, on scripted results."""

import random
from dataclasses import replace
from itertools import pairwise

import pytest

from appliance.common.boxes import Box, Detection
from appliance.endotest.debouncer_replay import EventSequence, replay_marked_frames
from appliance.records.codec import decode_record, encode_record
from appliance.records.events import FrameBlock
from appliance.records.frame_events import (
    DebouncerConfig,
    DetectionResult,
    DisplayedFrame,
    ResetEvent,
    VerificationResult,
)
from appliance.tracking.algorithms import recompute_frames, restore_debouncer
from appliance.tracking.debouncer import Debouncer
from appliance.tracking.verification_scheduler import VerificationScheduler

AREA, LESION, OTHER_LESION = Box(0, 0, 1000, 1000), Box(450, 450, 550, 550), Box(50, 50, 150, 150)
CONFIG = DebouncerConfig(0.5, 0.85, 60, 120, 300, 3000)
PERIOD_US = 40_000


def create_result(score=None, box=LESION, **fields):
    return DetectionResult(0, 0, AREA, [Detection(box, score)] if score else [], **fields)


def create_events(results, verifier_score=None, delay_frames=0):
    """Return the events of `results` at 25 fps. With a `verifier_score`, as in a cascade."""
    scheduler, events, pending = VerificationScheduler(), [], None
    for frame, result in enumerate(results):
        result = replace(result, frame=frame, time_us=frame * PERIOD_US)
        if verifier_score is not None:
            is_requested = scheduler.add_result(result, pending is not None)
            result = replace(result, verifier="requested" if is_requested else "available")
            if is_requested:
                detections = [Detection(box, verifier_score) for box, _ in result.detections]
                pending = VerificationResult(frame, result.time_us, detections)
        events.append(result)
        if pending and frame >= pending.frame + delay_frames:
            scheduler.add_verification(pending)
            events.append(pending)
            pending = None
        events.append(DisplayedFrame(frame, result.time_us, [], False))
    return events


def display_results(results, **options):
    return list(recompute_frames(Debouncer(CONFIG), create_events(results, **options)))


def get_marked_frames(results, **options):
    return [
        displayed.frame for displayed in display_results(results, **options) if displayed.markers
    ]


def test_weak_detections_accumulate_only_while_the_camera_moves():
    scores = 0.2, 0.35, 0.3, 0.45, 0.25, 0.4, 0.3, 0.35, 0.4, 0.3
    moving = [
        create_result(score, LESION.translate_by(10 * index, 0), shift_xy=(10, 0))
        for index, score in enumerate(scores)
    ]
    assert 4 <= get_marked_frames(moving)[0] < 10
    assert get_marked_frames([create_result(score) for score in scores * 5]) == []


def test_verifier_confirms_a_faint_candidate_and_rejects_a_false_one():
    assert get_marked_frames([create_result(0.1)] * 20, verifier_score=0.9) == list(range(3, 20))
    assert get_marked_frames([create_result(0.9)] * 50, verifier_score=0.06) == []


@pytest.mark.parametrize(("score", "first_frame"), [(0.9, 6), (0.99, 2)])
def test_slow_verifier_delays_all_but_the_highest_scoring_candidates(score, first_frame):
    marked = get_marked_frames([create_result(score)] * 20, verifier_score=0.9, delay_frames=6)
    assert marked == list(range(first_frame, 20))


def test_late_verification_is_credited_to_a_lesion_that_has_moved_since():
    results = [
        create_result(0.3, OTHER_LESION.translate_by(60 * index, 0), shift_xy=(60, 0))
        for index in range(10)
    ]
    displayed = display_results(results, verifier_score=0.9, delay_frames=5)[5]
    assert [marker.box for marker in displayed.markers] == [Box(350, 50, 450, 150)]


def test_marker_follows_the_camera_through_blur_and_ends_when_the_lesion_leaves():
    blur = [create_result(blurred=True, shift_xy=(50, 0))] * 14
    displayed = display_results([create_result(0.9)] * 5 + blur)
    assert displayed[13].markers[0].box == LESION.translate_by(450, 0)  # beyond `hold_ms`
    assert [bool(frame.markers) for frame in displayed[14:]] == [True, False, False, False, False]


def test_verifier_confirms_a_lesion_that_the_proposer_detects_intermittently():
    results = [create_result(0.6), create_result(), create_result()] * 20
    marked = get_marked_frames(results, verifier_score=0.95)
    assert marked[0] < 15
    assert len(marked) > 40


def test_verification_does_not_mark_a_lesion_that_has_gone():
    results = [create_result(0.6)] * 8 + [create_result()] * 30
    assert get_marked_frames(results, verifier_score=0.95, delay_frames=20) == []


def test_weak_candidates_do_not_crowd_out_a_lesion():
    clutter = [Detection(Box(80 * index, 0, 80 * index + 20, 20), 0.06) for index in range(12)]
    crowded = DetectionResult(0, 0, AREA, clutter)
    lesion = replace(crowded, detections=[*clutter, Detection(LESION, 0.99)])
    assert get_marked_frames([crowded] * 5 + [lesion] * 5) == [7, 8, 9]


def test_detections_in_blurred_frames_do_not_renew_a_marker():
    results = [create_result(0.9)] * 5 + [create_result(0.06, blurred=True)] * 50
    assert get_marked_frames(results)[-1] == 19


def test_blurred_frames_confirm_nothing():
    assert get_marked_frames([create_result(0.9, blurred=True)] * 20) == []


@pytest.mark.parametrize(
    ("absent_frames", "box", "track_ids"),
    [(100, LESION, [1]), (150, LESION, [1, 2]), (100, LESION.translate_by(200, 0), [1, 2])],
)
def test_only_a_lesion_that_returns_within_seconds_keeps_its_id_and_is_silent(
    absent_frames, box, track_ids
):
    results = [create_result(0.9)] * 5 + [create_result()] * absent_frames
    displayed = display_results(results + [create_result(0.9, box)] * 5)
    assert displayed[-1].markers[0].track == track_ids[-1]
    assert [frame.markers[0].track for frame in displayed if frame.alert] == track_ids


def test_reset_lets_the_next_marker_alert():
    events = create_events([create_result(0.9)] * 10)
    events.insert(10, ResetEvent())
    assert [
        frame.frame for frame in recompute_frames(Debouncer(CONFIG), events) if frame.alert
    ] == [2, 7]


def create_random_results(seed):
    rng, results = random.Random(seed), []
    while len(results) < 1500:
        box, peak = LESION.translate_by(rng.randint(-400, 400), 0), rng.choice((0.1, 0.2, 0.4, 0.9))
        results += [create_result()] * rng.choice((1, 4, 8, 60))
        results += [
            create_result(
                round(rng.uniform(0.05, peak), 3), box, shift_xy=(rng.randint(-20, 20), 0)
            )
            for _ in range(rng.randint(1, 30))
        ]
    return results


def test_verification_rate_is_bounded_and_a_new_candidate_is_verified_immediately():
    events = create_events(create_random_results(0), verifier_score=0.2)
    times_us = [event.time_us for event in events if isinstance(event, VerificationResult)]
    assert 30 < len(times_us) <= 4 + 3 * events[-1].time_us / 1e6
    assert min(later - earlier for earlier, later in pairwise(times_us)) >= 75_000
    events = create_events([create_result()] * 9 + [create_result(0.06)], verifier_score=0.9)
    assert [event.frame for event in events if isinstance(event, VerificationResult)] == [9]


@pytest.mark.parametrize("verifier_score", [None, 0.15, 0.6])
def test_stored_state_and_skipped_bursts_give_the_same_markers(verifier_score):
    events = create_events(create_random_results(1), verifier_score, delay_frames=3)
    expected = list(recompute_frames(Debouncer(CONFIG), events))
    state, restored = Debouncer(CONFIG).to_state(), []
    for start in range(0, len(events), 25):
        block = decode_record(
            "frames", encode_record(FrameBlock(state, events[start : start + 25]))
        )
        restored += recompute_frames(
            debouncer := restore_debouncer(block.initial_state), block.events
        )
        state = debouncer.to_state()
    assert restored == expected
    marked = list(
        replay_marked_frames([EventSequence(Debouncer(CONFIG).to_state(), events)], CONFIG)
    )
    assert marked
    assert marked == [frame for frame in expected if frame.markers]
