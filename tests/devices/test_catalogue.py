import subprocess

import pytest

pytest.importorskip("appliance.devices.gstreamer", exc_type=ImportError)

from appliance.common.errors import DeviceError
from appliance.devices import alsa
from appliance.devices import v4l2_driver as v4l2
from appliance.devices.catalogue import DEVICE_BACKENDS, list_device_names, prepare_device
from appliance.devices.gstreamer import Gst
from appliance.devices.kernel import IoctlRequest


@pytest.mark.parametrize("role", DEVICE_BACKENDS)
def test_custom_pipeline_is_accepted_when_no_device_is_present(fake_kernel, role):
    assert list_device_names(role) == []
    assert prepare_device(role, "gst:a b=c:d ! e").description == "a b=c:d ! e"


@pytest.mark.parametrize(
    ("role", "name", "message"),
    [
        ("source", "kms", "unknown device kms"),
        ("source", "v4l2:/", "capture device: Is a directory"),
        ("source", "decklink:0", "no DeckLink device 0"),
        ("sink", "decklink:0 ! fakesink", "no DeckLink device"),
        ("sink", "kms", "no monitor"),
        ("sink", "jetson", "no monitor"),
    ],
)
def test_absent_device_raises_an_error_that_names_it(fake_kernel, role, name, message):
    with pytest.raises(DeviceError, match=message):
        prepare_device(role, name)


def test_regular_file_is_rejected_as_a_capture_device_and_not_modified(tmp_path):
    (file := tmp_path / "notes").write_text("mine")
    with pytest.raises(DeviceError, match="Inappropriate ioctl"):
        prepare_device("source", f"v4l2:{file}")
    assert file.read_text() == "mine"


def test_decklink_is_listed_first_and_queues_one_frame(fake_kernel):
    fake_kernel.add_capture_device(0, {b"YUYV": {(640, 480): [30]}})
    for node in ("io0", "io1", "ttyio0"):
        fake_kernel.write_file(f"dev/blackmagic/{node}")
    assert list_device_names("source") == [
        "decklink:0",
        "decklink:1",
        f"v4l2:{fake_kernel.root}/dev/video0",
    ]
    source = Gst.parse_launch(prepare_device("source", "decklink:1").description)
    settings = source.get_properties("device-number", "buffer-size", "drop-no-signal-frames")
    assert settings == (1, 1, True)


def test_ioctl_codes_match_the_kernel_headers():
    checks = [
        f'_Static_assert({prefix}{name} == {request.code}u, "{name}");'
        for module, prefix in ((v4l2, "VIDIOC_"), (alsa, "SNDRV_CTL_IOCTL_"))
        for name, request in vars(module).items()
        if isinstance(request, IoctlRequest)
    ]
    headers = [f"#include <{name}.h>" for name in ("time", "linux/videodev2", "sound/asound")]
    assert len(checks) == 10
    program = "\n".join(headers + checks)
    subprocess.run(["cc", "-fsyntax-only", "-xc", "-"], input=program, text=True, check=True)
