"""The stored form of a record whose free text an export has withheld.

The row keeps its hash and signature, so the chain and its head are unchanged. Its new body starts
with a second signature, which binds that body to the row's position and original hash.
"""

from collections.abc import Sequence

from appliance.journal.chain import WITHHELD_PREFIX, ChainLink, compute_link_hash
from appliance.journal.signing import Signer, verify_signature

SIGNATURE_END = b'",'


def _build_signed_data(previous_hash: bytes, link: ChainLink, body: bytes) -> bytes:
    """It is longer than a link's hash, so neither kind of signature is valid as the other."""
    replacement = link.entry._replace(body=body)
    return link.hash + compute_link_hash(previous_hash, link.sequence, replacement)


def create_withheld_body(
    previous_hash: bytes, link: ChainLink, body: bytes, signer: Signer
) -> bytes:
    """Return the JSON object `body` as a replacement for that of `link`, after `previous_hash`.

    `signer` signs it only if `link` matches its hash, so an edited record still fails verification.
    """
    signature = b""
    if link.hash == compute_link_hash(previous_hash, link.sequence, link.entry):
        signature = signer.sign_data("record", _build_signed_data(previous_hash, link, body))
    return WITHHELD_PREFIX + signature.hex().encode() + SIGNATURE_END + body.removeprefix(b"{")


def is_authentic_replacement(
    previous_hash: bytes, link: ChainLink, public_keys: Sequence[str]
) -> bool:
    """Return whether one of `public_keys` withheld the text of `link`, after `previous_hash`."""
    if not link.entry.body.startswith(WITHHELD_PREFIX):
        return False
    hex_signature, _, members = link.entry.body[len(WITHHELD_PREFIX) :].partition(SIGNATURE_END)
    try:
        signature = bytes.fromhex(hex_signature.decode())
    except ValueError:
        return False
    data = _build_signed_data(previous_hash, link, b"{" + members)
    return any(verify_signature(key, "record", data, signature) for key in public_keys)
