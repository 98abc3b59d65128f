"""Runs `endowatch ctl` in the guest, on the USB host side of the guest's own serial gadget."""

import json
from typing import Any

from tools.bench_vm.bench import VirtualBench

PASSPHRASE = "only for the bench"
APPLIANCE_NAME, ROOM = "Bench appliance", "3"
ENDOWATCH_COMMAND = f"env ENDOWATCH_PASSPHRASE='{PASSPHRASE}' nice endowatch"
# A tmpfs hides the daemon's socket, so that `ctl` must use the serial port.
CTL_COMMAND = (
    f"unshare -m sh -c 'mount -t tmpfs none /run/endowatch; exec \"$@\"' - {ENDOWATCH_COMMAND} ctl"
)


def run_ctl(bench: VirtualBench, arguments: str) -> Any:
    """Run `endowatch ctl` with `arguments` on `bench`, and return its parsed JSON output."""
    return json.loads(bench.run_shell(f"{CTL_COMMAND} {arguments} --json"))


def run_setup(bench: VirtualBench) -> str:
    """Set the name and passphrase of the appliance on `bench`. Return its key's fingerprint."""
    options = f"--name '{APPLIANCE_NAME}' --room {ROOM} --time-zone UTC --json"
    return str(json.loads(bench.run_shell(f"{ENDOWATCH_COMMAND} setup {options}"))["fingerprint"])
