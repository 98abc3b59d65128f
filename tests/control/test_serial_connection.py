"""The real client and the real daemon, connected by pseudo-terminals."""

import json
import random
import time
from contextlib import closing

import psutil
import pytest
import serial

from appliance.control import client
from appliance.control.errors import NoResponseError
from appliance.control.identity import load_identity
from appliance.control.passphrase import PASSPHRASE_VARIABLE
from appliance.records.events import RefusalRecord
from tests.support.appliance_harness import PASSPHRASE


def test_reading_needs_no_passphrase_on_serial_port_or_socket(appliance, endowatch, monkeypatch):
    monkeypatch.delenv(PASSPHRASE_VARIABLE, raising=False)
    status = appliance.wait_for_status(lambda status: status["result_delay_ms"] and status["disk"])
    assert (status["box"], status["signal"]) == ("Unit 1", "320×240 YUYV")
    assert status["result_delay_ms"]["median"] > 0
    assert status["disk"]["days_left"] >= 0
    result = endowatch("ctl", "--port", appliance.cable.laptop_port, "status")
    assert "Unit 1, room 3" in result.stdout
    monkeypatch.setenv("STATE_DIRECTORY", str(appliance.state_directory))
    assert "Allowed: 0 to 1" in endowatch("ctl", "get", "volume").stdout
    assert endowatch("ctl", "set", "sound.volume=0").is_refusal("needs the appliance's passphrase")
    assert endowatch("ctl", "get", "loudness").is_refusal("unknown setting")


def test_terminal_commands_get_responses(appliance):
    expected_texts = {b"help": b"get NAME", b"status": b"room 3", b"get": b"video.sink"}
    with serial.Serial(str(appliance.cable.laptop_port), timeout=20) as port:
        for command, expected in expected_texts.items():
            port.write(b"AT\r" + command + b"\r")
            assert port.read_until(expected).endswith(expected)


def test_handshake_records_time_and_signed_clock_request_sets_it(appliance, endowatch, monkeypatch):
    appliance.wait_for_record("clock", lambda record: record.source == "laptop")
    get_real_time_ns = time.time_ns
    with monkeypatch.context() as patch:
        patch.setattr(time, "time_ns", lambda: get_real_time_ns() + 10 * 366 * 86400 * 10**9)
        future_year = str(time.gmtime().tm_year + 10)
        patch.delenv(PASSPHRASE_VARIABLE, raising=False)
        result = endowatch("ctl", "--port", appliance.cable.laptop_port, "clock", "--json")
        assert json.loads(result.stdout)["clock"]["time"] < future_year
        clock = appliance.run_ctl("clock")["clock"]
    assert clock["time"] >= future_year
    assert clock["trusted"] is True
    assert appliance.run_ctl("logs", "--last", 1000)["logs"][0]["time"] >= future_year
    assert appliance.run_ctl("clock")["clock"]["time"] < future_year


def test_unsigned_clock_request_is_refused_on_local_socket(appliance, endowatch, monkeypatch):
    monkeypatch.delenv(PASSPHRASE_VARIABLE, raising=False)
    result = endowatch("ctl", "--port", appliance.state_directory, "clock")
    assert result.is_refusal("from a laptop")


def test_wrong_passphrase_changes_nothing_and_secrets_are_never_sent(
    appliance, endowatch, monkeypatch
):
    original_settings = appliance.saved_settings
    monkeypatch.setenv(PASSPHRASE_VARIABLE, "a wrong guess")
    result = endowatch("ctl", "--port", appliance.cable.laptop_port, "set", "sound.volume=0")
    assert result.is_refusal("wrong passphrase")
    appliance.wait_for_record("refused", RefusalRecord("wrong passphrase", 1).__eq__)
    appliance.daemon.wait_until(lambda: appliance.try_ctl("mark", "after the lockout"))
    assert appliance.saved_settings == original_settings
    key = load_identity(appliance.state_directory).key
    assert not any(secret.encode() in appliance.cable.traffic for secret in (PASSPHRASE, key))


def test_lost_response_reports_that_command_may_have_run(appliance):
    port = str(appliance.cable.laptop_port)
    with closing(client.ControlClient(port, lambda: PASSPHRASE)) as control_client:
        appliance.cable.disconnect()
        with pytest.raises(NoResponseError, match="may have run"):
            control_client.send_request("mark", response_timeout_s=0, text="interrupted")
    appliance.cable.connect()
    appliance.wait_for_status(lambda status: status["signal"])


def test_noise_and_echo_execute_each_command_once(appliance, tmp_path):
    appliance.cable.byte_error_rate = 1 / 1500
    appliance.cable.echo = True
    texts = [f"noisy {number}" for number in range(8)]
    for text in texts:
        appliance.run_ctl("mark", text)
    appliance.cable.byte_error_rate = 1 / 8000
    report = appliance.run_ctl("export", "--out", tmp_path / "summary.zip")
    assert (report["ok"], report["summary_only"], report["now_exported"]) == (True, True, 0)
    notes = appliance.read_records("note")
    assert [note.text for note in notes if note.text.startswith("noisy")] == texts


def test_listing_of_several_pages_has_each_row_once(appliance):
    port = str(appliance.state_directory)
    texts = [f"paged {number}" for number in range(60)]
    with closing(client.ControlClient(port, lambda: PASSPHRASE)) as control_client:
        for text in texts:
            control_client.send_request("mark", text=text)
    rows = appliance.run_ctl("logs", "--last", 1000)["logs"]
    assert [row["text"] for row in rows if "paged" in row["text"]] == [f"mark: {t}" for t in texts]
    assert len(appliance.run_ctl("logs", "--last", 30)["logs"]) == 30


def test_input_flood_changes_nothing_and_uses_little_cpu(appliance):
    service = psutil.Process(appliance.daemon.find_child_pid("service"))

    def get_cpu_time_s():
        times = service.cpu_times()
        return times.user + times.system

    original_settings = appliance.saved_settings
    started_s, initial_cpu_s = time.monotonic(), get_cpu_time_s()
    data = random.Random(2).randbytes(2000) + b"\rstatus\rget\r" * 20 + b"\n>" * 500
    with serial.Serial(str(appliance.cable.laptop_port)) as port:  # no response is read
        while time.monotonic() - started_s < 2:
            port.write(data)
            time.sleep(0.002)
    assert get_cpu_time_s() - initial_cpu_s < 0.3 * (time.monotonic() - started_s)
    appliance.cable.connect()
    appliance.wait_for_status(lambda status: status["signal"])
    assert appliance.saved_settings == original_settings


def test_serial_port_responds_while_disk_hangs(appliance, endowatch, monkeypatch):
    appliance.run_ctl("procedure", "start")
    flag_path = appliance.state_directory.parent / "hang"
    flag_path.touch()
    try:
        appliance.wait_for_status(lambda status: "Journal not being saved" in status["faults"])
        assert appliance.run_ctl("mute")["muted"]
        monkeypatch.setattr(client, "EXECUTION_TIMEOUT_S", 1)
        result = endowatch(*appliance.serial_ctl, "set", "sound.volume=0.6")
        assert result.is_refusal("still running")
        assert appliance.run_ctl("get", "volume") != {"sound.volume": 0.6}
    finally:
        flag_path.unlink()
    appliance.wait_for_status(lambda status: "Journal not being saved" not in status["faults"])


def test_setup_resets_passphrase_of_running_daemon(appliance, endowatch):
    appliance.passphrase_file.write_text("another long passphrase")
    options = ("--state", appliance.state_directory, "--passphrase-file", appliance.passphrase_file)
    assert endowatch("setup", "--reset-passphrase", *options).exit_code == 0
    appliance.daemon.wait_until(
        lambda: len({record.passphrase_id for record in appliance.read_records("identity")}) == 2
    )
    appliance.run_ctl("mark", "signed with the new passphrase")
