"""The appliance's identity and public key, cached in memory and recorded in the journal."""

from contextlib import suppress
from pathlib import Path

from appliance.common.errors import EndowatchError, InputError
from appliance.common.time_zones import get_time_zone
from appliance.control.identity import ApplianceIdentity, load_identity
from appliance.control.runtime_paths import get_journal_directory
from appliance.daemon.service.journal_queue import JournalQueue
from appliance.journal.chain import read_links
from appliance.journal.signing import KEY_FILE_NAME, Signer, compute_fingerprint
from appliance.journal.store import APPLIANCE_FILE_NAME
from appliance.records.events import IdentityRecord

PASSPHRASE_ID_LENGTH = 8  # a prefix of the salt, which changes whenever the passphrase is set


class IdentityStore:
    """Caches the identity in `state_directory`, and records changes in `journal_queue`.

    The attributes can be read without disk access.

    Attributes:
        identity: None until the file has been read.
        time_zone: The identity's time zone.
        error: Why the file could not be used, or an empty string.
        fingerprint: The signing key's fingerprint. Empty until the key has been read.
    """

    def __init__(self, state_directory: Path, journal_queue: JournalQueue) -> None:
        self.identity: ApplianceIdentity | None = None
        self.time_zone = get_time_zone("UTC")
        self.error = ""
        self.fingerprint = ""
        self._state_directory = state_directory
        self._journal_queue = journal_queue
        self._public_key = ""
        self._last_record: IdentityRecord | None = None

    def reload_identity(self) -> None:
        """Read the file, which `endowatch setup` can change. Keep the last valid identity."""
        try:
            identity = load_identity(self._state_directory)
            self.time_zone = get_time_zone(identity.time_zone)
        except InputError as error:
            self.identity = self.identity or ApplianceIdentity()
            self.error = str(error)
        else:
            self.identity = identity
            self.error = ""

    def record_identity(self) -> None:
        """Record the identity if it differs from the last recorded one.

        Raises `OSError` until the journal writer has created the signing key.
        """
        if not self.identity:
            return
        if not self.fingerprint:
            self._public_key = Signer(self._state_directory / KEY_FILE_NAME).public_key
            self._load_last_record()
            self.fingerprint = compute_fingerprint(self._public_key)
        record = IdentityRecord(
            appliance_name=self.identity.name,
            room=self.identity.room,
            time_zone=str(self.time_zone),
            key=self._public_key,
            passphrase_id=self.identity.salt[:PASSPHRASE_ID_LENGTH],
        )
        if record != self._last_record:
            self._last_record = record
            self._journal_queue.put_record(record)

    def _load_last_record(self) -> None:
        path = get_journal_directory(self._state_directory) / APPLIANCE_FILE_NAME
        with suppress(EndowatchError):  # an export reports a corrupt file
            for link in read_links(path, "identity"):
                record = link.entry.record
                if isinstance(record, IdentityRecord):
                    self._last_record = record
