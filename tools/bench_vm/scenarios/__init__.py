"""All scenarios, in groups. Each group runs in order on its own virtual machine.

A group's first scenario installs the appliance, and always runs. Each scenario must leave the
appliance in a state from which `VirtualBench.ensure_steady_state` succeeds.
"""

from collections.abc import Callable

from tools.bench_vm.bench import VirtualBench
from tools.bench_vm.scenarios import (
    clinical_use,
    hotplug,
    installation,
    maintenance,
    recovery,
    upgrade,
)

SCENARIO_GROUPS: dict[str, dict[str, Callable[[VirtualBench], None]]] = {
    "operation": {
        "kit": installation.check_kit_installation,
        "day": clinical_use.check_clinical_day,
        "pedal": clinical_use.check_pedal,
        "serial": maintenance.check_serial_control,
        "usb-drive": maintenance.check_usb_export,
    },
    "faults": {
        "install": installation.check_installer,
        "first-start": installation.check_first_start,
        "signal": hotplug.check_signal_loss,
        "hang": recovery.check_daemon_hang,
        "card": hotplug.check_capture_card_hotplug,
        "mode": hotplug.check_mode_change,
        "monitor": hotplug.check_monitor_hotplug,
        "speaker": hotplug.check_speaker_hotplug,
        "power-cut": recovery.check_power_cut,
        "grabber": hotplug.check_capture_mode_selection,
        "doctor": installation.check_doctor,
    },
    "upgrades": {
        "upgrade": upgrade.check_upgrade,
        "uninstall": installation.check_reinstall_and_uninstall,
    },
}


def select_scenarios(names: set[str]) -> dict[str, list[str]]:
    """Return the scenarios in `names` by group, each list preceded by its group's first one."""
    return {
        group: [first, *(name for name in others if name in names)]
        for group, (first, *others) in SCENARIO_GROUPS.items()
        if names & {first, *others}
    }
