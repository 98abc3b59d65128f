"""The guest's disk image: a minimal Debian 12 plus most of the kit, built natively and cached."""

from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

from tools.bench_vm.host import PROJECT_DIRECTORY, run_on_host

# No Python and no GStreamer: those must come from the kit.
BASE_PACKAGES = [
    "linux-image-amd64",
    "initramfs-tools",
    "e2fsprogs",
    "systemd-sysv",
    "dbus",
    "qemu-guest-agent",
]
# Written before any package is unpacked. A small initramfs is faster to build and to boot.
BOOTSTRAP_FILES = {
    "etc/initramfs-tools/conf.d/bench": "MODULES=list\nCOMPRESS=gzip\nRESUME=none\n",
    "usr/share/initramfs-tools/modules.d/bench": "virtio_pci\nvirtio_blk\next4\ncrc32c_generic\n",
}
CONFIG_FILES = {
    "etc/hostname": "bench\n",
    # These modules and this log only slow the boot and later commands.
    "etc/modprobe.d/unused.conf": "blacklist kvm_amd\nblacklist psmouse\nblacklist iTCO_wdt\n",
    "etc/systemd/system/qemu-guest-agent.service.d/quiet.conf": "[Service]\nLogLevelMax=warning\n",
    "etc/fstab": "/dev/vda / ext4 defaults 0 1\nshare /mnt 9p trans=virtio,msize=512000 0 0\n",
    "etc/modules-load.d/bench.conf": "vivid\nsnd-aloop\ndummy_hcd\n",
    # An HDMI output for the video source, and a capture card with an HDMI and a webcam input.
    "etc/modprobe.d/bench.conf": "options vivid node_types=0x101 num_inputs=2 input_types=3"
    " num_outputs=1 output_types=1\n"
    "options snd-aloop pcm_substreams=1\n",
}
GUEST_VENV = "/opt/endowatch"
# Installing the whole kit is too slow to emulate, so the installer's functions do it natively, with
# no network. Endowatch and these two are then removed, so that the guest must install them.
OMITTED_PACKAGE, OMITTED_WHEEL = "gstreamer1.0-alsa", "pyserial"
PREINSTALL_SCRIPT = f"""
    shopt -s nullglob; temp_directory=$(mktemp -d); . /mnt/install_functions.sh
    install_kit /mnt || exit
    XDG_CACHE_HOME=/var/cache/endowatch python3 -c 'import gi; gi.require_version("Gst", "1.0")
from gi.repository import Gst; Gst.init([])'
    dpkg --purge {OMITTED_PACKAGE}
    {GUEST_VENV}/bin/python -m pip --quiet uninstall --yes endowatch {OMITTED_WHEEL}
"""


def build_disk_image(cache_directory: Path) -> None:
    """Write `kit/`, `root/` and `disk.raw` in `cache_directory`, skipping unchanged steps."""
    kit_directory = cache_directory / "kit"
    run_on_host(PROJECT_DIRECTORY / "tools/kit.sh", kit_directory)
    base_inputs = [BASE_PACKAGES, BOOTSTRAP_FILES]
    _build_if_changed(
        cache_directory / "base.done",
        base_inputs,
        lambda: _bootstrap_debian(cache_directory / "base"),
    )
    kit_files = sorted(path.name for path in kit_directory.glob("*/*"))
    scripts = PREINSTALL_SCRIPT, (kit_directory / "install_functions.sh").read_text()
    _build_if_changed(
        cache_directory / "disk.done",
        [base_inputs, CONFIG_FILES, kit_files, scripts],
        lambda: _create_disk(cache_directory),
    )


def _build_if_changed(stamp_path: Path, inputs: object, build: Callable[[], None]) -> None:
    if not stamp_path.exists() or stamp_path.read_text() != repr(inputs):
        stamp_path.unlink(missing_ok=True)
        build()
        stamp_path.write_text(repr(inputs))


def _write_files(root: Path, files: dict[str, str]) -> None:
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def _bootstrap_debian(root: Path) -> None:
    run_on_host("rm", "-rf", "--one-file-system", root)
    with TemporaryDirectory() as overlay_directory:
        Path(overlay_directory).chmod(0o755)
        _write_files(Path(overlay_directory), BOOTSTRAP_FILES)
        run_on_host(
            "mmdebstrap",
            "--variant=apt",
            "--include=" + ",".join(BASE_PACKAGES),
            "--dpkgopt=path-exclude=/usr/share/doc/*",
            "--dpkgopt=path-exclude=/usr/share/locale/*",
            f"--setup-hook=sync-in {overlay_directory} /",
            "bookworm",
            root,
        )


def _create_disk(cache_directory: Path) -> None:
    root, disk_path = cache_directory / "root", cache_directory / "disk.raw"
    run_on_host("rm", "-rf", "--one-file-system", root, disk_path)
    run_on_host("cp", "-a", cache_directory / "base", root)
    _write_files(root, CONFIG_FILES)
    unshare = ("unshare", "--net", "--pid", "--fork", f"--mount-proc={root}/proc")
    mount_kit = (
        "sh",
        "-ec",
        'mount --bind -o ro "$0" "$2/mnt"; exec "$@"',
        cache_directory / "kit",
    )
    chroot = ("chroot", root, "env", "-i", "PATH=/usr/sbin:/usr/bin", "bash", "-ec")
    run_on_host(*unshare, *mount_kit, *chroot, f"exec >/var/log/preinstall.log{PREINSTALL_SCRIPT}")
    run_on_host("mke2fs", "-q", "-t", "ext4", "-d", root, disk_path, "6G")
