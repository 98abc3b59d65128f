"""The journal, the system state, the tones and the rendering of `FramePipeline`."""

from contextlib import closing

import numpy as np
import pytest

from appliance.common.boxes import Box, Detection
from appliance.journal.reading import (
    iter_displayed_frames,
    read_records,
    recompute_displayed_frames,
)
from appliance.journal.store import Journal, get_procedure_path
from appliance.pipeline.frame_pipeline import FramePipeline
from appliance.pipeline.system_state import DetectorHealth
from appliance.procedure.commands import ScheduledCommand
from appliance.records.events import GapRecord
from appliance.settings.parsing import override_settings
from appliance.settings.schema import Settings
from appliance.video.convert import convert_rgb_to_frame
from appliance.video.frame import PLANE_LAYOUTS
from appliance.video.signal import LIVE_SIGNAL
from tests.support.pipeline_driver import (
    BLACK_FRAME,
    FROZEN_SIGNAL,
    LESION,
    NO_SIGNAL,
    THRESHOLDS,
    PipelineDriver,
    create_analysis,
    create_frame,
)


def generate_irregular_analyses(seed, frame_count):
    """Return the analyses delivered with each frame. Some are late, reordered or missing."""
    rng = np.random.default_rng(seed)
    centres = rng.uniform(300, 700, (3, 2))
    delivered = [[] for _ in range(frame_count + 14)]
    for number in range(frame_count):
        centres = (centres + rng.normal(0, 9, (3, 2))).clip(100, 700)
        detections = []
        for index, (x, y) in enumerate(centres.tolist()):
            if (number // 40 + 3 * index) % 13 < 2:
                box = Box(x + 400, y - 60, x + 500, y).round_coordinates()
                detections.append(Detection(box, round(rng.uniform(0.1, 1), 3)))
        if rng.random() > 0.25:
            delay = rng.choice([0, 1, 1, 2, 14])
            delivered[number + delay].append(create_analysis(number, detections))
    return delivered[:frame_count]


@pytest.mark.parametrize("seed", range(5))
def test_journal_reproduces_displayed_frames_with_late_and_missing_results(seed, tmp_path):
    pipeline = FramePipeline(Settings(), THRESHOLDS, single_procedure=True)
    other_mode = convert_rgb_to_frame(np.zeros((720, 1280, 3), np.uint8), "NV12")
    command_names = {300: "pause", 330: "resume"}
    displayed = []
    with closing(Journal(tmp_path, durable=False)) as journal:
        journal.open_procedure()
        for number, analyses in enumerate(generate_irregular_analyses(seed, 1500)):
            frame = create_frame(number, BLACK_FRAME if number < 900 else other_mode)
            name = command_names.get(number)
            commands = [ScheduledCommand(frame.time_us, name)] if name else []
            if number == 600:
                values = {"detection.hold_ms": 100}
                pipeline.request_settings(override_settings(Settings(), values), values.keys())
            output = pipeline.process_frame(frame, analyses, commands, health=LIVE_SIGNAL)
            displayed.append(output.displayed)
            for record in output.records:
                journal.write(record)
        for record in pipeline.flush_records():
            journal.write(record)

    records = list(read_records(get_procedure_path(tmp_path, 1)))
    kinds = {event.kind for record in records for event in getattr(record, "events", ())}
    assert kinds == {"result", "shown", "pause", "tuning", "reset"}
    assert 300 < sum(bool(frame.markers) for frame in displayed) < 1200
    assert list(iter_displayed_frames(records)) == displayed
    assert list(recompute_displayed_frames(records)) == displayed
    with_gap = [*records[:20], GapRecord(5, 0), *records[30:]]
    assert list(recompute_displayed_frames(with_gap)) == list(iter_displayed_frames(with_gap))


def test_recomputation_uses_detections_and_not_recorded_markers():
    driver = PipelineDriver()
    driver.run_frames(50, detections=[LESION])
    for block in driver.get_records("frames"):
        for event in block.events:
            if event.kind == "result":
                event.detections.clear()
    assert any(frame.markers for frame in iter_displayed_frames(driver.records))
    assert not any(frame.markers for frame in recompute_displayed_frames(driver.records))


@pytest.mark.parametrize(
    ("command", "conditions", "expected_state", "expected_tones"),
    [
        (None, {"stride": 2}, "detecting", []),
        (None, {"stride": 4}, "slow", []),
        (None, {"stride": 0}, "off", ["fault"]),
        ("mute", {"stride": 0}, "off", ["fault"]),
        (None, {"stride": 0, "detector": DetectorHealth(is_starting=True)}, "off", []),
        (None, {"detector": DetectorHealth(fault="stopped")}, "off", ["fault"]),
        (None, {"health": FROZEN_SIGNAL}, "still picture", []),
        (None, {"health": NO_SIGNAL}, "no signal", ["fault"]),
        ("end", {"health": NO_SIGNAL}, "no signal", []),
        ("pause", {"stride": 0}, "paused", []),
    ],
)
def test_conditions_determine_state_and_tone(command, conditions, expected_state, expected_tones):
    driver = PipelineDriver()
    assert driver.run_frames(50).state.name == "detecting"
    if command:
        driver.send_command(command)
    assert driver.run_frames(400, **conditions).state.name == expected_state
    assert driver.get_tones() == expected_tones


def test_blank_section_of_a_recording_has_no_fault_tone():
    driver = PipelineDriver(single_procedure=True)
    driver.run_frames(50)
    assert driver.run_frames(100, health=NO_SIGNAL).state.name == "no signal"
    assert driver.get_tones() == []


def test_state_is_off_after_half_a_second_without_results():
    driver = PipelineDriver()
    driver.run_frames(50)
    states = [driver.run_frames(count, stride=0).state.name for count in (10, 1, 14)]
    assert states == ["detecting", "slow", "off"]


def test_results_at_the_age_limit_give_a_stable_slow_state():
    driver = PipelineDriver()
    driver.run_frames(50)
    for number in range(50, 300):
        driver.process_frame([create_analysis(number - 10)] if number % 2 == 0 else [])
    assert driver.get_state_names() == ["detecting", "slow"]


@pytest.mark.parametrize("single_procedure", [False, True])
@pytest.mark.parametrize("stride", [1, 2, 3])
def test_expiring_pause_gives_no_off_state_or_fault_tone(single_procedure, stride):
    driver = PipelineDriver("overlay.pause_s=1", single_procedure=single_procedure)
    driver.run_frames(51, stride)
    driver.send_command("pause")
    driver.run_frames(150, stride)
    assert driver.get_state_names() == ["detecting", "paused", "detecting"]
    assert driver.get_tones() == []


def test_detector_that_stopped_during_a_pause_is_a_fault_after_it():
    driver = PipelineDriver("overlay.pause_s=1")
    driver.run_frames(50)
    driver.send_command("pause")
    assert driver.run_frames(80, stride=0).state == ("off", "no timely result")
    assert driver.get_tones() == ["fault"]


def test_intermittent_fault_sounds_once_and_a_new_fault_sounds_again():
    driver = PipelineDriver()
    for healthy_count in (50, 50, 50, 400):
        driver.run_frames(healthy_count)
        driver.run_frames(50, stride=0)
    assert driver.get_tones() == ["fault", "fault"]


@pytest.mark.parametrize(
    ("command", "conditions", "expected_tones"),
    [
        (None, {}, ["polyp"]),
        ("mute", {}, []),
        ("end", {"in_body": False}, []),
        (None, {"health": FROZEN_SIGNAL}, []),
    ],
)
def test_suppressed_polyp_tone_keeps_the_marker(command, conditions, expected_tones):
    driver = PipelineDriver()
    driver.run_frames(1)
    if command:
        driver.send_command(command)
    assert driver.run_frames(20, detections=[LESION], **conditions).displayed.markers
    assert driver.get_tones() == expected_tones


def test_procedure_opens_without_a_scene_only_after_the_detector_has_failed():
    driver = PipelineDriver()
    driver.run_frames(100, stride=0, detector=DetectorHealth(is_starting=True))
    driver.run_frames(100, stride=0, health=NO_SIGNAL)
    driver.run_frames(10, stride=0)
    assert driver.boundaries == []
    driver.run_frames(1, stride=0, detector=DetectorHealth(fault="stopped"))
    assert driver.boundaries == ["open"]


def test_frames_are_recordable_only_while_the_scene_is_known_to_be_in_the_body():
    driver = PipelineDriver()
    assert driver.run_frames(5).is_recordable
    assert not driver.run_frames(5, in_body=False).is_recordable
    driver.run_frames(5)
    driver.send_command("pause")
    output = driver.run_frames(2, stride=0, detector=DetectorHealth(fault="stopped"))
    assert (output.state.name, output.is_recordable) == ("paused", False)


def test_deferred_settings_apply_between_two_adjacent_procedures():
    driver = PipelineDriver()
    driver.run_frames(5)
    driver.pipeline.request_settings(override_settings(Settings(), {"detection.preset": "quiet"}))
    driver.press_keys("caecum")
    driver.run_frames(5)
    assert driver.get_records("settings") == []
    driver.press_keys("start")
    kinds = [getattr(record, "kind", record) for record in driver.run_frames(1).records]
    assert kinds[kinds.index("close") : kinds.index("open") + 1].count("settings") == 1
    assert driver.pipeline.snapshot.active.detection.preset == "quiet"


@pytest.mark.parametrize("pixel_format", PLANE_LAYOUTS)
def test_rendering_changes_only_the_marker_and_the_margin(pixel_format):
    image = np.random.default_rng(0).integers(0, 255, (720, 1280, 3), np.uint8)
    source = convert_rgb_to_frame(image, pixel_format)
    driver, canvas = PipelineDriver(), source.copy()
    lesion_box = LESION.box.translate_by(1, 1)
    output = driver.run_frames(20, detections=[Detection(lesion_box, 0.9)])
    driver.pipeline.render_frame(source, canvas, output, "12:00:00", ("Muted",))

    def is_unchanged(box):
        return all(map(np.array_equal, canvas.crop_planes(box), source.crop_planes(box)))

    marker = LESION.box.expand_by(10)
    assert is_unchanged(lesion_box)
    assert not is_unchanged(marker)
    assert not is_unchanged(Box(0, 0, 400, 720))
    assert is_unchanged(Box(400, 0, 1280, marker.y1))
    assert is_unchanged(Box(400, marker.y2, 1280, 720))
    assert is_unchanged(Box(400, 0, marker.x1, 720))
    assert is_unchanged(Box(marker.x2, 0, 1280, 720))


def test_activity_indicator_moves_only_while_frames_are_analysed():
    driver = PipelineDriver()

    def render_after(frame_count, stride):
        output, canvas = driver.run_frames(frame_count, stride), BLACK_FRAME.copy()
        driver.pipeline.render_frame(BLACK_FRAME, canvas, output, "12:00:00")
        return canvas.planes[0].tobytes()

    assert render_after(10, stride=1) != render_after(10, stride=1)
    assert render_after(50, stride=0) == render_after(10, stride=0)
