import errno
import os

import pytest

pytest.importorskip("appliance.devices.gstreamer", exc_type=ImportError)

from appliance.common.errors import DeviceError
from appliance.devices.catalogue import list_device_names, prepare_device
from appliance.devices.gstreamer import Gst

HD, P720, VGA, UHD = (1920, 1080), (1280, 720), (640, 480), (3840, 2160)
P60, I50 = (*HD, 0, 148_500_000), (*HD, 1, 61_875_000)
BRIDGE = {b"RGB3": {}, b"UYVY": {}}


def prepare_first_device(fake_kernel):
    return prepare_device("source", f"v4l2:{fake_kernel.root}/dev/video0")


@pytest.mark.parametrize(
    ("modes", "caps"),
    [
        pytest.param(
            {b"MJPG": {HD: [60]}, b"YUYV": {P720: [60], HD: [30, 60, 120], UHD: [30]}},
            "video/x-raw,format=YUY2,width=1920,height=1080,framerate=60/1",
            id="USB 3 carries raw 1080p60",
        ),
        pytest.param(
            {b"YUYV": {HD: [5], VGA: [30]}, b"MJPG": {HD: [30], P720: [60]}},
            "image/jpeg,width=1920,height=1080,framerate=30/1 ! jpegdec",
            id="USB 2 needs MJPEG",
        ),
        pytest.param(
            {b"NV12": {UHD: [29.97], (4096, 2160): [24]}},
            "video/x-raw,format=NV12,width=3840,height=2160,framerate=2997/100",
            id="a grabber that cannot scale",
        ),
        pytest.param(
            {b"YUYV": {(48, 2048, 2, 32, 2160, 1): [144]}},
            "video/x-raw,format=YUY2,width=1920,height=1080,framerate=60/1",
            id="ranges of sizes and rates",
        ),
    ],
)
def test_grabber_uses_its_largest_smooth_mode(fake_kernel, modes, caps):
    fake_kernel.add_capture_device(0, modes)
    assert prepare_first_device(fake_kernel).description.endswith(" ! " + caps)
    assert not prepare_first_device(fake_kernel).warning


def test_grabber_with_only_slow_modes_is_used_with_a_warning(fake_kernel):
    fake_kernel.add_capture_device(0, {b"YUYV": {HD: [5], P720: [10]}})
    assert "width=1280" in prepare_first_device(fake_kernel).description
    assert prepare_first_device(fake_kernel).warning == "Capture at 10 frames/s"


def test_bridge_is_listed_first_with_a_signal_and_last_without(fake_kernel):
    fake_kernel.add_capture_device(0, BRIDGE, signal=errno.ENOLINK)
    fake_kernel.add_capture_device(1, {b"YUYV": {VGA: [30]}})
    fake_kernel.add_capture_device(2, {b"YUYV": {HD: [60]}})
    fake_kernel.add_capture_device(3, {b"UVCH": {}}, capabilities=0x800000)  # a grabber's metadata
    fake_kernel.add_capture_device(4, {b"NV12": {}}, capabilities=0x4000)  # a codec
    fake_kernel.add_capture_device(5, BRIDGE, signal=I50, capabilities=0x1000)
    assert [name[-1] for name in list_device_names("source")] == ["5", "2", "1", "0"]


def test_device_name_is_its_stable_udev_link(fake_kernel):
    fake_kernel.add_capture_device(3, {b"YUYV": {HD: [60]}})
    link = fake_kernel.root / "dev/v4l/by-id/usb-Grabber-video-index0"
    link.parent.mkdir(parents=True)
    link.symlink_to("../../video3")
    assert list_device_names("source") == [f"v4l2:{link}"]


def test_bridge_is_set_to_its_signal_and_fails_the_health_check_when_that_changes(fake_kernel):
    bridge = fake_kernel.add_capture_device(0, BRIDGE, signal=P60)
    fragment = prepare_first_device(fake_kernel)
    assert fragment.description.endswith("video/x-raw,format=UYVY,width=1920,height=1080")
    assert bridge.applied_sizes == [HD]
    bridge.signal = (*HD, 0, 148_351_000)  # the measured pixel clock drifts
    fragment.check_health()
    bridge.signal = I50
    with pytest.raises(DeviceError, match="mode changed"):
        fragment.check_health()


def test_interlaced_signal_prefers_interleaved_frames_to_single_fields(fake_kernel):
    fake_kernel.add_capture_device(0, BRIDGE, signal=I50)
    caps = Gst.parse_launch(
        prepare_first_device(fake_kernel).description.partition(" ! ")[2]
    ).get_property("caps")
    assert [structure.get_string("interlace-mode") for structure in caps] == [
        "interleaved",
        "alternate",
    ]
    assert caps.get_features(1).contains("format:Interlaced")


@pytest.mark.parametrize(
    ("error_number", "message"),
    [(errno.ENOLINK, "no HDMI signal"), (errno.ENOLCK, "unstable"), (errno.EIO, "Input/output")],
)
def test_bridge_reports_the_reason_for_signal_loss(fake_kernel, error_number, message):
    bridge = fake_kernel.add_capture_device(0, BRIDGE, signal=P60)
    fragment, bridge.signal = prepare_first_device(fake_kernel), error_number
    for operation in (fragment.check_health, lambda: prepare_first_device(fake_kernel)):
        with pytest.raises(DeviceError, match=message):
            operation()


def test_unplugged_grabber_fails_the_health_check(fake_kernel):
    fake_kernel.add_capture_device(0, {b"YUYV": {HD: [60]}})
    fragment = prepare_first_device(fake_kernel)
    (fake_kernel.root / "dev/video0").unlink()
    assert list_device_names("source") == []
    for operation in (fragment.check_health, lambda: prepare_first_device(fake_kernel)):
        with pytest.raises(DeviceError, match="capture device is unplugged"):
            operation()


@pytest.mark.parametrize(("block_count", "is_loaded"), [(0, True), (2, False), (None, False)])
def test_edid_is_loaded_only_if_the_input_has_none(
    fake_kernel, monkeypatch, block_count, is_loaded
):
    fake_kernel.write_file(
        "bin/v4l2-ctl", f'#!/bin/sh\necho "$@" >{fake_kernel.root}/called'
    ).chmod(0o755)
    monkeypatch.setenv("PATH", f"{fake_kernel.root}/bin", prepend=os.pathsep)
    fake_kernel.add_capture_device(0, BRIDGE, signal=errno.ENOLINK, edid_block_count=block_count)
    with pytest.raises(DeviceError, match="no HDMI signal"):
        prepare_first_device(fake_kernel)
    calls = [file.read_text().split()[2:] for file in fake_kernel.root.glob("called")]
    assert calls == ([["--set-edid", "pad=0,type=hdmi"]] if is_loaded else [])
