"""Detection of an invalid page in a write-ahead log, after which SQLite silently ignores the log.

The layout is that of the section "The Write-Ahead Log" of SQLite's file format.
"""

import struct
from pathlib import Path

from appliance.journal.database import LOG_HEADER_BYTES, PAGE_BYTES

FRAME_HEADER_BYTES = 24
FRAME_BYTES = FRAME_HEADER_BYTES + PAGE_BYTES
BYTE_ORDER_BY_MAGIC = {bytes.fromhex("377f0682"): "<", bytes.fromhex("377f0683"): ">"}
# A power cut can tear the last transaction, but each earlier one was synced.
MAX_TORN_COMMITS = 1


def has_unreachable_commits(log_path: Path) -> bool:
    """Return whether the log `log_path` has synced transactions after an invalid frame."""
    try:
        content = log_path.read_bytes()
    except FileNotFoundError:
        return False
    offsets = range(LOG_HEADER_BYTES, len(content) - FRAME_BYTES + 1, FRAME_BYTES)
    frames = [content[offset : offset + FRAME_BYTES] for offset in offsets]
    valid_count = 0
    if byte_order := BYTE_ORDER_BY_MAGIC.get(content[:4]):
        checksum = _update_checksum((0, 0), content[:24], byte_order) if frames else (0, 0)
        for frame in frames:
            checksum = _update_checksum(checksum, frame[:8] + frame[24:], byte_order)
            if checksum != struct.unpack(">II", frame[16:24]):
                break
            valid_count += 1
    # A frame with another salt than the header's is left from before the last checkpoint.
    commit_count = sum(
        any(frame[4:8]) and (not byte_order or frame[8:16] == content[16:24])
        for frame in frames[valid_count:]
    )
    return commit_count > MAX_TORN_COMMITS


def _update_checksum(checksum: tuple[int, int], data: bytes, byte_order: str) -> tuple[int, int]:
    first, second = checksum
    for first_word, second_word in struct.iter_unpack(f"{byte_order}II", data):
        first = (first + first_word + second) & 0xFFFFFFFF
        second = (second + second_word + first) & 0xFFFFFFFF
    return first, second
