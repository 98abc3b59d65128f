"""The events and faults of one simulated procedure.

A script is a generator of conditions. The simulation resumes it when its last condition is true.
"""

import os
import signal
from collections.abc import Callable, Iterator
from functools import partial

from appliance.devices.evdev import EV_KEY, INPUT_EVENT, KEY_PRESSED
from appliance.settings.key_bindings import KEY_CODES
from tools.soak_test.fakes import SceneName
from tools.soak_test.simulation import SimulatedAppliance

Script = Iterator[Callable[[], object]]
Fault = Callable[[SimulatedAppliance], Script]

OUT_OF_BODY_US = 130_000_000  # longer than the timeout that closes a procedure


def _wait_for_time(appliance: SimulatedAppliance, time_us: float) -> Script:
    yield lambda: appliance.get_time_us() >= time_us


def _press_key(appliance: SimulatedAppliance, key: str) -> None:
    appliance.pedal_path.write_bytes(INPUT_EVENT.pack(0, 0, EV_KEY, KEY_CODES[key], KEY_PRESSED))


def _change_scene(
    scene: SceneName | None, expected_state: str, appliance: SimulatedAppliance
) -> Script:
    appliance.source.scene = scene
    yield from _wait_for_time(appliance, appliance.get_time_us() + 500_000)
    yield lambda: appliance.state_name == expected_state
    appliance.source.scene = "body"


def _disconnect_output(role: str, appliance: SimulatedAppliance) -> Script:
    yield lambda: appliance.is_output_open(role)
    appliance.outputs[role].disconnect()
    yield lambda: appliance.is_output_open(role)


def _disconnect_pedal(appliance: SimulatedAppliance) -> Script:
    appliance.pedal_path.unlink()
    yield lambda: appliance.has_notice("Pedal")
    os.mkfifo(appliance.pedal_path)
    yield lambda: not appliance.has_notice("Pedal")


def _fail_disk(appliance: SimulatedAppliance) -> Script:
    appliance.shared_state.is_disk_failing = True
    yield lambda: appliance.has_notice("Disk:")
    appliance.shared_state.is_disk_failing = False
    yield lambda: not appliance.has_notice("Disk:")


def _set_landmark_and_pause(appliance: SimulatedAppliance) -> Script:
    _press_key(appliance, "KP2")
    _press_key(appliance, "KP5")
    yield lambda: appliance.state_name == "paused"


def _signal_child(name: str, number: signal.Signals, appliance: SimulatedAppliance) -> Script:
    yield lambda: name in appliance.find_processes()
    process = appliance.find_processes()[name]
    process.send_signal(number)
    yield lambda: appliance.find_processes().get(name, process) != process


RECURRING_FAULTS: dict[str, Fault] = {
    "source disconnected": partial(_change_scene, None, "no signal"),
    "mode changed": partial(_change_scene, "other mode", "detecting"),
    "video frozen": partial(_change_scene, "frozen", "still picture"),
    "monitor disconnected": partial(_disconnect_output, "sink"),
    "speaker disconnected": partial(_disconnect_output, "speaker"),
    "pedal disconnected": _disconnect_pedal,
    "disk failed": _fail_disk,
    "paused": _set_landmark_and_pause,
}
# A restart would hide a memory leak, so these are injected only in the first procedures.
PROCESS_FAULTS: dict[str, Fault] = {
    "detector killed": partial(_signal_child, "detector", signal.SIGKILL),
    "detector suspended": partial(_signal_child, "detector", signal.SIGSTOP),
    "service killed": partial(_signal_child, "service", signal.SIGKILL),
}


def run_procedure(appliance: SimulatedAppliance, end_us: float, faults: dict[str, Fault]) -> Script:
    """Return the script of one procedure on `appliance`, with `faults` at equal intervals.

    The procedure is closed by `end_us`, unless the faults take longer.
    """
    scope_out_us = end_us - OUT_OF_BODY_US
    appliance.source.scene = "body"
    yield lambda: appliance.in_procedure
    for index, fault in enumerate(faults.values()):
        now_us, remaining_intervals = appliance.get_time_us(), len(faults) + 1 - index
        interval_us = max(0, scope_out_us - now_us) / remaining_intervals
        yield from _wait_for_time(appliance, now_us + interval_us)
        yield from fault(appliance)
        yield lambda: appliance.state_name == "detecting"
    yield from _wait_for_time(appliance, scope_out_us)
    appliance.source.scene = "room"
    yield lambda: not appliance.in_procedure
    yield from _wait_for_time(appliance, end_us)
