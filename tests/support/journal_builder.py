"""A journal over several boots and days, written by the real code with a fake clock."""

import sqlite3
import zipfile
from contextlib import closing
from datetime import datetime

from appliance.audit.manifest import ExportSelection
from appliance.export.bundle_writer import write_bundle
from appliance.journal.chain import JournalEntry
from appliance.journal.signing import KEY_FILE_NAME
from appliance.journal.store import Journal, get_procedure_path
from appliance.records import events
from appliance.records.codec import encode_record
from appliance.settings.parsing import flatten_settings, override_settings
from appliance.settings.schema import Settings
from tools.benchmark.synthetic_journal import generate_procedure_records

MODEL_SHA256 = "ab" * 32


def parse_wall_us(text):
    """Return the ISO 8601 time `text` in microseconds since the Unix epoch."""
    return round(datetime.fromisoformat(text).timestamp() * 1e6)


class JournalBuilder:
    """Writes the journal of `appliance_name` in `room` to `state_directory`, at time `now_us`."""

    def __init__(self, state_directory, appliance_name="Box A", room="3"):
        self.state_directory, self.directory = state_directory, state_directory / "journal"
        self.appliance_name, self.room = appliance_name, room
        self.boot_count, self.now_us = 0, 0
        self.journal = Journal(
            self.directory, False, state_directory / KEY_FILE_NAME, self._create_entry
        )

    def _create_entry(self, record):
        return JournalEntry(
            f"{self.boot_count:016x}", self.now_us, record.kind, encode_record(record)
        )

    def reopen_journal(self):
        """Open the journal with a new writer."""
        self.journal = Journal(
            self.directory, False, self.state_directory / KEY_FILE_NAME, self._create_entry
        )

    def write(self, *records):
        """Store `records` at the current time."""
        for record in records:
            self.journal.write(record)

    def advance_clock(self, seconds):
        """Advance the monotonic clock by `seconds`."""
        self.now_us += round(seconds * 1e6)

    def boot_appliance(self, time, is_clock_set=True, battery=True):
        """Start the daemon at wall `time`, ten seconds after a boot.

        `is_clock_set` adds an authenticated clock reading, and `battery` a hardware clock.
        """
        self.boot_count, self.now_us = self.boot_count + 1, 10_000_000
        self.start_daemon()
        self.write(events.ClockRecord("box", parse_wall_us(time), battery))
        if is_clock_set:
            self.write(events.ClockRecord("vouched", parse_wall_us(time)))

    def start_daemon(self):
        """Write the records of a daemon's startup."""
        self.write(
            events.StartupRecord("0.1.0", "live"),
            events.IdentityRecord(
                self.appliance_name, self.room, "Europe/Berlin", self.journal.signer.public_key
            ),
            events.SettingsRecord(1, flatten_settings(Settings())),
            events.ModelRecord(MODEL_SHA256, "synthetic", "1"),
            events.StateRecord(0, self.now_us, "no signal", ""),
        )

    def change_setting(self, key, old, new):
        """Record a change of setting `key` from `old` to `new`."""
        self.write(events.ChangeRecord({key: (old, new)}, "saved", "a port"))
        self.write(
            events.SettingsRecord(2, flatten_settings(override_settings(Settings(), {key: new})))
        )

    def write_frames(self, seconds, states=()):
        """Write `seconds` of frames. A lesion is visible for the first two seconds of every twelve.

        `states` are the state changes, each as (offset in seconds, name, cause).
        """
        start_us = self.now_us
        transitions = [
            (start_us + round(offset_s * 1e6), name, cause) for offset_s, name, cause in states
        ]
        for self.now_us, record in generate_procedure_records(start_us, seconds / 60):
            while transitions and transitions[0][0] <= self.now_us:
                self.write(events.StateRecord(0, *transitions.pop(0)))
            self.write(record)

    def write_procedure(self, seconds=3, states=()):
        """Open a procedure unless one is open, write `seconds` of frames with `states`, and close
        it.
        """
        self.journal.open_procedure()
        self.write_frames(seconds, states)
        self.journal.close_procedure()

    def prune_procedure(self, number):
        """Delete the file of procedure `number`, and record that."""
        get_procedure_path(self.directory, number).unlink()
        self.write(events.PruneRecord(number, "unexported journal", 1000))

    def export_bundle(self, output_path, **selection):
        """Export the `selection` to `output_path`, and return that path."""
        with output_path.open("wb") as file:
            write_bundle(self.directory, file, ExportSelection(**selection))
        return output_path


def build_two_day_journal(state_directory, **identity):
    """Return a builder with procedures 1 and 2 on 4 January, and 3 after a power cut.

    `state_directory` and `identity` are the arguments of `JournalBuilder`.
    """
    builder = JournalBuilder(state_directory, **identity)
    builder.boot_appliance("2027-01-04T08:00:00+01:00")
    builder.advance_clock(60)
    builder.write_procedure(15, [(4, "off", "detector stopped"), (7, "detecting", "")])
    builder.now_us = 610_000_000
    builder.change_setting("detection.preset", "balanced", "quiet")
    builder.advance_clock(60)
    builder.write_procedure()
    builder.boot_appliance("2027-01-05T08:00:00+01:00", is_clock_set=False)
    builder.advance_clock(60)
    builder.write_procedure()
    return builder


def corrupt_appliance_record(builder):
    """Change record 2 of the appliance file of `builder`, and return `builder`."""
    script = "UPDATE records SET monotonic_us = monotonic_us + 1 WHERE sequence = 2"
    edit_database(builder.directory / "box.sqlite", lambda database: database.execute(script))
    return builder


def replace_signing_key(builder):
    """Reboot `builder` with a new signing key, and return it."""
    builder.journal.close()
    (builder.state_directory / KEY_FILE_NAME).unlink()
    builder.reopen_journal()
    builder.boot_appliance("2027-01-06T08:00:00+01:00")
    return builder


def read_zip_members(bundle):
    """Return the contents of the zip file `bundle`, by member name."""
    with zipfile.ZipFile(bundle) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def write_zip(path, files):
    """Write `files`, a dictionary of contents by member name, to `path`, and return `path`."""
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return path


def edit_database(path, edit):
    """Call `edit` with a connection to the SQLite file `path`, and commit."""
    with closing(sqlite3.connect(path)) as database, database:
        edit(database)
