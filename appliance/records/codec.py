"""Conversion between records and their stored bytes: JSON, compressed for frame blocks."""

import secrets
import zlib
from dataclasses import fields
from typing import Annotated

from pydantic import Field, TypeAdapter
from pydantic_core import to_json

from appliance.common.errors import InputError
from appliance.records.debouncer_state import DebouncerState
from appliance.records.events import FrameBlock, NoteRecord, Record
from appliance.records.notes import USER_NOTE_TOPIC

MAX_BLOCK_BYTES = 16 << 20

_RECORD_ADAPTER: TypeAdapter[Record] = TypeAdapter(Annotated[Record, Field(discriminator="kind")])
_STATE_ADAPTER: TypeAdapter[DebouncerState] = TypeAdapter(DebouncerState)


class RecordDecodeError(InputError):
    """A stored record is invalid, or has a schema from a newer release."""


def encode_record(record: Record) -> bytes:
    """Return the stored bytes of `record`."""
    # Values are serialized by their runtime types: the schema would write pixel 560 as 560.0.
    values = {
        field.metadata.get("alias", field.name): getattr(record, field.name)
        for field in fields(record)
    }
    if isinstance(record, NoteRecord) and record.topic == USER_NOTE_TOPIC:
        # A bundle withholds the text but has the record's hash, which must not confirm a guess.
        values["salt"] = secrets.token_hex(16)
    if not isinstance(record, FrameBlock):
        return to_json(values)
    state = record.initial_state
    values["before"] = _STATE_ADAPTER.dump_python(state, by_alias=True, warnings=False)
    return zlib.compress(to_json(values))


def decompress_block(block: bytes) -> bytes:
    """Return the JSON text of the stored frame `block`, truncated at the size limit."""
    return zlib.decompressobj().decompress(block, MAX_BLOCK_BYTES)


def decode_record(kind: str, body: bytes) -> Record:
    """Return the record of type `kind` stored as `body`, or raise `RecordDecodeError`."""
    try:
        return _RECORD_ADAPTER.validate_json(decompress_block(body) if kind == "frames" else body)
    except (zlib.error, ValueError) as error:
        message = f"a {kind} record is damaged, or is from a newer Endowatch"
        raise RecordDecodeError(message) from error
