import os
import time
from contextlib import contextmanager, nullcontext

import numpy as np
import pytest

pytest.importorskip("appliance.devices.gstreamer", exc_type=ImportError)

from appliance.common.errors import DeviceError
from appliance.daemon.video import gst_video
from appliance.daemon.video.gst_video import GstSink
from appliance.devices.catalogue import list_device_names, prepare_device
from appliance.devices.gstreamer import Gst, GstPipeline
from appliance.devices.scaling import build_scaling_elements
from appliance.video.convert import convert_rgb_to_frame
from appliance.video.frame import PLANE_LAYOUTS

HD60 = (1920, 1080, 60)
INTERLACED = 0x10


@pytest.mark.parametrize(
    ("modes", "size", "warning"),
    [
        ([HD60, (1280, 720, 60)], "1920,height=1080", ""),
        ([(3840, 2160, 30), (2560, 1440, 60), HD60], "1920,height=1080", ""),
        ([(1920, 1200, 60), HD60, (1680, 1050, 60)], "1680,height=1050", ""),
        ([(1280, 1024, 60), (1024, 768, 75)], "1280,height=1024", ""),
        # kmssink would take the first of the two 1080 modes.
        ([(1920, 1080, 30), HD60, (1280, 720, 60)], "1280,height=720", ""),
        ([(1920, 1080, 60, INTERLACED), (1280, 720, 50)], "1280,height=720", ""),
        ([(1920, 1080, 30), HD60], "1920,height=1080", "Monitor at 30 frames/s"),
    ],
)
def test_selected_mode_is_fast_and_has_the_native_aspect_ratio(fake_kernel, modes, size, warning):
    fake_kernel.add_graphics_card("i915", ("HDMI-A", modes))
    fragment = prepare_device("sink", "kms")
    assert f"width={size}," in fragment.description
    assert fragment.warning == warning


def test_external_monitor_is_listed_before_a_built_in_panel(fake_kernel):
    fake_kernel.add_graphics_card("i915", ("eDP", [HD60]), ("DP", []), ("HDMI-A", [HD60]))
    assert list_device_names("sink") == ["kms:HDMI-A-1", "kms:eDP-1"]
    assert 'driver-name="i915" connector-id=72 ' in prepare_device("sink", "kms").description
    assert "connector-id=70 " in prepare_device("sink", "kms:eDP-1").description
    with pytest.raises(DeviceError, match="no monitor on DP-1"):
        prepare_device("sink", "kms:DP-1")


def test_unplugged_monitor_fails_the_health_check(fake_kernel):
    fake_kernel.add_graphics_card("i915", ("HDMI-A", [HD60]))
    fragment = prepare_device("sink", "kms")
    fragment.check_health()
    fake_kernel.write_file("sys/class/drm/card1-HDMI-A-1/status", "disconnected\n")
    with pytest.raises(DeviceError, match="unplugged"):
        fragment.check_health()
    assert list_device_names("sink") == []


def test_nvidia_sink_is_listed_only_on_a_jetson(fake_kernel):
    fake_kernel.add_graphics_card("nvidia-drm", ("DP", [(3840, 2160, 30), HD60]))
    assert list_device_names("sink") == ["kms:DP-1"]
    fake_kernel.write_file("proc/device-tree/compatible", "nvidia,p3767-0005\0nvidia,tegra234\0")
    assert list_device_names("sink")[0] == "jetson"
    fragment = prepare_device("sink", "jetson")
    assert "format=BGRx,width=1920,height=1080" in fragment.description
    assert fragment.description.endswith("format=BGRx ! nvdrmvideosink set_mode=true sync=false")
    assert not fragment.warning


def test_window_sink_requires_a_desktop(fake_kernel, monkeypatch):
    with pytest.raises(DeviceError, match="no desktop"):
        prepare_device("sink", "window")
    fake_kernel.add_graphics_card("i915", ("HDMI-A", [HD60]))
    monkeypatch.setenv("DISPLAY", ":7")
    assert list_device_names("sink") == ["window", "kms:HDMI-A-1"]


@contextmanager
def open_loopback_sink(description):
    """Yield a function that displays a frame through `description`, and returns the output sample.

    GStreamer's data protocol carries the caps and timestamps back through a pipe.
    """
    read_descriptor, write_descriptor = os.pipe()
    receiver = GstPipeline(
        f"fdsrc fd={read_descriptor} ! gdpdepay ! appsink name=end sync=false async=false"
    )
    receiver.start()
    name = f"gst:{description} ! gdppay ! fdsink fd={write_descriptor} sync=false"
    sink = GstSink(prepare_device("sink", name))

    def display_frame(frame):
        with sink.open_canvas(frame) as canvas:
            frame.copy_to(canvas)
        return receiver.app_element.try_pull_sample(10 * Gst.SECOND)

    try:
        yield display_frame
    finally:
        sink.close()
        receiver.close()
        os.close(read_descriptor)
        os.close(write_descriptor)


def test_scaling_preserves_aspect_ratio_and_colour_in_every_format():
    colour = (200, 90, 40)
    with open_loopback_sink(build_scaling_elements(160, 90, "BGRx")) as display_frame:
        for index, format in enumerate(PLANE_LAYOUTS):
            width, height = ((160, 90), (64, 64), (320, 90))[index % 3]
            matrix, full_range = ("bt709", "bt601")[index % 2], index % 4 > 1 or "R" in format
            image = np.full((height, width, 3), colour, np.uint8)
            sample = display_frame(convert_rgb_to_frame(image, format, matrix, full_range))
            data = sample.get_buffer().extract_dup(0, 160 * 90 * 4)
            screen = np.frombuffer(data, np.uint8).reshape(90, 160, 4)[..., 2::-1].astype(int)
            is_lit = screen.max(axis=2) > 30
            aspect = is_lit.any(axis=0).sum() / is_lit.any(axis=1).sum()
            assert aspect == pytest.approx(width / height, rel=0.05), format
            assert np.abs(screen[45, 80] - colour).max() <= 4, format


def test_decklink_sink_receives_acceptable_caps_and_timestamps(fake_kernel):
    fake_kernel.write_file("dev/blackmagic/io0")
    converters, _, sink = prepare_device("sink", "decklink:0").description.rpartition(" ! ")
    frame = convert_rgb_to_frame(np.zeros((72, 90, 3), np.uint8), "NV12", "bt601")
    with open_loopback_sink(converters) as display_frame:
        sample = display_frame(frame)
    accepted_caps = Gst.parse_launch(sink).get_static_pad("sink").query_caps()
    assert sample.get_caps().can_intersect(accepted_caps)
    assert sample.get_buffer().pts != Gst.CLOCK_TIME_NONE


def test_every_sink_description_parses(fake_kernel, monkeypatch):
    fake_kernel.add_graphics_card("i915", ("HDMI-A", [HD60]))
    fake_kernel.write_file("dev/blackmagic/io0")
    monkeypatch.setenv("DISPLAY", ":7")
    assert list_device_names("sink") == ["window", "kms:HDMI-A-1", "decklink:0"]
    for name in list_device_names("sink"):
        GstPipeline(f"appsrc ! {prepare_device('sink', name).description}")


@pytest.mark.parametrize("first_frame_timeout_s", [0, 60])
def test_first_frame_has_a_longer_timeout_than_later_frames(monkeypatch, first_frame_timeout_s):
    monkeypatch.setattr(gst_video, "STALL_TIMEOUT_S", 0.02)
    monkeypatch.setattr(gst_video, "MODE_SET_TIMEOUT_S", first_frame_timeout_s)
    sink = GstSink(prepare_device("sink", "gst:identity sleep-time=400000 ! fakesink sync=false"))
    frame = convert_rgb_to_frame(np.zeros((16, 16, 3), np.uint8), "I420")
    with (
        nullcontext()
        if first_frame_timeout_s
        else pytest.raises(DeviceError, match="video output stalled")
    ):
        for _ in range(10):
            with sink.open_canvas(frame):
                time.sleep(0.02)
    sink.close()
