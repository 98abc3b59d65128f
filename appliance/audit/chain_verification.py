"""Location and diagnosis of the first record in a chain that differs from what was signed."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from appliance.audit.manifest import ChainHead
from appliance.audit.withheld_records import is_authentic_replacement
from appliance.journal.chain import (
    INITIAL_HASH,
    ChainLink,
    JournalReadError,
    compute_link_hash,
    read_links,
)
from appliance.journal.signing import verify_signature

# The number of later records searched for a moved record. Each costs two signature checks.
MAX_SEARCHED_RECORDS = 5000


class ChainDefect(NamedTuple):
    """The `sequence` number of the first invalid record, and what happened to it."""

    sequence: int
    description: str

    def __str__(self) -> str:
        return f"record {self.sequence} {self.description}"


@dataclass
class _ConsistentPrefix:
    """The leading links whose sequence numbers and hashes are consistent.

    `hashes[n]` is the hash after `n` records, and `signatures[n]` signs `hashes[n + 1]`.
    """

    hashes: list[bytes] = field(default_factory=lambda: [INITIAL_HASH])
    signatures: list[bytes | None] = field(default_factory=list)
    ends_in_mismatch: bool = False
    ends_in_read_error: bool = False


def _is_signed(public_keys: Sequence[str], link_hash: bytes, signature: bytes | None) -> bool:
    return any(verify_signature(key, "record", link_hash, signature) for key in public_keys)


def _read_consistent_prefix(
    path: Path, max_records: int, public_keys: Sequence[str]
) -> _ConsistentPrefix:
    prefix = _ConsistentPrefix()
    try:
        for sequence, link in enumerate(islice(read_links(path), max_records), 1):
            expected_hash = compute_link_hash(prefix.hashes[-1], sequence, link.entry)
            if is_authentic_replacement(prefix.hashes[-1], link, public_keys):
                expected_hash = link.hash
            if (link.sequence, link.hash) != (sequence, expected_hash):
                prefix.ends_in_mismatch = True
                break
            prefix.hashes.append(expected_hash)
            prefix.signatures.append(link.signature)
    except JournalReadError:
        prefix.ends_in_read_error = True
    return prefix


def _count_signed_records(prefix: _ConsistentPrefix, public_keys: Sequence[str]) -> int:
    """Return the length of the signed part of `prefix`, by binary search.

    A hash covers all earlier records, so one valid signature authenticates them all. Recomputing
    the hashes after an edit invalidates every signature from the edit onwards.
    """

    def is_unsigned(index: int) -> bool:
        return not _is_signed(public_keys, prefix.hashes[index + 1], prefix.signatures[index])

    count = len(prefix.signatures)
    if count and is_unsigned(count - 1):
        return bisect_left(range(count), True, key=is_unsigned)
    return count


def find_first_defect(
    path: Path, head: ChainHead, public_keys: Sequence[str]
) -> ChainDefect | None:
    """Return the first defect of the chain in `path`, or None if it has none.

    The chain must end exactly at `head`, and be signed by one of `public_keys`.
    """
    prefix = _read_consistent_prefix(path, head.records + 1, public_keys)
    valid_count = _count_signed_records(prefix, public_keys)
    has_invalid_record = prefix.ends_in_mismatch or valid_count < len(prefix.signatures)
    if prefix.ends_in_read_error:
        return ChainDefect(valid_count + 1, "cannot be read")
    if valid_count >= head.records and prefix.hashes[head.records].hex() != head.hash:
        return ChainDefect(1, "begins another chain than the one that was signed")
    if valid_count > head.records or (has_invalid_record and valid_count == head.records):
        return ChainDefect(head.records + 1, "was added")
    if has_invalid_record:
        sequence, previous_hash = valid_count + 1, prefix.hashes[valid_count]
        description = _diagnose_edit(path, sequence, previous_hash, head, public_keys)
        return ChainDefect(sequence, description)
    if valid_count < head.records:
        return ChainDefect(valid_count + 1, f"and all after it were cut off, of {head.records}")
    return None


def _diagnose_edit(
    path: Path, sequence: int, previous_hash: bytes, head: ChainHead, public_keys: Sequence[str]
) -> str:
    """Return what happened to the record that belongs at `sequence`, after `previous_hash`."""
    try:
        actual, *later = islice(read_links(path), sequence - 1, sequence + MAX_SEARCHED_RECORDS)
        record_count = sum(1 for _ in islice(read_links(path), head.records + 1))
    except JournalReadError:
        return "was changed"

    def was_signed_at_sequence(link: ChainLink) -> bool:
        link_hash = compute_link_hash(previous_hash, sequence, link.entry)
        signatures = link.signature, actual.signature
        return any(_is_signed(public_keys, link_hash, signature) for signature in signatures)

    if any(map(was_signed_at_sequence, later)):
        return "was inserted" if record_count > head.records else "was reordered"
    was_edited_in_place = (
        bool(later)
        and compute_link_hash(actual.hash, sequence + 1, later[0].entry) == later[0].hash
        and _is_signed(public_keys, actual.hash, actual.signature)
    )
    if actual.sequence > sequence or (record_count < head.records and not was_edited_in_place):
        return "was removed"
    return "was changed"
