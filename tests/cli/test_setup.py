import json
import os
import subprocess
import sys

import pytest

from appliance.control.identity import load_identity
from appliance.control.passphrase import PASSPHRASE_VARIABLE, derive_key

NAME_OPTIONS = ("--name", "Unit 1", "--room", "Saal Ö", "--time-zone", "Europe/Berlin")
PASSPHRASE = "pässphrase one"


@pytest.fixture
def state_directory(tmp_path):
    return tmp_path / "state"


@pytest.fixture
def run_setup(endowatch, state_directory, monkeypatch):
    def run_with_passphrase(*options, passphrase=PASSPHRASE):
        monkeypatch.setenv(PASSPHRASE_VARIABLE, passphrase)
        return endowatch("setup", "--state", state_directory, *options)

    return run_with_passphrase


def test_passphrase_is_not_stored_and_files_are_private(run_setup, state_directory):
    output = json.loads(run_setup(*NAME_OPTIONS, "--json").stdout)
    identity = load_identity(state_directory)
    assert output["room"] == identity.room == "Saal Ö"
    assert derive_key("pa\u0308ssphrase one", identity.salt).hex() == identity.key
    for path in state_directory.iterdir():
        assert path.stat().st_mode & 0o077 == 0
        assert b"phrase one" not in path.read_bytes()


def test_second_run_changes_only_given_options(run_setup, state_directory):
    first_output = json.loads(run_setup(*NAME_OPTIONS, "--json").stdout)
    original_key = load_identity(state_directory).key
    second_result = run_setup("--room", "4", "--json", passphrase="something else")
    assert json.loads(second_result.stdout) == first_output | {"room": "4"}
    assert load_identity(state_directory).key == original_key


def test_reset_needs_no_old_passphrase_and_accepts_bom_and_crlf(
    run_setup, state_directory, tmp_path
):
    run_setup(*NAME_OPTIONS)
    path = tmp_path / "new.txt"
    path.write_bytes(b"\xef\xbb\xbfthe new passphrase\r\n")
    assert run_setup("--passphrase-file", path).is_refusal("--reset-passphrase")
    assert run_setup("--reset-passphrase", "--passphrase-file", path).exit_code == 0
    identity = load_identity(state_directory)
    assert derive_key("the new passphrase", identity.salt).hex() == identity.key


def test_files_belong_to_directory_owner(run_setup, state_directory, monkeypatch):
    owner_id = os.geteuid() or 12345
    state_directory.mkdir()
    os.chown(state_directory, owner_id, -1)
    monkeypatch.chdir(state_directory)  # other users cannot traverse its parents
    assert run_setup(*NAME_OPTIONS, "--state", ".").exit_code == 0
    assert {path.stat().st_uid for path in state_directory.iterdir()} == {owner_id}


def test_corrupt_identity_file_is_renamed(run_setup, state_directory):
    run_setup(*NAME_OPTIONS)
    (state_directory / "box.json").write_text("{")
    assert run_setup(*NAME_OPTIONS).exit_code == 0
    assert (state_directory / "box.corrupt").read_text() == "{"


def test_missing_or_invalid_input_changes_nothing(run_setup, state_directory):
    assert run_setup(*NAME_OPTIONS, passphrase="").is_refusal("no default passphrase")
    assert run_setup(*NAME_OPTIONS, passphrase="short").is_refusal("10 to")
    assert run_setup(*NAME_OPTIONS[2:]).is_refusal("--name")
    assert run_setup(*NAME_OPTIONS[:4]).is_refusal("--time-zone")
    assert run_setup(*NAME_OPTIONS, "--room", "a\nb").is_refusal("one line")
    for time_zone in ("Berlin", "../../etc/passwd", "Europe"):
        assert run_setup(*NAME_OPTIONS, "--time-zone", time_zone).is_refusal("not a time zone")
    assert not state_directory.exists()


def test_name_outside_console_code_page_is_escaped(state_directory, tmp_path):
    path = tmp_path / "passphrase.txt"
    path.write_text("a sufficiently long passphrase")
    options = ["--name=Łódź", "--room=1", "--time-zone=UTC", "--passphrase-file", path]
    command = [sys.executable, "-m", "appliance", "setup", "--state", state_directory, *options]
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    assert b"\\u0141" in subprocess.run(command, env=environment, capture_output=True).stdout
