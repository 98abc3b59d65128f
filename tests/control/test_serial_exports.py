"""Export from a running appliance, over the serial cable and to USB drives."""

import threading

import pytest

from appliance.audit.verification import verify_bundle
from appliance.control import transfer
from appliance.control.usb_token import ensure_token
from tests.support.journal_builder import read_zip_members


def test_only_verified_full_records_count_as_exported(appliance, tmp_path):
    number = appliance.run_procedure()
    appliance.run_ctl("procedure", "start")
    appliance.run_ctl("export", "--out", tmp_path / "summary.zip", "--procedure", number)
    assert not any(number in record.procedures for record in appliance.read_records("exported"))
    report = appliance.run_ctl(
        "export", "--full", "--out", tmp_path / "full.zip", "--procedure", f"{number}-{number + 1}"
    )
    assert report["procedures"] == [number, number + 1]
    assert report["fingerprint"] == appliance.run_ctl("status")["fingerprint"]
    rows = appliance.run_ctl("procedures", "--last", 2)["procedures"]
    assert [row["exported"] for row in rows] == [True, False]
    assert not list(tmp_path.glob("*.part"))
    assert not list(appliance.state_directory.glob("outgoing/*"))


@pytest.mark.parametrize("reconnects_in_time", [True, False], ids=["automatic", "second run"])
def test_export_resumes_after_disconnection(
    appliance, endowatch, tmp_path, monkeypatch, reconnects_in_time
):
    cable = appliance.cable
    arguments = ("export", "--full", "--out", tmp_path / "full.zip")

    def disconnect_after_first_chunk():
        if any(path.stat().st_size for path in tmp_path.glob("*.part")):
            cable.on_traffic = lambda: None
            cable.disconnect()
            if reconnects_in_time:
                threading.Timer(0.5, cable.connect).start()

    cable.on_traffic = disconnect_after_first_chunk
    if reconnects_in_time:
        result = endowatch(*appliance.serial_ctl, *arguments)
        assert result.exit_code == 0
        assert "connection was lost" in result.stderr
    else:
        monkeypatch.setattr(transfer, "RECONNECT_TIMEOUT_S", 0.5)
        assert "run the same command again" in endowatch(*appliance.serial_ctl, *arguments).stderr
        cable.connect()
        assert appliance.run_ctl(*arguments)["resumed_at"] > 0
    assert not verify_bundle(tmp_path / "full.zip").failures


def test_export_interrupted_after_last_chunk_can_be_repeated(
    appliance, endowatch, tmp_path, monkeypatch
):
    output_path = tmp_path / "full.zip"
    arguments = ("export", "--full", "--out", output_path, "--procedure", appliance.run_procedure())
    compute_file_sha256 = transfer.compute_file_sha256

    def disconnect_and_hash(path):
        appliance.cable.disconnect()
        return compute_file_sha256(path)

    with monkeypatch.context() as patch:
        patch.setattr(transfer, "RECONNECT_TIMEOUT_S", 0)
        patch.setattr(transfer, "compute_file_sha256", disconnect_and_hash)
        assert "run the same command again" in endowatch(*appliance.serial_ctl, *arguments).stderr
    appliance.cable.connect()
    report = appliance.run_ctl(*arguments)
    assert (report["now_exported"], report["resumed_at"]) == (1, output_path.stat().st_size)


def test_only_enrolled_usb_drive_receives_records(appliance, endowatch, tmp_path):
    def connect_and_list_bundles(drive, expected_notice):
        mount_point = drive.rename(appliance.usb_mount_directory / "sda1")
        status = appliance.wait_for_status(lambda status: expected_notice in status["notes"])
        assert expected_notice not in status["faults"]
        mount_point.rename(drive)
        appliance.wait_for_status(lambda status: expected_notice not in status["notes"])
        return sorted(drive.rglob("*.zip"))

    number = appliance.run_procedure()
    enrolled_drive, other_drive = tmp_path / "enrolled", tmp_path / "other"
    enrolled_drive.mkdir()
    other_drive.mkdir()
    ensure_token(other_drive)
    result = appliance.run_ctl("stick", "--enrol", enrolled_drive, "--label", "blue")
    assert result == {"sticks": ["blue"]}
    token = (enrolled_drive / "endowatch-stick.txt").read_bytes().strip()
    assert token not in appliance.cable.traffic
    assert connect_and_list_bundles(other_drive, "USB drive not enrolled") == []
    (bundle,) = connect_and_list_bundles(enrolled_drive, "USB drive: done, safe to remove")
    assert number in verify_bundle(bundle).verified_procedures
    assert number in appliance.read_records("exported")[-1].procedures
    assert endowatch(*appliance.serial_ctl, "stick", "--forget", "red").is_refusal("no USB drive")
    appliance.run_ctl("stick", "--forget", "blue")
    assert connect_and_list_bundles(enrolled_drive, "USB drive not enrolled") == [bundle]


def test_note_is_escaped_in_bundle_summary(appliance, tmp_path):
    appliance.run_ctl("mark", "<b>the end</b>")
    bundle = tmp_path / "all.zip"
    appliance.run_ctl("export", "--out", tmp_path / "default.zip")
    assert b"mark: (withheld)" in read_zip_members(tmp_path / "default.zip")["summary.html"]
    appliance.run_ctl("export", "--out", bundle, "--with-notes")
    assert b"mark: &lt;b&gt;the end" in read_zip_members(bundle)["summary.html"]
