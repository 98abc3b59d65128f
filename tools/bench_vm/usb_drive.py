"""FAT32 USB drive images. The host formats and reads them, as an auditor's computer would."""

from pathlib import Path

from appliance.alerts.status_strip import AMBER
from appliance.control.usb_token import USB_TOKEN_FILE, ensure_token
from appliance.daemon.service.usb_monitor import USB_NOTICE_PREFIX
from appliance.records.events import ExportRecord
from tools.bench_vm import expected_texts
from tools.bench_vm.bench import STARTUP_TIMEOUT_S, VirtualBench, check_condition
from tools.bench_vm.host import run_on_host
from tools.bench_vm.output_analysis import compute_colour_mask

FAT32_FLAGS_OFFSET, FAT32_DIRTY_FLAG = 0x41, 1
EXPORT_TIMEOUT_S = 60
# Uses the plain-text protocol, because starting `ctl` takes seconds under emulation.
QUERY_STATUS_SCRIPT = (
    "exec 3<>/dev/ttyACM0; stty raw -echo <&3; echo status >&3; timeout 1 cat <&3 || true"
)


def create_usb_drive(bench: VirtualBench, name: str) -> None:
    """Create the drive image `name` with a token. The guest can enrol a copy in /mnt/`name`."""
    token_directory = bench.machine.shared_directory / name
    token_directory.mkdir()
    ensure_token(token_directory)
    image_path = bench.machine.work_directory / f"{name}.img"
    run_on_host("mformat", "-i", image_path, "-CF", "-T131072", "::")
    run_on_host("mcopy", "-i", image_path, token_directory / USB_TOKEN_FILE, "::")


def get_exported_procedures(bench: VirtualBench) -> set[int]:
    """Return the procedures that the journal on `bench` records as exported to a USB drive."""
    procedures: set[int] = set()
    for record in (entry.record for entry in bench.read_journal() if entry.kind == "exported"):
        assert isinstance(record, ExportRecord)
        if expected_texts.USB_DESTINATION in record.destination:
            procedures.update(record.procedures)
    return procedures


def _count_notice_pixels(bench: VirtualBench) -> int:
    return int(compute_colour_mask(bench.machine.capture_screen(), AMBER, tolerance=19).sum())


def export_to_usb_drive(bench: VirtualBench, name: str, expected_notice: str) -> list[Path]:
    """Connect the drive `name`, and remove it as soon as the status contains `expected_notice`.

    Return copies of the files on the drive, except the token.
    """
    machine, image_path = bench.machine, bench.machine.work_directory / f"{name}.img"
    bench.begin_step(f"Connect the USB drive {name}")
    initial_pixel_count = _count_notice_pixels(bench)
    backend = {"driver": "file", "filename": str(image_path)}
    machine.run_qmp("blockdev-add", **{"driver": "raw", "node-name": name, "file": backend})
    machine.run_qmp("device_add", driver="usb-storage", id="usb-drive", drive=name)
    bench.wait_until(
        f"the status contains {expected_notice!r}",
        lambda: expected_notice in bench.run_shell(QUERY_STATUS_SCRIPT),
        EXPORT_TIMEOUT_S,
    )
    check_condition(_count_notice_pixels(bench) > initial_pixel_count, "the screen shows a notice")
    bench.save_screenshot()

    machine.run_qmp("device_del", id="usb-drive")
    bench.begin_step("Remove the drive")
    bench.wait_until(
        "the notice is cleared",
        lambda: USB_NOTICE_PREFIX not in bench.run_shell(QUERY_STATUS_SCRIPT),
        STARTUP_TIMEOUT_S,
    )
    machine.run_qmp("blockdev-del", **{"node-name": name})
    with image_path.open("rb") as image_file:
        is_dirty = image_file.read(512)[FAT32_FLAGS_OFFSET] & FAT32_DIRTY_FLAG
    check_condition(not is_dirty, "the drive was unmounted before its removal")

    copy_directory = machine.work_directory / name
    copy_directory.mkdir(exist_ok=True)
    run_on_host("mcopy", "-i", image_path, "-snQ", "::*", copy_directory)
    paths = copy_directory.rglob("*")
    return sorted(path for path in paths if path.is_file() and path.name != USB_TOKEN_FILE)
