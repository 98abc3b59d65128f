"""A QEMU virtual machine: boot, shell commands, screenshots and power cuts.

The guest's clock advances one nanosecond per instruction. The guest is therefore a single-core
1 GHz computer whatever the host's speed or load, and the daemon runs with its real time limits.
"""

import base64
import json
import socket
import subprocess
import time
from datetime import datetime, timezone
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import cv2

from appliance.video.frame import Pixels
from tools.bench_vm.host import run_on_host

SCREEN_WH = (640, 480)
COMMAND_TIMEOUT_S, CONNECT_TIMEOUT_S = 1200, 30
# QEMU 7.2 emulates one AVX2 gather instruction incorrectly, which crashes NumPy.
KERNEL_OPTIONS = (
    "root=/dev/vda console=ttyS0 quiet mitigations=off "
    "systemd.setenv=NPY_DISABLE_CPU_FEATURES=X86_V3"
)


class BenchError(Exception):
    """A check failed, or a command in the virtual machine failed."""


class _QmpConnection:
    """A connection to QEMU's monitor or to its guest agent. Both use one JSON object per line."""

    def __init__(self, listener: socket.socket) -> None:
        with listener:
            connection, _ = listener.accept()
        connection.settimeout(COMMAND_TIMEOUT_S)
        self._stream = connection.makefile("rw")

    def execute_command(self, command: str, arguments: dict[str, object]) -> Any:
        request = {"execute": command, "arguments": arguments}
        print(json.dumps(request), file=self._stream, flush=True)
        for response in map(json.loads, self._stream):
            if "error" in response:
                raise BenchError(f"{command}: {response['error']['desc']}")
            if "return" in response:
                return response["return"]
        raise BenchError(f"QEMU exited during {command}")


class VirtualMachine:
    """A guest whose disk starts as a copy of the image in `cache_directory`.

    The disk persists across power cuts. It is stored in `work_directory`, with the logs and with
    `shared_directory`, which is /mnt in the guest and contains the kit.
    """

    def __init__(self, cache_directory: Path, work_directory: Path) -> None:
        self.work_directory, self.shared_directory = work_directory, work_directory / "share"
        self._guest_root, self._disk_path = cache_directory / "root", work_directory / "disk.qcow2"
        self._process: subprocess.Popen[bytes] | None = None
        self.shared_directory.mkdir(parents=True)
        run_on_host("cp", "-al", cache_directory / "kit", self.shared_directory)
        base_image = cache_directory / "disk.raw"
        run_on_host(
            "qemu-img", "create", "-q", "-fqcow2", "-Fraw", "-b", base_image, self._disk_path
        )

    def power_on(self, rtc_time_s: float | None = None) -> None:
        """Boot with the hardware clock at Unix time `rtc_time_s`, and wait for systemd.

        The default is the host's time, which advances faster than the guest's.
        """
        rtc_time = datetime.now(timezone.utc)
        if rtc_time_s is not None:
            rtc_time = datetime.fromtimestamp(rtc_time_s, timezone.utc)
        with TemporaryDirectory() as socket_directory:  # a socket's path must be short
            monitor = _create_listener(f"{socket_directory}/monitor")
            agent = _create_listener(f"{socket_directory}/agent")
            command = self._build_command(socket_directory, rtc_time)
            self._process = subprocess.Popen(command, stdin=subprocess.DEVNULL)
            self._monitor, self._agent = _QmpConnection(monitor), _QmpConnection(agent)
        self.run_qmp("qmp_capabilities")
        self.run_shell("systemctl is-system-running --wait || true")

    def cut_power(self) -> None:
        """Kill QEMU. Data that the guest has not written to its disk is lost."""
        if self._process:
            self._process.kill()
            self._process.wait()

    def run_qmp(self, command: str, **arguments: object) -> Any:
        """Run a QMP `command`, such as `device_add`, with `arguments`, and return its result."""
        return self._monitor.execute_command(command, arguments)

    def run_shell(self, script: str, expected_status: int = 0) -> str:
        """Run `script` as root in the guest, and return its standard output and standard error.

        Raise `BenchError` unless its exit status is `expected_status`.
        """
        request = {
            "path": "/bin/sh",
            "arg": ["-ec", f"exec 2>&1\n{script}"],
            "capture-output": True,
        }
        process = self._agent.execute_command("guest-exec", request)
        start_s = time.monotonic()
        while not (result := self._agent.execute_command("guest-exec-status", process))["exited"]:
            elapsed_s = time.monotonic() - start_s
            if elapsed_s > COMMAND_TIMEOUT_S:
                raise BenchError(f"`{script}` did not exit within {COMMAND_TIMEOUT_S} s")
            time.sleep(min(0.1 + elapsed_s / 10, 1))
        output = base64.b64decode(result.get("out-data", "")).decode(errors="replace")
        if (status := result.get("exitcode")) != expected_status:
            raise BenchError(
                f"`{script}` exited with status {status}, expected {expected_status}:\n{output}"
            )
        return output

    def get_uptime_s(self) -> float:
        """Return the guest's monotonic time."""
        return float(self.run_shell("read uptime idle </proc/uptime; echo $uptime"))

    def capture_screen(self) -> Pixels:
        """Return the monitor's contents as an RGB image."""
        path = self.work_directory / "screen.ppm"
        self.run_qmp("screendump", filename=str(path))
        image = cv2.imread(str(path), cv2.IMREAD_COLOR_RGB)
        assert image is not None
        return image.astype("uint8")

    def _build_command(self, socket_directory: str, rtc_time: datetime) -> list[str]:
        options = {
            "-accel": "tcg",
            "-icount": "shift=0",
            "-machine": "q35",
            "-cpu": "max,-erms",  # with ERMS, memcpy would count as one instruction per byte
            "-m": "2G",
            "-rtc": f"base={rtc_time:%Y-%m-%dT%H:%M:%S},clock=vm",
            "-nic": "none",
            "-display": "none",
            "-kernel": max(self._guest_root.glob("boot/vmlinuz-*")),
            "-initrd": max(self._guest_root.glob("boot/initrd.img-*")),
            "-append": KERNEL_OPTIONS,
            "-serial": f"file:{self.work_directory / 'kernel.log'}",
            "-drive": f"file={self._disk_path},if=virtio",
            "-virtfs": f"local,path={self.shared_directory},mount_tag=share,security_model=none",
            "-qmp": f"unix:{socket_directory}/monitor",
            "-chardev": f"socket,id=agent,path={socket_directory}/agent",
        }
        devices = (
            "VGA,xres={0},yres={1},xmax={0},ymax={1}".format(*SCREEN_WH),
            "qemu-xhci",
            "virtio-serial",
            "virtserialport,chardev=agent,name=org.qemu.guest_agent.0",
        )
        # --pdeathsig kills QEMU when this process exits for any reason.
        command = ["setpriv", "--pdeathsig", "KILL", "qemu-system-x86_64", "-nodefaults"]
        for option, value in options.items():
            command += [option, str(value)]
        for device in devices:
            command += ["-device", device]
        return command


def _create_listener(path: str) -> socket.socket:
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(path)
    listener.listen()
    listener.settimeout(CONNECT_TIMEOUT_S)
    return listener
