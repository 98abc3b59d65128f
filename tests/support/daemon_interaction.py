"""Observes and controls a running `DaemonHarness`: its markers, its status and its pedal."""

from contextlib import closing

from appliance.control.client import ControlClient
from appliance.devices.evdev import INPUT_EVENT
from appliance.settings.key_bindings import KEY_CODES

EV_SYN, EV_KEY, EV_MSC, MSC_SCAN = 0, 1, 4, 4  # from linux/input-event-codes.h


def read_marked_frames(daemon, after_frame=-1):
    """Return the journalled frames of `daemon` that have a marker and follow `after_frame`."""
    frames = daemon.read_displayed_frames()
    return [frame for frame in frames if frame.markers and frame.frame > after_frame]


def read_status(daemon):
    """Return the response of `daemon` to a `status` request."""
    with closing(ControlClient(str(daemon.state_directory), str)) as client:
        return client.send_unsigned_request("status")


def wait_for_status(daemon, predicate):
    """Return the first status of `daemon` that satisfies `predicate`."""

    def read_matching_status():
        status = read_status(daemon)
        return status if predicate(status) else None

    return daemon.wait_until(read_matching_status)


def press_key(pipe, key_name):
    """Write the press, repeat and release of `key_name` to `pipe`, as a USB keyboard does."""
    events = []
    for value in (1, 2, 0):
        events += [(EV_MSC, MSC_SCAN, 1), (EV_KEY, KEY_CODES[key_name], value), (EV_SYN, 0, 0)]
    pipe.write_bytes(b"".join(INPUT_EVENT.pack(0, 0, *event) for event in events))
