"""Tracking, confirmation and alert timing, on scripted detections."""

from dataclasses import replace
from itertools import pairwise

import pytest

from appliance.common.boxes import Box, Detection
from appliance.detection.model_card import ScoreThresholds
from appliance.records.frame_events import DetectionResult, PauseEvent, ResetEvent
from appliance.settings import schema
from appliance.tracking.debouncer import Debouncer

AREA, LESION, OTHER_LESION = (
    Box(0, 0, 1200, 1000),
    Box(100, 400, 200, 500),
    Box(900, 100, 1000, 200),
)
THRESHOLDS = ScoreThresholds(sensitive=0.3, balanced=0.4, quiet=0.5, confident=0.7)
BALANCED = schema.DetectionSettings().build_debouncer_config(THRESHOLDS)

parametrize_frame_rates = pytest.mark.parametrize("fps", [25, 30, 60])


def run_debouncer(get_detections, duration_s, fps=30, config=BALANCED, delay_frames=0):
    """Return the displayed frames. `get_detections` gives the detections at a time in ms."""
    debouncer, displayed = Debouncer(config), []
    times_us = [round(number * 1e6 / fps) for number in range(round(duration_s * fps))]
    for number, time_us in enumerate(times_us):
        if (analysed_number := number - delay_frames) >= 0:
            debouncer.apply_event(
                DetectionResult(
                    analysed_number,
                    times_us[analysed_number],
                    AREA,
                    get_detections(times_us[analysed_number] / 1000),
                )
            )
        displayed.append(debouncer.display_frame(number, time_us))
    return displayed


def create_scene(*spans_ms, score=0.9, box=LESION):
    """Return a function of the time in ms that detects `box` with `score` during `spans_ms`."""
    return lambda time_ms: [
        Detection(box, score) for start, end in spans_ms if start <= time_ms < end
    ]


def create_distinct_lesions(*spans_ms):
    """Return a scene in which each of `spans_ms` shows a lesion far from the two before it."""
    boxes = LESION, OTHER_LESION, Box(900, 800, 1000, 900)
    scenes = [create_scene(span, box=boxes[index % 3]) for index, span in enumerate(spans_ms)]
    return lambda time_ms: [detection for scene in scenes for detection in scene(time_ms)]


def get_marked_times_ms(displayed):
    return [frame.time_us / 1000 for frame in displayed if frame.markers]


def get_alert_times_s(displayed):
    return [frame.time_us / 1e6 for frame in displayed if frame.alert]


@parametrize_frame_rates
@pytest.mark.parametrize(("score", "expected_delay_ms"), [(0.9, 60), (0.5, 120)])
def test_confident_lesion_is_marked_sooner_than_a_doubtful_one(fps, score, expected_delay_ms):
    first_marker_ms = get_marked_times_ms(
        run_debouncer(create_scene((1000, 2000), score=score), 2, fps)
    )[0]
    assert expected_delay_ms - 0.01 <= first_marker_ms - 1000 < expected_delay_ms + 1000 / fps


@parametrize_frame_rates
@pytest.mark.parametrize(("score", "length_ms"), [(0.9, 55), (0.5, 115), (0.39, 1500)])
def test_brief_or_weak_detection_is_never_marked(fps, score, length_ms):
    assert not get_marked_times_ms(
        run_debouncer(create_scene((1000, 1000 + length_ms), score=score), 3, fps)
    )


def test_confident_lesion_is_marked_within_100_ms_at_60_fps_with_results_one_frame_late():
    assert (
        get_marked_times_ms(run_debouncer(create_scene((1000, 2000)), 2, 60, delay_frames=1))[0]
        < 1090
    )


def test_lesion_at_the_threshold_is_marked_within_120_ms_at_25_fps():
    assert (
        get_marked_times_ms(
            run_debouncer(create_scene((1000, 2000), score=THRESHOLDS.balanced), 2, 25)
        )[0]
        <= 1120
    )


def test_confirmation_requires_at_least_two_results():
    instant_config = replace(BALANCED, confirm_confident_ms=0, confirm_doubtful_ms=0)
    assert not get_marked_times_ms(
        run_debouncer(create_scene((1000, 1100)), 3, fps=2, config=instant_config)
    )
    assert get_marked_times_ms(
        run_debouncer(create_scene((1000, 1600)), 3, fps=2, config=instant_config)
    ) == [1500]


@parametrize_frame_rates
def test_marker_bridges_a_short_gap_and_ends_after_the_hold_time(fps):
    displayed = run_debouncer(create_scene((0, 1000), (1280, 2000)), 3, fps)
    frames = [frame.frame for frame in displayed if frame.markers]
    assert frames == list(range(frames[0], frames[-1] + 1))
    assert {marker.track for frame in displayed for marker in frame.markers} == {1}
    assert get_marked_times_ms(displayed)[-1] == pytest.approx(2300, abs=2000 / fps)


@parametrize_frame_rates
def test_lesion_detected_in_alternate_frames_is_marked(fps):
    displayed = run_debouncer(
        lambda time_ms: [Detection(LESION, 0.9)] * (round(time_ms * fps / 1000) % 2), 1, fps
    )
    assert get_marked_times_ms(displayed)[0] < 300


def test_marker_is_retained_below_the_marking_score():
    displayed = run_debouncer(lambda time_ms: [Detection(LESION, 0.9 if time_ms < 500 else 0.3)], 2)
    assert displayed[-1].markers


@parametrize_frame_rates
@pytest.mark.parametrize("delay_frames", [0, 1])
def test_marker_tracks_a_small_fast_lesion(fps, delay_frames):
    def get_lesion_box(time_ms):
        return Box(0, 400, 60, 460).translate_by(2 * time_ms, 0)

    displayed = run_debouncer(
        lambda time_ms: [Detection(get_lesion_box(time_ms), 0.9)],
        0.55,
        fps,
        delay_frames=delay_frames,
    )
    settled_frames = [frame for frame in displayed if frame.time_us > 200_000]
    assert all([marker.track for marker in frame.markers] == [1] for frame in settled_frames)
    assert all(
        frame.markers[0].box.compute_iou(get_lesion_box(frame.time_us / 1000)) > 0.85
        for frame in settled_frames
    )


def test_two_boxes_of_one_lesion_give_one_marker():
    displayed = run_debouncer(
        lambda time_ms: [Detection(LESION, 0.9), Detection(LESION.expand_by(60), 0.8)], 1
    )
    assert [marker.box for marker in displayed[-1].markers] == [LESION]


def test_lesion_is_marked_at_half_a_frame_per_second():
    assert get_marked_times_ms(run_debouncer(create_scene((0, 9000)), 8, fps=0.5)) == [
        2000,
        4000,
        6000,
    ]


def test_box_jitter_is_smoothed():
    def get_detections(time_ms):
        return [Detection(LESION.translate_by(2 if round(time_ms * 0.06) % 2 else -2, 0), 0.9)]

    edges = [frame.markers[0].box.x1 for frame in run_debouncer(get_detections, 1, 60)[30:]]
    assert max(edges) - min(edges) <= 2


def test_each_lesion_is_confirmed_on_its_own_evidence():
    displayed = run_debouncer(
        lambda time_ms: (
            create_scene((0, 2000))(time_ms)
            + create_scene((500, 540), (1000, 2000), box=OTHER_LESION)(time_ms)
        ),
        2,
    )
    assert len(displayed[20].markers) == 1
    assert [(marker.track, marker.box) for marker in displayed[-1].markers] == [
        (1, LESION),
        (2, OTHER_LESION),
    ]


def test_distant_detections_are_not_associated():
    corners = [LESION, OTHER_LESION, Box(900, 800, 1000, 900), Box(400, 50, 500, 150)]
    assert not get_marked_times_ms(
        run_debouncer(lambda time_ms: [Detection(corners[round(time_ms / 40) % 4], 0.9)], 2, 25)
    )


def test_alert_requires_three_seconds_without_a_marker():
    displayed = run_debouncer(create_distinct_lesions((0, 1000), (4000, 5000), (8500, 9000)), 10)
    assert get_alert_times_s(displayed) == pytest.approx([0.067, 8.567], abs=0.001)


def test_frequent_alerts_back_off_but_markers_do_not():
    frequent_spans_ms = [(start, start + 300) for start in range(0, 120_000, 4000)]
    displayed = run_debouncer(
        create_distinct_lesions(*frequent_spans_ms, (200_000, 200_300), (204_000, 204_300)), 205, 25
    )
    gaps = [round(b - a) for a, b in pairwise(get_alert_times_s(displayed))]
    assert len({marker.track for frame in displayed for marker in frame.markers}) == 32
    assert gaps[:3] == [4, 4, 4]
    assert min(gaps[3:6]) >= 12
    assert len(gaps) < 15
    assert gaps[-1] == 4


def test_result_older_than_200_ms_is_not_drawn():
    assert get_marked_times_ms(run_debouncer(create_scene((0, 2000)), 2, 25, delay_frames=5))
    assert not get_marked_times_ms(run_debouncer(create_scene((0, 2000)), 2, 25, delay_frames=6))


@pytest.mark.parametrize("event", [PauseEvent(True), ResetEvent()])
def test_pause_or_reset_removes_markers_immediately(event):
    debouncer = Debouncer(BALANCED)
    for number in range(3):
        debouncer.apply_event(
            DetectionResult(number, number * 40_000, AREA, [Detection(LESION, 0.9)])
        )
    assert debouncer.display_frame(2, 80_000).markers
    debouncer.apply_event(event)
    assert not debouncer.display_frame(3, 120_000).markers


def test_presets_are_ordered_by_marking_delay():
    first_marker_times_ms = [
        get_marked_times_ms(
            run_debouncer(
                create_scene((0, 1000), score=0.6),
                1,
                60,
                schema.DetectionSettings(preset=name).build_debouncer_config(THRESHOLDS),
            )
        )[0]
        for name in ("sensitive", "balanced", "quiet")
    ]
    assert first_marker_times_ms[0] < first_marker_times_ms[1] < first_marker_times_ms[2]
