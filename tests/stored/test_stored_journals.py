"""Journals and bundles written by each release must be read, and recomputed exactly, for ever.

Each directory in `journals/` was written by the debouncer, the journal and the `export` command of
that release, from scripted detections. Never regenerate one: add a directory for a new release.
"""

import json
import shutil
import zipfile
import zlib
from dataclasses import fields, replace
from itertools import pairwise
from pathlib import Path

import pytest

from appliance.common.boxes import Box
from appliance.common.errors import InputError
from appliance.journal.chain import read_entries
from appliance.journal.reading import (
    iter_displayed_frames,
    read_records,
    recompute_displayed_frames,
)
from appliance.records.codec import decode_record, encode_record
from appliance.records.debouncer_state import DebouncerStateV1, TrackStateV1
from appliance.records.events import FrameBlock
from appliance.records.frame_events import DebouncerConfig, DisplayedFrame
from appliance.tracking.algorithms import restore_debouncer

RELEASES = sorted((Path(__file__).parent / "journals").iterdir())
PROCEDURE_MEMBER = "journal/procedure-000002.sqlite"


@pytest.fixture(params=RELEASES, ids=[directory.name for directory in RELEASES])
def release_directory(request):
    return request.param


def read_blocks(release_directory):
    records = read_records(release_directory / PROCEDURE_MEMBER)
    return [record for record in records if isinstance(record, FrameBlock)]


def parse_body(kind, body):
    return json.loads(zlib.decompress(body) if kind == "frames" else body)


def read_stored_block(release_directory):
    entries = read_entries(release_directory / PROCEDURE_MEMBER)
    return next(parse_body(entry.kind, entry.body) for entry in entries if entry.kind == "frames")


def test_each_block_recomputes_in_isolation(release_directory):
    blocks = read_blocks(release_directory)
    assert len(blocks) == 30
    for index, block in enumerate(blocks):
        assert list(recompute_displayed_frames([block])) == list(iter_displayed_frames([block])), (
            f"block {index}"
        )


def test_each_block_ends_in_the_initial_state_of_the_next(release_directory):
    for index, (block, next_block) in enumerate(pairwise(read_blocks(release_directory))):
        debouncer = restore_debouncer(block.initial_state)
        for event in block.events:
            if isinstance(event, DisplayedFrame):
                debouncer.display_frame(event.frame, event.time_us)
            else:
                debouncer.apply_event(event)
        assert debouncer.to_state() == next_block.initial_state, f"block {index}"


def test_every_state_field_varies_between_blocks(release_directory):
    states = [block.initial_state for block in read_blocks(release_directory)]
    tracks = [track for state in states for track in state.tracks]
    for values in (states, tracks):
        for field in fields(values[0]):
            assert len({getattr(value, field.name) for value in values}) > 1, field.name


def test_stored_state_has_the_expected_values(release_directory):
    state = read_blocks(release_directory)[4].initial_state
    assert state.algorithm_version == 1
    assert state == DebouncerStateV1(
        config=DebouncerConfig(0.4, 0.7, 60, 250, 300, 500),
        paused=False,
        tracks=(
            TrackStateV1(
                box=Box(866.6666666666666, 400.0, 1067.962962962963, 580.0),
                score=0.463,
                last_seen_us=133_000_000,
                velocity=(6.288592592592642e-05, 0.0),
                evidence=0.0,
                track_id=2,
            ),
        ),
        confirmed_count=2,
        area=Box(560, 0, 1910, 1080),
        last_result_us=133_000_000,
        last_result_frame=19,
        last_marker_us=133_000_000,
        alert_times_us=(131500000, 132800000),
    )


def test_every_record_encodes_to_its_stored_keys_and_values(release_directory):
    for path in (release_directory / "journal").iterdir():
        for entry in read_entries(path):
            stored = parse_body(entry.kind, entry.body)
            if entry.kind == "note":
                stored.setdefault("working", None)  # Release 0.1.0 did not write this key.
            if entry.kind == "model":
                stored["proposer_sha256"] = ""
            if entry.kind == "tone":
                stored["sounded"] = True
            for event in stored.get("steps", ()):
                if event["kind"] == "result":
                    event.update(shift_xy=[0, 0], blurred=False, reused=False, verifier="none")
            encoded = parse_body(entry.kind, encode_record(entry.record))
            assert encoded == stored


def test_integer_coordinates_are_encoded_without_decimals(release_directory):
    state = replace(read_blocks(release_directory)[0].initial_state, area=Box(560, 0, 1910, 1080))
    assert b'"area":[560,0,1910,1080]' in zlib.decompress(encode_record(FrameBlock(state, [])))


def test_state_with_a_missing_key_is_rejected(release_directory):
    block = read_stored_block(release_directory)
    for missing_key in block["before"]:
        state = {key: value for key, value in block["before"].items() if key != missing_key}
        with pytest.raises(InputError, match="damaged"):
            decode_record("frames", zlib.compress(json.dumps(block | {"before": state}).encode()))


def test_state_of_an_unknown_algorithm_is_rejected(release_directory):
    block = read_stored_block(release_directory)
    block["before"]["algorithm"] = 1000
    with pytest.raises(InputError, match="newer Endowatch"):
        decode_record("frames", zlib.compress(json.dumps(block).encode()))


def test_bundle_verifies_and_holds_the_journal_blocks(release_directory, endowatch, tmp_path):
    assert endowatch("verify", release_directory / "bundle.zip").exit_code == 0
    with zipfile.ZipFile(release_directory / "bundle.zip") as archive:
        archive.extract(PROCEDURE_MEMBER, tmp_path)
    assert read_blocks(tmp_path) == read_blocks(release_directory)


def test_export_reproduces_the_tables_of_the_release(release_directory, endowatch, tmp_path):
    directory = shutil.copytree(release_directory / "journal", tmp_path / "journal")
    (directory / "signing.key").write_bytes(bytes(32))
    assert endowatch("export", directory, "--out", tmp_path / "bundle.zip").exit_code == 0
    with (
        zipfile.ZipFile(release_directory / "bundle.zip") as stored,
        zipfile.ZipFile(tmp_path / "bundle.zip") as exported,
    ):
        for name in ("procedures", "markers", "faults", "downtime", "changes", "events"):
            assert exported.read(f"tables/{name}.csv") == stored.read(f"tables/{name}.csv"), name
