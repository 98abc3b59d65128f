"""Every video mode that a processor outputs, through real GStreamer pipelines."""

import time
from contextlib import closing

import numpy as np
import pytest

from appliance.devices.fragment import PipelineFragment
from appliance.video.resize import crop_and_resize

SOLID_COLOUR_SOURCE = "videotestsrc is-live=true pattern=solid-color foreground-color=0xffc86e50"


@pytest.fixture
def gst_video(gstreamer):
    """The module under test, which can be imported only if GStreamer is installed."""
    from appliance.daemon.video import gst_video

    return gst_video


def read_frame_copy(source):
    """Return a copy of the next frame of `source`."""
    with source.read_frame(20) as frame:
        return frame.copy()


@pytest.mark.parametrize(
    ("caps", "filter_elements", "expected_format", "expected_field_order"),
    [
        (
            "UYVY,width=720,height=576,framerate=50/1",
            "interlace field-pattern=1:1 top-field-first=true",
            "UYVY",
            "top-first",
        ),
        ("NV12,width=1280,height=720", "identity", "NV12", "progressive"),
        ("RGB,width=1280,height=1024", "identity", "RGB", "progressive"),
        (
            "YUY2,width=1920,height=1080,framerate=60000/1001",
            "interlace field-pattern=1:1 top-field-first=true",
            "YUYV",
            "top-first",
        ),
        (
            "YUY2,width=1920,height=1080",
            "interlace field-pattern=1:1 ! video/x-raw(format:Interlaced),interlace-mode=alternate",
            "YUYV",
            "progressive",
        ),
        ("YUY2,width=1920,height=1080,framerate=60/1", "identity", "YUYV", "progressive"),
        ("YUY2,width=1920,height=1080,colorimetry=1:4:5:1", "identity", "YUYV", "progressive"),
        (
            "Y42B,width=1920,height=1080,colorimetry=1:4:0:0",
            "jpegenc quality=100",
            None,
            "progressive",
        ),
        ("NV12,width=3840,height=2160", "identity", "NV12", "progressive"),
        ("I420,width=1366,height=767", "identity", "I420", "progressive"),
        ("v210,width=1920,height=1080", "identity", None, "progressive"),
    ],
)
def test_source_preserves_size_field_order_and_colours(
    gst_video, caps, filter_elements, expected_format, expected_field_order
):
    # Convert from RGB, because videotestsrc generates only limited range.
    converted_source = (
        f"{SOLID_COLOUR_SOURCE} ! video/x-raw,format=RGB ! videoconvert ! video/x-raw,format={caps}"
    )
    with closing(
        gst_video.GstSource(PipelineFragment(f"{converted_source} ! {filter_elements}"))
    ) as source:
        frame = read_frame_copy(source)
    assert f"width={frame.width},height={frame.height}" in caps
    assert (frame.format, frame.field_order) == (
        expected_format or frame.format,
        expected_field_order,
    )
    assert crop_and_resize(frame, frame.bounds, (1, 1))[0, 0].tolist() == pytest.approx(
        (200, 110, 80), abs=3
    )


def test_slow_reader_gets_the_newest_frame_and_drops_are_counted(gst_video):
    with closing(gst_video.GstSource(PipelineFragment(SOLID_COLOUR_SOURCE))) as source:
        first_frame = read_frame_copy(source)
        time.sleep(1)
        assert read_frame_copy(source).time_us - first_frame.time_us > 700_000
        assert source.dropped_count > 18


def test_sink_outputs_the_canvas_unchanged(gst_video, lesion_frames, tmp_path):
    screen_path = tmp_path / "screen"
    with (
        closing(
            gst_video.GstSink(PipelineFragment(f"filesink location={screen_path} sync=false"))
        ) as sink,
        sink.open_canvas(lesion_frames[0]) as canvas,
    ):
        lesion_frames[0].copy_to(canvas)
    assert np.array_equal(np.fromfile(screen_path, np.uint8), lesion_frames[0].planes[0].ravel())


def test_health_check_empties_the_message_bus(gst_video):
    with closing(gst_video.GstSource(PipelineFragment(SOLID_COLOUR_SOURCE))) as source:
        read_frame_copy(source)
        bus = source.pipeline.app_element.get_parent().get_bus()
        assert bus.post(gst_video.Gst.Message.new_application(None, gst_video.Gst.Structure("a")))
        source.check_health()
        assert not bus.pop_filtered(gst_video.Gst.MessageType.APPLICATION)
