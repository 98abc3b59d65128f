"""Upgrade of an appliance that was installed and used with an earlier release."""

import sys
from pathlib import Path

from appliance.audit.verification import verify_bundle
from tools.bench_vm.bench import STARTUP_TIMEOUT_S, STATE_DIRECTORY, VirtualBench, check_condition
from tools.bench_vm.control_client import CTL_COMMAND, run_ctl, run_setup
from tools.bench_vm.host import PROJECT_DIRECTORY, run_on_host
from tools.bench_vm.image import GUEST_VENV, OMITTED_PACKAGE
from tools.bench_vm.scenarios.installation import INSTALL_COMMAND

OLD_RELEASE_COMMIT = "6f4e3ab"  # 0.1.0
HASH_STATE_SCRIPT = f"cd {STATE_DIRECTORY}; sha256sum settings.toml box.json signing.key"
SAMPLE_MODULE = "appliance/daemon/video/video_process.py"


def _prepare_old_release(shared_directory: Path) -> None:
    """Write the old release's source, and the wheels that its installer needs, to `old/`."""
    source_directory, archive = shared_directory / "old", shared_directory / "old.tar"
    wheel_directory = source_directory / "wheels"
    source_directory.mkdir()
    run_on_host("git", "-C", PROJECT_DIRECTORY, "archive", "--output", archive, OLD_RELEASE_COMMIT)
    run_on_host("tar", "-xf", archive, "-C", source_directory)
    pip_wheel = (sys.executable, "-m", "pip", "wheel", "-qq", "--no-deps")
    run_on_host(*pip_wheel, "-w", wheel_directory, source_directory)
    for wheel in (shared_directory / "kit/wheels").iterdir():
        if not wheel.name.startswith("endowatch-"):
            (wheel_directory / wheel.name).hardlink_to(wheel)


def _install_and_use_old_release(bench: VirtualBench) -> str:
    """Change a setting and record one procedure. Return the signing key's fingerprint."""
    _prepare_old_release(bench.machine.shared_directory)
    bench.begin_step(f"Install, set up and use release {OLD_RELEASE_COMMIT}")
    bench.run_shell(f"dpkg --install /mnt/kit/debs/{OMITTED_PACKAGE}_*.deb")
    bench.run_shell("/mnt/old/systemd/install.sh --wheels /mnt/old/wheels")
    fingerprint = run_setup(bench)
    bench.ensure_steady_state()
    bench.source.disconnect_cable()
    run_ctl(bench, "set sound.volume=0.4")
    check_condition(not run_ctl(bench, "procedure end")["in_procedure"], "the procedure has ended")
    groups = bench.run_shell("id -nG endowatch")
    check_condition("input" not in groups, "the old release's user is not in the group input")
    return fingerprint


def _check_new_program(bench: VirtualBench) -> None:
    installed_source = bench.run_shell(f"cat {GUEST_VENV}/lib/*/site-packages/{SAMPLE_MODULE}")
    expected_source = (PROJECT_DIRECTORY / SAMPLE_MODULE).read_text()
    check_condition(installed_source == expected_source, "the kit's version is installed")
    old_modules = bench.run_shell(f"find {GUEST_VENV} -path '*/appliance/live/*.py'")
    check_condition(not old_modules, "the old release's modules are removed")
    daemon_groups = bench.run_shell(
        "pid=$(systemctl show -P MainPID endowatch); grep ^Groups: /proc/$pid/status"
    )
    input_group_id = bench.run_shell("getent group input").split(":")[2]
    check_condition(input_group_id in daemon_groups.split(), "the daemon is in the group input")


def check_upgrade(bench: VirtualBench) -> None:
    """Upgrade `bench`, and expect its settings, passphrase, key and journal to be kept."""
    fingerprint = _install_and_use_old_release(bench)
    state_hashes, old_entries = bench.run_shell(HASH_STATE_SCRIPT), bench.read_journal()

    bench.begin_step("Run the kit's installer while the old daemon is running")
    bench.run_shell(INSTALL_COMMAND)
    bench.begin_step("Wait for the new version to start")
    bench.expect_record("started", STARTUP_TIMEOUT_S)
    bench.source.connect_cable()
    bench.expect_marker(STARTUP_TIMEOUT_S * 2)
    bench.expect_record("opened", STARTUP_TIMEOUT_S * 2, procedure=2)
    bench.source.disconnect_cable()
    _check_new_program(bench)

    check_condition(
        bench.run_shell(HASH_STATE_SCRIPT) == state_hashes,
        "the settings, passphrase and key files are byte-identical",
    )
    settings = run_ctl(bench, "get sound.volume")
    check_condition(settings == {"sound.volume": 0.4}, "the old settings are applied")
    check_condition(
        set(old_entries) < set(bench.read_journal()),
        "the journal continues, with every earlier record",
    )
    output = bench.run_shell(f"{CTL_COMMAND} export --full --out /mnt/upgraded.zip")
    result = verify_bundle(bench.machine.shared_directory / "upgraded.zip")
    check_condition(fingerprint in output, "the old passphrase exports a bundle with the old key")
    check_condition(
        result.verified_procedures == [1] and not result.failures, "the old procedure verifies"
    )
    bench.source.connect_cable()
