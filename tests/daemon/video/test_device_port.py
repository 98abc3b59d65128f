"""The selection of a device for `auto`."""

from appliance.daemon.video.device_port import DeviceSelector


def test_auto_prefers_the_known_device_and_never_switches_during_a_procedure():
    selector = DeviceSelector(known_name="b")
    assert selector.select_device(["a", "b"], in_procedure=False) == "b"
    attempts = [selector.select_device(["a", "c"], in_procedure=False) for _ in range(3)]
    assert attempts == ["a", "c", "a"]
    selector.working_name = "c"
    assert selector.select_device(["a", "b"], in_procedure=True) == "c"
    assert selector.select_device(["a"], in_procedure=False) == "a"
