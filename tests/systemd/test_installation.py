"""Static checks of the units, and the prerequisite check of the installer."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

SYSTEMD_DIRECTORY = Path(__file__).parents[2] / "systemd"
PACKAGES = (SYSTEMD_DIRECTORY / "packages.txt").read_text().split()
UNIT_TEXT = (SYSTEMD_DIRECTORY / "endowatch.service").read_text()
needs_systemd = pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd")
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the installer needs Linux")


def run_command(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, check=False, **options)


@needs_systemd
def test_units_pass_systemd_verification(tmp_path):
    for unit in SYSTEMD_DIRECTORY.glob("*.service"):
        text = unit.read_text().replace("/opt/endowatch/bin/endowatch", "/bin/true")
        (tmp_path / unit.name).write_text(text)
    result = run_command("systemd-analyze", "verify", *tmp_path.iterdir())
    assert result.returncode == 0
    assert "endowatch" not in result.stdout + result.stderr


@needs_systemd
@pytest.mark.parametrize("unit", ["endowatch.service", "endowatch-console.service"])
def test_unit_exposure_is_below_three(unit):
    result = run_command(
        "systemd-analyze", "security", "--offline=true", "--threshold=29", SYSTEMD_DIRECTORY / unit
    )
    assert result.returncode == 0, result.stdout


def test_unit_always_restarts_and_forbids_core_dumps_and_ip_sockets():
    assert set(UNIT_TEXT.splitlines()) >= {
        *("Type=notify", "WatchdogSec=2", "WatchdogSignal=SIGKILL", "LimitCORE=0"),
        *("Restart=always", "StartLimitIntervalSec=0", "User=endowatch"),
        "RestrictAddressFamilies=AF_UNIX AF_NETLINK",
    }


def test_unit_allows_udev_events_and_hotplugged_devices():
    keys = {line.partition("=")[0] for line in UNIT_TEXT.splitlines()}
    assert not keys & {"PrivateNetwork", "PrivateDevices", "DeviceAllow", "ProtectClock"}


@pytest.fixture
def run_check(tmp_path):
    """Run `install.sh --check` with fake `id`, `dpkg-query` and `systemctl` programs."""

    def run(*arguments, packages=PACKAGES, user_id=0, desktop=False, directory=SYSTEMD_DIRECTORY):
        query_script = "".join(f"echo installed {name}\n" for name in packages)
        programs = {
            "id": f"echo {user_id}",
            "dpkg-query": query_script + "echo config-files v4l-utils",
            "systemctl": f'[ "$1" = show ] || {"true" if desktop else "false"}',
        }
        for name, script in programs.items():
            (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
            (tmp_path / name).chmod(0o755)
        environment = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
        return run_command("bash", directory / "install.sh", "--check", *arguments, env=environment)

    return run


def test_complete_system_passes_check(run_check):
    assert run_check().stdout == "Nothing is missing.\n"


def test_check_lists_all_missing_prerequisites(run_check, tmp_path):
    packages = set(PACKAGES) - {"python3-gi", "v4l-utils"}
    result = run_check("--wheels", tmp_path, packages=packages, user_id=1000, desktop=True)
    assert result.returncode == 1
    for text in ("with sudo", "recommends python3-gi v4l-utils\n", "multi-user", "wheel in"):
        assert text in result.stderr


@pytest.fixture
def kit(tmp_path):
    kit = shutil.copytree(SYSTEMD_DIRECTORY, tmp_path / "USB DRIVE" / "kit")
    (kit / "debs").mkdir()
    (kit / "debs/one.deb").write_text("a package")
    run_command("bash", "-ec", ". ./install_functions.sh; get_system_id >system.txt", cwd=kit)
    write_checksums(kit)
    return kit


def write_checksums(kit):
    run_command("sh", "-c", "sha256sum ./debs/* ./*.txt >SHA256SUMS", cwd=kit)


def test_kit_requires_no_installed_packages(run_check, kit):
    assert run_check(directory=kit, packages=[]).stdout == "Nothing is missing.\n"


@pytest.mark.parametrize("name", ["debs/one.deb", "system.txt", "SHA256SUMS"])
@pytest.mark.parametrize("corrupt_file", [Path.unlink, lambda file: file.write_text("truncated")])
def test_incomplete_kit_is_rejected(run_check, kit, name, corrupt_file):
    corrupt_file(kit / name)
    result = run_check(directory=kit)
    assert result.returncode == 1
    assert f"{name} is corrupt or missing" in result.stderr


def test_kit_for_another_system_is_rejected(run_check, kit):
    (kit / "system.txt").write_text("ubuntu 22.04 riscv64\n")
    write_checksums(kit)
    result = run_check(directory=kit)
    assert result.returncode == 1
    assert "this one is for ubuntu 22.04 riscv64" in result.stderr


@pytest.mark.parametrize("arguments", [["--force"], ["--wheels"], ["--wheels", "missing"]])
def test_invalid_option_gives_one_line_error(run_check, arguments):
    result = run_check(*arguments)
    assert (result.returncode, len(result.stderr.splitlines())) == (2, 1)


@pytest.mark.parametrize(
    ("installed", "expected_requirements"),
    [
        ("onnxruntime", ["numpy>=1.26", "onnxruntime>=1.18"]),
        ("onnxruntime_gpu", ["numpy>=1.26", "numpy<2"]),
    ],
)
def test_requirements_preserve_gpu_build_of_onnx_runtime(
    tmp_path, installed, expected_requirements
):
    requirements = ("numpy>=1.26", "onnxruntime>=1.18", 'torch; extra == "train"')
    with zipfile.ZipFile(wheel := tmp_path / "endowatch-1-py3-none-any.whl", "w") as file:
        metadata = "Name: endowatch\n" + "".join(
            f"Requires-Dist: {requirement}\n" for requirement in requirements
        )
        file.writestr("endowatch-1.dist-info/METADATA", metadata)
    (tmp_path / f"{installed}-1.19.dist-info").mkdir()
    environment = {"PYTHONPATH": str(tmp_path)}
    result = run_command(
        sys.executable, "-S", SYSTEMD_DIRECTORY / "requirements.py", wheel, env=environment
    )
    assert result.stdout.split() == expected_requirements
