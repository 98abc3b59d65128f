import pytest

pytest.importorskip("appliance.devices.gstreamer", exc_type=ImportError)

from appliance.common.errors import DeviceError
from appliance.devices.catalogue import list_device_names, prepare_device
from appliance.devices.gstreamer import Gst

NUC_STREAMS = {
    0: ("ALC256 Analog", "playback"),
    3: ("HDMI 0", "playback"),
    7: ("HDMI 1", "playback"),
}
EMPTY_JACKS = {"Headphone Jack": 0, "HDMI/DP,pcm=3 Jack": 0, "HDMI/DP,pcm=7 Jack": 0}


def test_only_plugged_in_outputs_are_listed_best_first(fake_kernel):
    card = fake_kernel.add_sound_card(0, "PCH", "HDA-Intel", NUC_STREAMS, EMPTY_JACKS)
    fake_kernel.add_sound_card(1, "Grabber", "USB-Audio", {0: ("USB Audio", "capture")})
    fake_kernel.add_sound_card(2, "APE", "tegra-ape", {0: ("ADMAIF1", "playback")})
    assert list_device_names("speaker") == []
    card.jacks |= {"Headphone Jack": 1, "HDMI/DP,pcm=7 Jack": 1}
    fake_kernel.add_sound_card(10, "Speaker", "USB-Audio", {0: ("USB Audio", "playback")})
    assert list_device_names("speaker") == [
        "plughw:CARD=Speaker,DEV=0",
        "hdmi:CARD=PCH,DEV=1",
        "plughw:CARD=PCH,DEV=0",
    ]


def test_unplugged_jack_fails_the_health_check(fake_kernel):
    card = fake_kernel.add_sound_card(
        0, "PCH", "HDA-Intel", NUC_STREAMS, EMPTY_JACKS | {"Headphone Jack": 1}
    )
    fragment = prepare_device("speaker", *list_device_names("speaker"))
    fragment.check_health()
    card.jacks["Headphone Jack"] = 0
    with pytest.raises(DeviceError, match="speaker is unplugged"):
        fragment.check_health()


@pytest.mark.parametrize("name", ["hdmi:0,0", "default", 'odd " ! name\\'])
def test_alsa_name_is_passed_unchanged_with_a_short_buffer(fake_kernel, name):
    sink = Gst.parse_launch(prepare_device("speaker", name).description)
    assert sink.get_property("device") == name
    assert sink.get_property("buffer-time") <= 50_000
