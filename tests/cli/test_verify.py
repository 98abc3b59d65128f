import hashlib
import json
import random
import zipfile

import pytest

from appliance.journal.chain import INITIAL_HASH, JournalEntry, compute_link_hash
from appliance.journal.signing import KEY_FILE_NAME, Signer, compute_fingerprint
from tests.support.journal_builder import (
    JournalBuilder,
    build_two_day_journal,
    edit_database,
    read_zip_members,
    replace_signing_key,
    write_zip,
)

PROCEDURE_MEMBER, APPLIANCE_MEMBER = "journal/procedure-000001.sqlite", "journal/box.sqlite"


@pytest.fixture(scope="module")
def builder(tmp_path_factory):
    return build_two_day_journal(tmp_path_factory.mktemp("state"))


@pytest.fixture(scope="module")
def bundle(builder):
    return builder.export_bundle(builder.state_directory / "bundle.zip")


def recompute_hashes(database):
    """Renumber the records without gaps, and recompute every hash, as a forger would."""
    rows, head = database.execute("SELECT * FROM records ORDER BY 1").fetchall(), INITIAL_HASH
    database.execute("DELETE FROM records")
    for number, (_, *entry, _, signature) in enumerate(rows, 1):
        head = compute_link_hash(head, number, JournalEntry(*entry))
        row = (number, *entry, head, signature)
        database.execute("INSERT INTO records VALUES (?, ?, ?, ?, ?, ?, ?)", row)


def edit_bundle(bundle, tmp_path, name, script, with_new_hashes=False):
    files, file = read_zip_members(bundle), tmp_path / "edited.sqlite"
    file.write_bytes(files[name])
    edit_database(
        file,
        lambda database: (
            database.executescript(script),
            with_new_hashes and recompute_hashes(database),
        ),
    )
    return write_zip(tmp_path / "edited.zip", files | {name: file.read_bytes()})


format_move = "UPDATE records SET sequence = {} WHERE sequence = {};".format
EDITS = {
    "8 was changed": "UPDATE records SET body = CAST(body || ' ' AS BLOB) WHERE sequence = 8",
    "9 was changed": "UPDATE records SET monotonic_us = monotonic_us + 1 WHERE sequence = 9",
    "1 was changed": "UPDATE records SET kind = 'note' WHERE sequence = 1",
    "7 was removed": "DELETE FROM records WHERE sequence = 7",
    "1 was removed": "DELETE FROM records WHERE sequence = 1",
    "6 was reordered": format_move(0, 6) + format_move(6, 11) + format_move(11, 0),
    "12 and all after it were cut off": "DELETE FROM records WHERE sequence >= 12",
    "1 and all after it were cut off": "DELETE FROM records",
    "5 was inserted": """UPDATE records SET sequence = sequence + 1000 WHERE sequence >= 5;
        INSERT INTO records SELECT 5, boot, 1, kind, body, hash, signature FROM records LIMIT 1""",
}


@pytest.mark.parametrize(
    "with_new_hashes", [False, True], ids=["with old hashes", "with new hashes"]
)
@pytest.mark.parametrize("name", [PROCEDURE_MEMBER, APPLIANCE_MEMBER])
@pytest.mark.parametrize("expected", EDITS)
def test_verify_names_the_first_edited_record(
    endowatch, bundle, tmp_path, expected, name, with_new_hashes
):
    result = endowatch(
        "verify", edit_bundle(bundle, tmp_path, name, EDITS[expected], with_new_hashes)
    )
    assert result.exit_code == 1
    assert f"{name}: record {expected}" in result.stdout


def test_verify_names_an_appended_record(endowatch, bundle, tmp_path):
    script = (
        "INSERT INTO records SELECT 999, boot, 1, kind, body, hash, signature FROM records LIMIT 1"
    )
    length = json.loads(read_zip_members(bundle)["manifest.json"])["heads"][APPLIANCE_MEMBER][
        "records"
    ]
    result = endowatch(
        "verify",
        edit_bundle(bundle, tmp_path, APPLIANCE_MEMBER, script, with_new_hashes=True),
        "--json",
    )
    (failure,) = json.loads(result.stdout)["problems"]
    assert (failure["record"], failure["text"][-9:]) == (length + 1, "was added")


def test_cell_of_another_type_is_reported_as_a_change(endowatch, bundle, tmp_path):
    script = "UPDATE records SET body = 'text', hash = 5, signature = NULL WHERE sequence = 3"
    assert (
        "record 3 was changed"
        in endowatch("verify", edit_bundle(bundle, tmp_path, APPLIANCE_MEMBER, script)).stdout
    )


def test_recursive_view_is_rejected_without_a_query(endowatch, bundle, tmp_path):
    script = """ALTER TABLE records RENAME TO old; CREATE VIEW records AS
        WITH RECURSIVE n AS (SELECT 1 UNION ALL SELECT 1 FROM n) SELECT old.* FROM old, n"""
    assert (
        "cannot be read"
        in endowatch("verify", edit_bundle(bundle, tmp_path, APPLIANCE_MEMBER, script)).stdout
    )


def test_every_missing_or_edited_member_fails(endowatch, bundle, tmp_path):
    files = read_zip_members(bundle)
    assert len(files) == 17
    for name, data in files.items():
        remaining = {other: files[other] for other in files if other != name}
        result = endowatch("verify", write_zip(tmp_path / "less.zip", remaining))
        assert (result.exit_code, f"{name} is missing" in result.stdout) == (1, True)
        result = endowatch("verify", write_zip(tmp_path / "other.zip", files | {name: data + b" "}))
        assert (result.exit_code, name in result.stdout) == (1, True)


def test_added_swapped_or_duplicated_member_fails(endowatch, bundle, tmp_path):
    files = read_zip_members(bundle)
    extended = write_zip(tmp_path / "more.zip", files | {"notes.txt": b""})
    assert "'notes.txt' was added" in endowatch("verify", extended).stdout
    swapped = write_zip(
        tmp_path / "swapped.zip",
        files | {PROCEDURE_MEMBER: files["journal/procedure-000002.sqlite"]},
    )
    assert f"{PROCEDURE_MEMBER}: record" in endowatch("verify", swapped).stdout
    with (
        zipfile.ZipFile(write_zip(extended, files), "a") as archive,
        pytest.warns(match="Duplicate"),
    ):
        archive.writestr("summary.html", files["summary.html"])
    assert "summary.html is in the zip 2 times" in endowatch("verify", extended).stdout


def test_bundle_signed_by_another_key_fails_the_fingerprint_check(
    endowatch, builder, bundle, tmp_path
):
    fingerprint = json.loads(endowatch("verify", bundle, "--json").stdout)["fingerprint"]
    assert fingerprint in endowatch("verify", bundle).stdout
    assert (
        endowatch(
            "verify", bundle, "--fingerprint", fingerprint.upper().replace("-", " ")
        ).exit_code
        == 0
    )
    files, other_signer = (
        read_zip_members(bundle) | {"summary.html": b"false"},
        Signer.load_or_create(tmp_path / KEY_FILE_NAME),
    )
    manifest = json.loads(files["manifest.json"])
    manifest["files"]["summary.html"] = {"bytes": 5, "sha256": hashlib.sha256(b"false").hexdigest()}
    files["manifest.json"] = json.dumps(manifest).encode()
    assert (
        "manifest.json was edited"
        in endowatch("verify", write_zip(tmp_path / "a.zip", files)).stdout
    )

    manifest |= {"key": other_signer.public_key, "earlier_keys": [manifest["key"]]}
    text = json.dumps(manifest).encode()
    resigned = files | {
        "manifest.json": text,
        "manifest.sig": other_signer.sign_data("manifest", text),
    }
    result = endowatch(
        "verify", write_zip(tmp_path / "b.zip", resigned), "--fingerprint", fingerprint
    )
    assert (result.exit_code, "signed by another key" in result.stdout) == (1, True)


def test_newer_bundle_format_is_refused(endowatch, builder, bundle, tmp_path):
    files = read_zip_members(bundle)
    text = files["manifest.json"].replace(b'"format": 1', b'"format": 2')
    files |= {
        "manifest.json": text,
        "manifest.sig": builder.journal.signer.sign_data("manifest", text),
    }
    assert endowatch("verify", write_zip(tmp_path / "new.zip", files)).is_refusal("newer Endowatch")


def test_repacked_bundle_passes(endowatch, bundle, tmp_path):
    files = {f"bundle/{name}": data for name, data in read_zip_members(bundle).items()}
    files |= {"bundle/": b"", "__MACOSX/bundle/._manifest.json": b"x"}
    assert endowatch("verify", write_zip(tmp_path / "again.zip", files)).exit_code == 0


def test_damaged_zip_fails_unless_its_members_are_intact(endowatch, bundle, tmp_path):
    content, rng, file = bundle.read_bytes(), random.Random(1), tmp_path / "damaged.zip"
    file.write_bytes(content[:-100])
    assert "truncated" in endowatch("verify", file).stdout
    for index in [*rng.sample(range(len(content)), 25), *rng.sample(range(-1100, 0), 50)]:
        damaged = bytearray(content)
        damaged[index] ^= 1 << rng.randrange(8)
        file.write_bytes(damaged)
        assert endowatch("verify", file).exit_code or read_zip_members(file) == read_zip_members(
            bundle
        )


def test_file_that_is_not_a_bundle_is_refused(endowatch, bundle, tmp_path):
    (tmp_path / "text.zip").write_text("hello")
    assert endowatch("verify", tmp_path / "text.zip").is_refusal("not a zip file")
    assert endowatch("verify", write_zip(tmp_path / "a.zip", {"a": b""})).is_refusal(
        "no manifest.json"
    )
    assert endowatch("verify", tmp_path / "absent.zip").is_refusal("absent.zip")
    assert endowatch("verify", bundle, "--fingerprint", "").is_refusal("32 hexadecimal")


@pytest.mark.parametrize(
    ("name", "exit_code"), [(".DS_Store", 0), ("tables/.DS_Store", 0), ("__MACOSX/summary.html", 1)]
)
def test_only_macos_metadata_is_ignored(endowatch, bundle, tmp_path, name, exit_code):
    extended = write_zip(tmp_path / "more.zip", read_zip_members(bundle) | {name: b"x"})
    assert endowatch("verify", extended).exit_code == exit_code


def test_changed_key_is_reported(endowatch, tmp_path):
    builder = JournalBuilder(tmp_path / "state")
    builder.boot_appliance("2027-01-04T08:00:00+01:00")
    old = compute_fingerprint(builder.journal.signer.public_key)
    bundle = replace_signing_key(builder).export_bundle(tmp_path / "a.zip")
    assert f"Earlier key: {old}" in endowatch("verify", bundle).stdout


@pytest.mark.parametrize("command", [["verify"], ["show", "--at", "2027-01-04 08:00"]])
def test_room_name_cannot_forge_an_output_line(endowatch, tmp_path, command):
    builder = JournalBuilder(tmp_path / "state", room="3\nFingerprint: 20cb")
    builder.boot_appliance("2027-01-04T08:00:00+01:00")
    lines = endowatch(*command, builder.export_bundle(tmp_path / "a.zip")).stdout.splitlines()
    assert sum(line.startswith("Fingerprint") for line in lines) == 1
