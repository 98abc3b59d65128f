"""Installation of a kit's packages and wheels, with the real apt and pip and minimal contents."""

import os
import shutil
import subprocess
import zipfile
from pathlib import Path

import pytest

PROJECT_DIRECTORY = Path(__file__).parents[2]
pytestmark = pytest.mark.skipif(not shutil.which("apt-ftparchive"), reason="needs apt-utils")


def run_command(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, check=False, **options)


@pytest.fixture
def kit(tmp_path):
    directory = shutil.copytree(PROJECT_DIRECTORY / "systemd", tmp_path / "USB DRIVE" / "kit")
    for name in ("debs", "wheels", "vendor"):
        (directory / name).mkdir()
    (directory / "packages.txt").write_text("bash\n")
    return directory


@pytest.fixture
def call_installer(kit, tmp_path):
    """Call a shell function of the installer. pip installs into `tmp_path`, and apt simulates."""
    (tmp_path / "apt.conf").write_text('APT::Get::Simulate "true";')
    environment = {"PATH": os.environ["PATH"], "APT_CONFIG": str(tmp_path / "apt.conf")}
    script = (
        'shopt -s nullglob; . "$2/install_functions.sh"\n'
        'venv=$0/venv temp_directory=$(mktemp -dp "$0"); "$@"'
    )
    return lambda function: run_command(
        "bash", "-c", script, tmp_path, function, kit, env=environment
    )


def write_deb(directory, name, depends="bash"):
    control_directory = directory / name / "DEBIAN"
    control_directory.mkdir(parents=True)
    fields = f"Package: {name}\nVersion: 1\nArchitecture: all\nDepends: {depends}\n"
    (control_directory / "control").write_text(f"{fields}Maintainer: none\nDescription: none\n")
    run_command("dpkg-deb", "--build", control_directory.parent, directory).check_returncode()
    shutil.rmtree(control_directory.parent)


def write_wheel(directory, name, version, module, requirements=()):
    metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
    metadata += "".join(f"Requires-Dist: {requirement}\n" for requirement in requirements)
    dist_info = f"{name}-{version}.dist-info"
    with zipfile.ZipFile(directory / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
        wheel.writestr(f"{module}/__init__.py", f"BUILD = '{name} {version}'")
        wheel.writestr(f"{dist_info}/METADATA", metadata)
        wheel.writestr(f"{dist_info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr(f"{dist_info}/RECORD", f"{module}/__init__.py,,\n{dist_info}/METADATA,,\n")


def write_package_index(kit):
    index = run_command("apt-ftparchive", "packages", ".", cwd=kit / "debs").stdout
    (kit / "debs/Packages").write_text(index)


@pytest.mark.parametrize(
    "package_list",
    ["kit-headers\n", "\ufeff# for the driver\r\n\r\n kit-headers  \r\n", "kit-headers"],
)
def test_vendor_driver_is_installed_with_its_dependencies(kit, call_installer, package_list):
    write_deb(kit / "vendor", "kit-driver", depends="kit-library")
    (kit / "vendor/packages.txt").write_text(package_list, encoding="utf-8")
    for name in ("kit-library", "kit-headers", "kit-unneeded"):
        write_deb(kit / "debs", name)
    write_package_index(kit)
    result = call_installer("install_packages")
    installed = {line.split()[1] for line in result.stdout.splitlines() if line.startswith("Inst")}
    assert installed == {"kit-driver", "kit-library", "kit-headers"}, result.stderr


def test_missing_dependency_of_vendor_driver_stops_installation(kit, call_installer, tmp_path):
    write_deb(kit / "vendor", "kit-driver", depends="kit-library")
    write_package_index(kit)
    result = call_installer("install_kit")
    assert result.returncode
    assert "kit-library" in result.stdout + result.stderr
    assert not (tmp_path / "venv").exists()


def test_gpu_wheel_replaces_cpu_build(kit, call_installer, tmp_path):
    if run_command("/usr/bin/python3", "-m", "pip", "--version").returncode:
        pytest.skip("needs python3-pip")
    write_wheel(kit / "wheels", "endowatch", "1", "appliance", ["numpy", "onnxruntime"])
    write_wheel(kit / "wheels", "onnxruntime", "999", "onnxruntime")
    for version in ("1.999", "2.999"):
        write_wheel(kit / "wheels", "numpy", version, "numpy")

    def install_and_list_builds():
        result = call_installer("install_kit")
        assert result.returncode == 0, result.stderr
        script = "import numpy, onnxruntime; print(numpy.BUILD, onnxruntime.BUILD)"
        return run_command(tmp_path / "venv/bin/python", "-c", script).stdout

    assert install_and_list_builds() == "numpy 2.999 onnxruntime 999\n"
    write_wheel(kit / "vendor", "onnxruntime_gpu", "1.19", "onnxruntime")
    assert install_and_list_builds() == "numpy 1.999 onnxruntime_gpu 1.19\n"
    assert not list(tmp_path.glob("venv/lib/*/site-packages/onnxruntime-*"))


def test_kit_build_rejects_directory_with_other_files(tmp_path):
    (tmp_path / "wheels").mkdir()
    result = run_command(PROJECT_DIRECTORY / "tools/kit.sh", tmp_path)
    assert (result.returncode, len(result.stderr.splitlines())) == (2, 1)
    assert [path.name for path in tmp_path.iterdir()] == ["wheels"]
