"""`ctl` without a daemon. The tests with a daemon are in tests/control."""

import subprocess
import sys
from contextlib import closing
from types import SimpleNamespace

import pytest
import serial
from serial.tools import list_ports

from appliance.control import client, runtime_paths, transports
from tools.serial_cable import VirtualSerialCable

LINUX_ONLY_MODULES = (
    "fcntl",
    "resource",
    "termios",
    "gi",
    "appliance.daemon",
    "appliance.common.concurrency",
    "appliance.devices",
)
# Only this package's imports are checked: pyserial and the standard library select their own
# modules by platform.
IMPORT_CHECK = f"""
import builtins, sys
real_import = builtins.__import__
def check_import(name, globals=None, locals=None, fromlist=(), level=0):
    if (globals or {{}}).get("__name__", "").startswith("appliance"):
        assert not name.startswith({LINUX_ONLY_MODULES}), name
    return real_import(name, globals, locals, fromlist, level)
builtins.__import__ = check_import
import appliance.cli.main, appliance.cli.ctl
assert not {{"numpy", "rich", "jinja2", "cryptography"}} & set(sys.modules)
import appliance.cli.verify, appliance.cli.show, appliance.cli.fleet, appliance.export.parquet
import appliance.settings.parsing, appliance.detection.model_card
"""


@pytest.fixture
def serial_ports(monkeypatch):
    """The list of serial ports on a computer with no local daemon."""
    ports = []
    monkeypatch.delenv("ENDOWATCH_PORT", raising=False)
    monkeypatch.setattr(transports, "find_local_sockets", list)
    monkeypatch.setattr(list_ports, "comports", lambda: ports)
    monkeypatch.setattr(client, "PROBE_TIMEOUT_S", 0.1)
    return ports


def create_port_info(device, vendor_id=0x0403, product_id=0x6001):
    return SimpleNamespace(device=str(device), vid=vendor_id, pid=product_id)


def test_discovery_lists_only_usb_ports_and_prefers_gadget_port(serial_ports):
    serial_ports.append(create_port_info("COM1", None, None))
    serial_ports += [create_port_info("COM4"), create_port_info("COM3")]
    assert transports.find_usb_ports() == ["COM3", "COM4"]
    serial_ports.append(create_port_info("COM7", *runtime_paths.GADGET_USB_ID))
    assert transports.find_usb_ports() == ["COM7"]


def test_failed_discovery_reports_reason_for_each_port(endowatch, serial_ports, tmp_path):
    assert endowatch("ctl", "status").is_refusal("no USB serial port", "--port")
    with closing(VirtualSerialCable(tmp_path)) as cable:
        cable.echo = True
        serial_ports += [create_port_info(cable.laptop_port), create_port_info(tmp_path / "absent")]
        assert endowatch("ctl", "status").is_refusal("no appliance responds on", "No such file")
        with serial.Serial(str(cable.laptop_port), exclusive=True):
            assert endowatch("ctl", "status").is_refusal("another program is using it")
    assert endowatch("ctl", "--port", tmp_path, "status").is_refusal("cannot be opened")


def test_invalid_arguments_are_refused_before_connecting(endowatch, serial_ports, tmp_path):
    path = tmp_path / "settings.toml"
    path.write_text("volume: 3")
    assert endowatch("ctl", "set", "volume").is_refusal("KEY=VALUE")
    assert endowatch("ctl", "load", path).is_refusal("not valid TOML")
    assert endowatch("ctl", "save", path).is_refusal("exists already")
    assert endowatch("ctl", "export", "--out", path).is_refusal("exists already")
    assert endowatch("ctl", "mark", "x" * 201).is_refusal("200 characters")
    assert endowatch("ctl", "procedure", "stop").is_refusal("start")
    path.write_text("")
    assert endowatch("ctl", "load", path).is_refusal("holds no settings")


def test_laptop_commands_import_no_linux_only_or_slow_modules():
    subprocess.run([sys.executable, "-c", IMPORT_CHECK], check=True)


@pytest.mark.parametrize(
    ("cause", "expected_message"),
    [
        (PermissionError(13, "Zugriff verweigert"), "another program is using it"),
        (FileNotFoundError(2, "Datei nicht gefunden"), "there is no such port"),
    ],
)
def test_windows_port_error_is_explained(endowatch, monkeypatch, cause, expected_message):
    def raise_pyserial_error(name, *_, **__):
        raise serial.SerialException(f"could not open port {name!r}: {cause!r}")

    monkeypatch.setattr(serial, "Serial", raise_pyserial_error)
    assert endowatch("ctl", "--port", "COM3", "status").is_refusal("COM3", expected_message)
