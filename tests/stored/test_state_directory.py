"""State directories written by the releases' own daemons. Never regenerate them.

The journals and the model weights are omitted. The keys were generated only for these fixtures.
"""

import base64
import hashlib
import json
import shutil
from pathlib import Path

import pytest

from appliance.common.errors import InputError
from appliance.control.identity import ApplianceIdentity, load_identity
from appliance.control.passphrase import derive_key
from appliance.control.requests import ExportRequest, FetchChunkRequest
from appliance.control.session import RequestOrigin
from appliance.daemon.service.bundle_cache import BundleDownloadCache, CachedBundle
from appliance.daemon.service.journal_queue import JournalQueue
from appliance.daemon.service.model_store import read_rollback_target
from appliance.daemon.service.usb_enrolment import (
    UsbDriveRegistry,
    load_enrolled_drives,
    save_enrolled_drives,
)
from appliance.journal.signing import KEY_FILE_NAME, Signer, compute_fingerprint
from appliance.settings.parsing import override_settings, read_settings
from appliance.settings.recovery_state import RecoveryState, load_recovery_state
from appliance.settings.schema import Settings

FINGERPRINTS = {
    "0.1.0": "a41f-e091-03af-08cd-8bfc-98e9-e412-3632",
    "0.2.0": "f64a-81fa-848c-3342-c4a5-cc29-b082-ae0b",
    "0.3.0": "501b-8de7-c587-ef82-b56a-967f-566f-1188",
}
SCHEMAS = {
    "box.json": ApplianceIdentity,
    "memory.json": RecoveryState,
    "outgoing/waiting.json": CachedBundle,
}


@pytest.fixture(params=FINGERPRINTS)
def state_directory(request):
    return Path(__file__).parent / "state" / request.param


def test_identity_keeps_names_and_passphrase(state_directory):
    identity = load_identity(state_directory)
    assert (identity.name, identity.room) == ("Box 1", "Saal Ö")
    assert identity.time_zone == "Europe/Berlin"
    assert derive_key("correct horse battery", identity.salt).hex() == identity.key


def test_signing_key_keeps_fingerprint(state_directory):
    public_key = Signer(state_directory / KEY_FILE_NAME).public_key
    assert compute_fingerprint(public_key) == FINGERPRINTS[state_directory.name]


def test_settings_keep_values(state_directory):
    settings = read_settings(state_directory / "settings.toml")
    assert (settings.detection.preset, settings.detection.hold_ms) == ("quiet", 450)
    assert (settings.sound.volume, settings.overlay.colour) == (0.25, "cyan")
    assert settings.detection.model.parent.name == "models"
    assert settings.detection.mark_score is None


def test_recovery_state_keeps_last_good_settings(state_directory):
    state = load_recovery_state(state_directory)
    stored = json.loads((state_directory / "memory.json").read_bytes())
    assert (state.boot, state.quick_starts) == (stored["boot"], stored["quick_starts"])
    assert state.devices == stored["devices"]
    assert override_settings(Settings(), state.last_good) == read_settings(
        state_directory / "settings.toml"
    )


def test_enrolled_drive_keeps_label(state_directory, tmp_path):
    (tmp_path / "endowatch-stick.txt").write_text("0123456789abcdef" * 4 + "\n")
    assert UsbDriveRegistry(state_directory, JournalQueue()).find_label(tmp_path) == "blue"


def test_model_keeps_rollback_target(state_directory):
    model_name = read_settings(state_directory / "settings.toml").detection.model.name
    assert read_rollback_target(state_directory / "models" / model_name) == "auto"


def test_interrupted_download_resumes_from_cached_bundle(state_directory, tmp_path):
    content = (state_directory / "outgoing/bundle.zip").read_bytes()
    sha256 = hashlib.sha256(content).hexdigest()
    copied_directory = shutil.copytree(state_directory, tmp_path / "state")
    cache = BundleDownloadCache(copied_directory, None, JournalQueue())
    request = ExportRequest(command="export", selection={"procedures": [1]}, begun=[sha256[:16]])
    response = cache.prepare_bundle(request, RequestOrigin("a port"))
    assert (response.sha256, response.size) == (sha256, len(content))
    chunk = cache.read_chunk(FetchChunkRequest(command="fetch", sha256=sha256, offset=9, size=99))
    assert base64.b64decode(chunk.data) == content[9:108]


@pytest.mark.parametrize(("file_name", "schema"), SCHEMAS.items())
def test_rewritten_file_adds_only_format_key(state_directory, tmp_path, file_name, schema):
    stored = (state_directory / file_name).read_bytes()
    schema.model_validate_json(stored).write(tmp_path / "new.json")
    assert json.loads((tmp_path / "new.json").read_bytes()) == json.loads(stored) | {"format": 1}


def test_rewritten_drive_list_adds_only_format_key(state_directory, tmp_path):
    drives = load_enrolled_drives(state_directory)
    save_enrolled_drives(tmp_path, drives)
    stored = json.loads((state_directory / "sticks.json").read_bytes())
    assert json.loads((tmp_path / "sticks.json").read_bytes()) == stored | {"format": "1"}
    assert load_enrolled_drives(tmp_path) == drives


def test_later_formats_are_not_misread(state_directory, tmp_path):
    for file_name, version in {"box.json": 2, "memory.json": 2, "sticks.json": "2"}.items():
        stored = json.loads((state_directory / file_name).read_bytes())
        (tmp_path / file_name).write_text(json.dumps(stored | {"format": version}))
    with pytest.raises(InputError, match="newer release"):
        load_identity(tmp_path)
    assert load_recovery_state(tmp_path) == RecoveryState()
    assert load_enrolled_drives(tmp_path).labels == {}
