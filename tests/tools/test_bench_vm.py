"""The parts of the virtual bench that run without a virtual machine."""

from dataclasses import replace

import numpy as np
import pytest

from appliance.alerts.overlay import MARKER_COLOURS, draw_marker
from appliance.alerts.status_strip import draw_status_strip
from appliance.alerts.tones import TONE_SAMPLES, ToneMixer
from appliance.common.boxes import Box
from appliance.records.enums import SystemState
from appliance.video.convert import convert_rgb_to_frame
from appliance.video.phantom import Phantom
from appliance.video.resize import crop_and_resize
from tools.bench_vm import expected_texts, host
from tools.bench_vm.output_analysis import (
    detect_tones,
    find_marker,
    has_fault_strip,
    is_console_visible,
    matches_image,
)


def play_and_detect(*tones, fraction=1.0):
    mixer = ToneMixer()
    for tone in tones:
        mixer.play_tone(tone, 0.7)
    samples = (mixer.read_remaining() * 32767).astype(np.int16)
    return detect_tones(np.pad(samples[: round(len(samples) * fraction)], 5000))


@pytest.mark.parametrize("tone", TONE_SAMPLES)
def test_each_tone_is_detected_without_false_matches(tone):
    assert play_and_detect(tone) == [tone]


def test_silence_and_truncated_tone_are_not_detected():
    assert play_and_detect() == play_and_detect("fault", fraction=0.5) == []


def test_overlapping_tones_are_both_detected():
    assert play_and_detect("polyp", "ready") == ["polyp", "ready"]


@pytest.fixture
def frame():
    return Phantom(size_wh=(640, 480), format="RGB").render_frame(0)


def test_image_match_rejects_other_frame_and_wrong_colour_matrix(frame):
    image = frame.planes[0]

    def is_match(displayed):
        return matches_image(crop_and_resize(displayed, displayed.bounds, (640, 480)), image)

    converted = convert_rgb_to_frame(image, "YUYV", "bt601")
    assert is_match(converted)
    assert not is_match(replace(converted, matrix="bt709"))
    assert not is_match(Phantom(size_wh=(640, 480), format="RGB").render_frame(200))


def test_marker_and_fault_strip_are_found_only_when_drawn(frame):
    screen, box = frame.planes[0], Box(300, 200, 400, 300)
    draw_status_strip(frame, frame.bounds, SystemState("detecting"), "12:00", (), 0)
    assert find_marker(screen) is None
    assert not has_fault_strip(screen)
    draw_marker(frame, box, MARKER_COLOURS["green"])
    draw_status_strip(frame, frame.bounds, SystemState("no signal"), "12:00", (), 0)
    assert find_marker(screen).compute_iou(box) > 0.5
    assert has_fault_strip(screen)
    assert not is_console_visible(screen)


def test_all_missing_host_packages_are_listed_together(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(host, "SYSTEM_PYTHON", str(tmp_path / "python3"))
    assert set(host.find_missing_packages()) >= {
        "qemu-system-x86",
        "qemu-utils",
        "mmdebstrap",
        "mtools",
        "apt-utils",
        "python3-venv",
    }


def test_each_expected_text_occurs_in_the_product():
    project = host.PROJECT_DIRECTORY
    paths = [*project.glob("appliance/**/*.py"), *project.glob("systemd/*.sh")]
    source = "".join(path.read_text(encoding="utf-8") for path in paths)
    texts = [text for name, text in vars(expected_texts).items() if name.isupper()]
    assert [text for text in texts if text not in source] == []
