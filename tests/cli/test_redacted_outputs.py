"""Every output with pixels is redacted by default."""

from contextlib import closing

import cv2
import pytest

from appliance.common.boxes import Box
from appliance.daemon.recorder_process import record_frames
from appliance.video.file_sink import VideoWriter
from appliance.video.file_source import VideoFile
from tests.support.bowel_images import write_image
from tests.support.named_screens import (
    MUCOSA_BOX,
    NAME_BOX,
    create_frames,
    create_named_screen,
    get_brightness,
)

FRAMES = create_frames(map(create_named_screen, range(12)))
PANEL_TEXT_BOX = Box(0, 10, 196, 104)
MIN_TEXT_BRIGHTNESS = 235  # the mucosa is darker


@pytest.fixture(scope="module")
def clip_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("clip") / "clip.mp4"
    with closing(VideoWriter(path, 12.5)) as writer:
        for frame in FRAMES:
            writer.write(frame)
    return path


def read_frames(path):
    with VideoFile(path) as video:
        return list(video)


def has_text(frame, box):
    return (get_brightness(frame, box) >= MIN_TEXT_BRIGHTNESS).sum() > 100


def assert_redaction(frames, is_redacted):
    assert len(frames) == len(FRAMES)
    for frame in frames:
        assert has_text(frame, PANEL_TEXT_BOX) != is_redacted
        assert has_text(frame, NAME_BOX) != is_redacted
        assert get_brightness(frame, MUCOSA_BOX).mean() > 140


@pytest.mark.parametrize("options", [(), ("--whole-screen",)])
def test_overlay_video_shows_a_name_only_with_the_flag(endowatch, clip_path, tmp_path, options):
    result = endowatch("replay", clip_path, "--out", tmp_path, "--model", "small", *options)
    assert result.exit_code == 0
    assert_redaction(read_frames(tmp_path / "overlay.mp4"), is_redacted=not options)


def test_recording_is_redacted_even_if_the_detected_area_includes_the_panel(tmp_path):
    record_frames(((frame.copy(), frame.bounds) for frame in FRAMES), tmp_path)
    assert_redaction(read_frames(tmp_path / "segment-00001.ts"), is_redacted=True)


@pytest.mark.parametrize("options", [(), ("--whole-screen",)])
def test_cleansing_images_show_a_name_only_with_the_flag(endowatch, clip_path, tmp_path, options):
    dark_screen = create_named_screen(panel_rgb=(16, 16, 16))
    dark_screen[:, 200:] //= 16
    inputs = (
        write_image(tmp_path / "in/dark.png", dark_screen),
        clip_path,
        write_image(tmp_path / "in/panel.png", create_named_screen()),
    )
    endowatch("cleansing", *inputs, "--pictures", tmp_path / "out", "--every", 0.5, *options)
    images = [cv2.imread(str(path))[:-30, :480] for path in (tmp_path / "out").iterdir()]
    assert [bool((image.min(axis=2) > 160).any()) for image in images] == [bool(options)] * 4
