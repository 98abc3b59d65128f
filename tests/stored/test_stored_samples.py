"""Every later release must read these. Never regenerate one: add a directory for a new format."""

import json
import shutil
from contextlib import closing
from pathlib import Path

import pytest

from appliance.journal.reading import (
    iter_displayed_frames,
    read_records,
    recompute_displayed_frames,
)
from appliance.journal.store import Journal
from appliance.records.events import NoteRecord
from appliance.settings.parsing import read_settings

SAMPLES = sorted(Path(__file__).parent.glob("format-*"))
pytestmark = pytest.mark.parametrize(
    "sample", SAMPLES, ids=[directory.name for directory in SAMPLES]
)


def test_stored_settings_are_read(sample):
    settings = read_settings(sample / "settings.toml")
    assert (settings.detection.preset, settings.video.area) == ("quiet", (560, 0, 1910, 1080))


def test_stored_journal_is_read_recomputed_continued_and_exported(sample, endowatch, tmp_path):
    directory = shutil.copytree(sample / "journal", tmp_path / "journal")
    records = list(read_records(directory / "procedure-000002.sqlite"))
    assert sum(bool(frame.markers) for frame in iter_displayed_frames(records)) == 115
    assert list(recompute_displayed_frames(records)) == list(iter_displayed_frames(records))
    with closing(Journal(directory)) as journal:
        journal.write(NoteRecord("mark", "years later"))
    assert len({record.kind for record in read_records(directory / "box.sqlite")}) == 15
    assert endowatch("export", directory, "--out", tmp_path / "bundle.zip").exit_code == 0


def test_stored_bundle_is_verified_queried_and_merged(sample, endowatch, tmp_path):
    bundle = sample / "bundle.zip"
    assert endowatch("verify", bundle).exit_code == 0
    assert (
        "Procedure 2, frame 59"
        in endowatch("show", bundle, "--at", "2027-01-04 08:02:01.98").stdout
    )
    rows = json.loads(endowatch("fleet", bundle, "--out", tmp_path, "--json").stdout)["rows"]
    assert (rows["procedures"], rows["marked_frames"]) == (2, 115)
