"""Encoding of messages as text lines: `>SESSION NUMBER MAC JSON CRC`, or `<...` for a response.

The first character is the direction, so an echo is never mistaken for a message from the peer.
"""

import json
import re
import zlib
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

PROTOCOL_VERSION = 1
BAUD_RATE = 115_200
MAX_LINE_BYTES = 64 << 10
MAX_CHUNK_BYTES = 32 << 10  # of a file, before base64 encoding
MAX_MODEL_BYTES = 128 << 20
UNSIGNED = "-"  # the MAC field of a message that has no MAC
HELLO_NUMBER = 0  # the sequence number of the message that opens a session

JsonObject = dict[str, Any]
"""A message body before validation. See `requests` and `responses` for the schemas."""

Direction = Literal[b">", b"<"]
TO_APPLIANCE: Direction = b">"
FROM_APPLIANCE: Direction = b"<"

_HEADER = re.compile(rb"[<>]([0-9a-f]{16}) (0|[1-9]\d{0,11}) (-|[0-9a-f]{64}) ")
_LINE_BREAKS = re.compile(rb"[\r\n]+")
_CHECKSUM_BYTES = 9  # a space and eight hexadecimal digits


class ProtocolMessage(NamedTuple):
    """A request or a response. A response has the sequence number of its request."""

    session_id: str
    sequence_number: int
    body: bytes
    mac: str = UNSIGNED


def encode_body(value: object) -> bytes:
    """Return `value` as compact JSON."""
    return json.dumps(value, separators=(",", ":"), default=str).encode()


def _format_checksum(content: bytes) -> bytes:
    return b" %08x" % zlib.crc32(content)


def encode_message(direction: Direction, message: ProtocolMessage) -> bytes:
    """Return the line for `message`. Its leading line feed ends any incomplete earlier line."""
    header = f"{message.session_id} {message.sequence_number} {message.mac} "
    content = direction + header.encode() + message.body
    return b"\n" + content + _format_checksum(content) + b"\n"


def decode_message(direction: Direction, line: bytes) -> ProtocolMessage | None:
    """Return the message in `line`, or None if its `direction`, header or checksum is wrong."""
    content, checksum = line[:-_CHECKSUM_BYTES], line[-_CHECKSUM_BYTES:]
    header = _HEADER.match(content)
    if not line.startswith(direction) or not header or checksum != _format_checksum(content):
        return None
    return ProtocolMessage(
        session_id=header[1].decode(),
        sequence_number=int(header[2]),
        body=content[header.end() :],
        mac=header[3].decode(),
    )


class LineSplitter:
    """Splits a byte stream into lines. A line over `MAX_LINE_BYTES` is discarded, not buffered."""

    def __init__(self) -> None:
        self._partial_line = bytearray()
        self._overflowed = False

    def split_lines(self, data: bytes) -> Iterator[bytes]:
        """Yield the non-empty lines that `data` completes, and buffer the remainder."""
        *line_ends, remainder = _LINE_BREAKS.split(data)
        for line_end in line_ends:
            self._append_bytes(line_end)
            line = bytes(self._partial_line)
            self._partial_line.clear()
            self._overflowed = False
            if line:
                yield line
        self._append_bytes(remainder)

    def discard_partial_message(self) -> None:
        """Discard an incomplete protocol message, but keep an incomplete terminal command."""
        if self._partial_line.startswith(TO_APPLIANCE):
            self._partial_line.clear()

    def _append_bytes(self, data: bytes) -> None:
        if self._overflowed or len(self._partial_line) + len(data) > MAX_LINE_BYTES:
            self._overflowed = True
            self._partial_line.clear()
        else:
            self._partial_line += data
