"""After a kill at any write, sync, rename or unlink, every stored file can be read and reused."""

import hashlib
import shutil
import tempfile
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest

from appliance.audit.appliance_log import ApplianceLog
from appliance.audit.manifest import ExportSelection
from appliance.audit.procedure_rows import list_procedures
from appliance.audit.verification import verify_bundle
from appliance.cli.main import run
from appliance.common.output_files import OutputFormat, write_output
from appliance.daemon.service.model_store import (
    ModelStore,
    read_rollback_target,
    write_rollback_target,
)
from appliance.daemon.service.settings_store import SettingsStore
from appliance.daemon.startup import load_startup_config
from appliance.detection.model_card import ModelCard, get_card_path
from appliance.export.bundle_writer import write_bundle
from appliance.export.usb import export_to_usb_drive
from appliance.journal.pruning import prune_to_reserve
from appliance.journal.quarantine import find_quarantined_files
from appliance.journal.reading import read_records
from appliance.journal.store import APPLIANCE_FILE_NAME, Journal
from appliance.records.events import ExportRecord, NoteRecord
from appliance.settings.parsing import override_settings, read_settings
from tests.support.kill_points import deny_writes, iter_kill_states

NOTE = NoteRecord("test", "stored")


@pytest.fixture
def directory():
    """A directory that an unprivileged user can reach, in memory if possible for fast syncs."""
    with tempfile.TemporaryDirectory(dir="/dev/shm" if Path("/dev/shm").is_dir() else None) as name:
        yield Path(name)


def write_procedure(journal_directory):
    with closing(Journal(journal_directory, durable=False)) as journal:
        journal.open_procedure()
        journal.write(NOTE)
        journal.close_procedure()


def export_without_write_access(journal_directory):
    """Export and verify `journal_directory`, which uses every reader. Return the failures."""
    with deny_writes(journal_directory), tempfile.NamedTemporaryFile() as file:
        write_bundle(journal_directory, file, ExportSelection())
        return verify_bundle(Path(file.name)).failures


def read_statuses(journal_directory):
    appliance_log = ApplianceLog(journal_directory / APPLIANCE_FILE_NAME)
    return [row.status for row in list_procedures(journal_directory, appliance_log)]


@pytest.fixture
def journal_directory(tmp_path):
    """A journal with one procedure. Its export loads the templates while they are accessible."""
    write_procedure(tmp_path / "journal")
    with (tmp_path / "first.zip").open("wb") as file:
        write_bundle(tmp_path / "journal", file, ExportSelection())
    return tmp_path / "journal"


@pytest.mark.usefixtures("journal_directory")
def test_journal_is_exported_and_continued_after_a_kill(directory):
    def run_daemon():
        with closing(Journal(directory)) as journal:
            journal.open_procedure()
            journal.write(NOTE)
            (directory / "acknowledged").touch()
            journal.close_procedure()

    for _ in iter_kill_states(directory, run_daemon):
        if (directory / APPLIANCE_FILE_NAME).exists():
            assert export_without_write_access(directory) == []
        if (directory / "acknowledged").exists():
            assert NOTE in read_records(directory / "procedure-000001.sqlite")
        write_procedure(directory)
        assert set(read_statuses(directory)) == {"closed"}
        assert not find_quarantined_files(directory)


def test_pruned_journal_is_never_reported_as_missing_after_a_kill(directory, journal_directory):
    shutil.copytree(journal_directory, directory, dirs_exist_ok=True)

    def prune_files():
        with closing(Journal(directory)) as journal:
            journal.write(ExportRecord([1]))
            prune_to_reserve(journal, 1 << 60)

    statuses = {read_statuses(directory)[0] for _ in iter_kill_states(directory, prune_files)}
    assert statuses == {"closed", "pruned"}


def test_quarantine_is_finished_after_a_kill(directory, journal_directory):
    shutil.copytree(journal_directory, directory, dirs_exist_ok=True)
    with closing(Journal(directory, durable=False)) as journal:
        for index in range(6):
            journal.write(NoteRecord("test", str(index) * 1500))
    path = directory / APPLIANCE_FILE_NAME
    path.write_bytes(corrupt_content := path.read_bytes()[:-4096] + bytes(4096))
    for _ in iter_kill_states(directory, lambda: Journal(directory)):
        assert read_statuses(directory) == ["closed"]
        write_procedure(directory)
        assert read_statuses(directory) == ["closed", "closed"]
        assert find_quarantined_files(directory) == ["box.corrupt-1"]
        assert (directory / "box.corrupt-1").read_bytes() == corrupt_content


def test_settings_are_old_or_new_after_a_kill(directory):
    edited_text = "# edited by a technician\n[sound]\nvolume = 0.2\n"
    (directory / "settings.toml").write_text(edited_text)

    def save_settings():
        video = SimpleNamespace(send_message=lambda _: None)
        store = SettingsStore(load_startup_config(directory, None, []), video)
        for volume in (0.4, 0.6):
            settings = override_settings(store.saved, {"sound.volume": volume})
            store.save_settings(settings, settings)

    volumes = set()
    for _ in iter_kill_states(directory, save_settings):
        with deny_writes(directory):
            startup = load_startup_config(directory, None, [])
            volumes.add(read_settings(directory / "settings.toml").sound.volume)
        assert not startup.fallback_notice
        assert edited_text in [path.read_text() for path in directory.glob("*.toml")]
    assert volumes == {0.2, 0.4, 0.6}
    assert len(list(directory.glob("*.toml"))) == 2


def install_model(state_directory, weights, previous_model):
    store, sha256 = ModelStore(state_directory), hashlib.sha256(weights).hexdigest()
    for offset in range(0, len(weights), 4):
        store.append_chunk(sha256, len(weights), offset, weights[offset : offset + 4])
    path = store.commit_upload(ModelCard.model_validate({"format": "yolov5", "sha256": sha256}))
    write_rollback_target(path, str(previous_model))
    store.delete_unused_models([path])
    return path


def test_models_are_complete_and_installation_resumes_after_a_kill(directory):
    oldest_path = install_model(directory, b"oldest", "auto")
    active_path = install_model(directory, b"active", oldest_path)
    (own_path := directory / "models/own-model.onnx").write_bytes(b"copied by a technician")
    for _ in iter_kill_states(directory, lambda: install_model(directory, b"newest", active_path)):
        with deny_writes(directory):
            assert active_path.read_bytes() == b"active"
            assert read_rollback_target(active_path) == str(oldest_path)
            for path in set(directory.glob("models/*.onnx")) - {oldest_path, own_path}:
                card = ModelCard.model_validate_json(get_card_path(path).read_bytes())
                assert card.sha256 == hashlib.sha256(path.read_bytes()).hexdigest()
        assert install_model(directory, b"newest", active_path).read_bytes() == b"newest"
        assert (own_path.exists(), oldest_path.exists()) == (True, False)


def test_usb_drive_has_only_complete_bundles_after_a_kill(directory, journal_directory):
    def export_bundles():
        return list(export_to_usb_drive(directory, journal_directory))

    for _ in iter_kill_states(directory, export_bundles):
        with deny_writes(directory):
            assert all(verify_bundle(p).verified_procedures for p in directory.rglob("*.zip"))
        assert export_bundles() == [[1]]
        assert not list(directory.rglob("*.part"))


def test_exported_bundle_is_absent_or_complete_after_a_kill(directory, journal_directory):
    path, outcomes = directory / "day.zip", set()
    arguments = ["export", str(journal_directory), "--out", str(path)]
    for _ in iter_kill_states(directory, lambda: run(arguments)):
        with deny_writes(directory):
            outcomes.add(tuple(verify_bundle(path).verified_procedures) if path.exists() else None)
    assert outcomes == {None, (1,)}


def test_edited_output_survives_a_kill(directory, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(directory / "cache"))
    (path := directory / "a.csv").write_text("header edited")
    output_format = OutputFormat("test", rb"^header")
    for _ in iter_kill_states(directory, lambda: write_output(path, "header new", output_format)):
        assert path.read_text() in ("header edited", "header new")
        assert "header edited" in [each.read_text() for each in directory.glob("*.csv")]
