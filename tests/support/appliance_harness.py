"""The real daemon and the real `ctl`, connected by a virtual serial cable."""

import io
import json
import time
from contextlib import redirect_stdout

from appliance.cli.main import run
from appliance.control.identity import ApplianceIdentity, save_identity
from appliance.settings.parsing import read_settings
from tools.daemon_harness import DaemonHarness
from tools.serial_cable import VirtualSerialCable

PASSPHRASE = "correct horse battery"
# Grey noise moves but is not classified as in-body, so procedures start only on command.
NOISE_SOURCE = (
    "gst:videotestsrc is-live=true pattern=snow"
    " ! video/x-raw,format=YUY2,width=320,height=240,framerate=15/1"
)
SETTINGS = f'[video]\nsource = "{NOISE_SOURCE}"\nsink = "none"\n[storage]\nreserve_mb = 16\n'


class ApplianceHarness:
    """A running appliance that is set up, with all its files in `directory`.

    Args:
        directory: Receives the state directory, the USB mounts and the cable's ports.
        settings: The text of the settings file.
        overrides: The values for `run --set`.
        patch: See `DaemonHarness`.
        faults: See `DaemonHarness`.
    """

    def __init__(self, directory, settings=SETTINGS, overrides=None, patch="", faults=None):
        self.state_directory = directory / "state"
        self.state_directory.mkdir(exist_ok=True)
        self.usb_mount_directory = directory / "mounts"
        self.usb_mount_directory.mkdir()
        (self.state_directory / "settings.toml").write_text(settings)
        identity = ApplianceIdentity(name="Unit 1", room="3", time_zone="Europe/Berlin")
        save_identity(self.state_directory, identity.with_passphrase(PASSPHRASE))
        self.passphrase_file = directory / "passphrase.txt"
        self.passphrase_file.write_text(PASSPHRASE)
        self.cable = VirtualSerialCable(directory)
        environment = {
            "ENDOWATCH_SERIAL": str(self.cable.appliance_port),
            "ENDOWATCH_STICKS": str(self.usb_mount_directory),
        }
        overrides = overrides or {"sound.device": "none"}
        self.daemon = DaemonHarness(
            self.state_directory, overrides, environment, patch=patch, faults=faults
        )
        try:
            self.wait_for_status(lambda status: status["model"] and status["clock"])
        except BaseException:
            self.close()
            raise

    def close(self):
        """Kill the daemon and remove the cable."""
        self.daemon.kill()
        self.cable.close()

    @property
    def serial_ctl(self):
        """The start of a `ctl` command line that uses the cable and the passphrase."""
        return "ctl", "--port", self.cable.laptop_port, "--passphrase-file", self.passphrase_file

    @property
    def local_ctl(self):
        """The start of a `ctl` command line that uses the local socket and the passphrase."""
        return "ctl", "--port", self.state_directory, "--passphrase-file", self.passphrase_file

    @property
    def saved_settings(self):
        """The settings in the appliance's file."""
        return read_settings(self.state_directory / "settings.toml")

    def try_ctl(self, *arguments):
        """Return the JSON output of `ctl` with `arguments`, or None if it exits with status 2."""
        with redirect_stdout(stdout := io.StringIO()):
            exit_code = run([*map(str, (*self.serial_ctl, *arguments)), "--json"])
        return None if exit_code == 2 else json.loads(stdout.getvalue())

    def run_ctl(self, *arguments):
        """Return the JSON output of `ctl` with `arguments`, which must not be refused."""
        result = self.try_ctl(*arguments)
        assert result is not None, self.daemon.log
        return result

    def run_ctl_between_procedures(self, *arguments):
        """End the procedure and run `ctl` with `arguments`, until that is not refused.

        A source that is classified as in-body opens a new procedure.
        """
        return self.daemon.wait_until(
            lambda: self.run_ctl("procedure", "end") and self.try_ctl(*arguments)
        )

    def wait_for_status(self, predicate):
        """Return the first output of `ctl status` that satisfies `predicate`."""

        def get_matching_status():
            status = self.try_ctl("status")
            return status if status and predicate(status) else None

        return self.daemon.wait_until(get_matching_status)

    def wait_for_model(self, sha256):
        """End every procedure until the model with the hash `sha256` is active."""
        self.wait_for_status(
            lambda status: self.run_ctl("procedure", "end") and status["model"] == sha256
        )

    def read_records(self, kind):
        """Return the records of `kind` in the appliance's journal file."""
        return self.daemon.read_records(kind, appliance_journal=True)

    def wait_for_record(self, kind, predicate=lambda record: True):
        """Return the records of `kind` that satisfy `predicate`, once there is one."""
        return self.daemon.wait_until(lambda: list(filter(predicate, self.read_records(kind))))

    def run_procedure(self):
        """Start and end one procedure, and return its number."""
        self.run_ctl("procedure", "start")
        number = self.run_ctl("procedures", "--last", 1)["procedures"][-1]["procedure"]
        time.sleep(0.6)
        self.run_ctl("procedure", "end")
        self.wait_for_record("closed", lambda record: record.procedure == number)
        return number
