"""The disk cache of networks compiled for a CPU, which load ten times as fast as they compile.

It is only an optimization: an entry that is missing, corrupt or unwritable is compiled again. It is
separate from the engine cache, so that it neither waits for GPU builds nor evicts their engines.
"""

import hashlib
from contextlib import suppress
from pathlib import Path

from appliance.common.files import get_cache_directory
from appliance.detection.runtimes.engine_cache import select_evicted_entries

MAX_CACHED_NETWORKS = 4
DIGEST_BYTES = 32
CACHE_ERRORS = (OSError, RuntimeError)  # RuntimeError: the user has no home directory


class CompiledNetworkCache:
    """The entry for `model_bytes`. `dependencies` is everything else that affects compilation."""

    def __init__(self, model_bytes: bytes, *dependencies: object) -> None:
        self._key = hashlib.sha256(model_bytes + repr(dependencies).encode()).hexdigest()[:32]

    def read(self) -> bytes | None:
        """Return the compiled network, or None if it is missing or fails its checksum."""
        with suppress(*CACHE_ERRORS):
            content = self._get_path().read_bytes()
            digest, network = content[:DIGEST_BYTES], content[DIGEST_BYTES:]
            if digest == hashlib.sha256(network).digest():
                return network
        return None

    def write(self, network: bytes) -> None:
        """Store the compiled `network` and evict the oldest entries. Failures are ignored."""
        with suppress(*CACHE_ERRORS):
            path = self._get_path()
            path.parent.mkdir(parents=True, exist_ok=True)
            for evicted in select_evicted_entries(path.parent.iterdir(), path, MAX_CACHED_NETWORKS):
                evicted.unlink()
            path.write_bytes(hashlib.sha256(network).digest() + network)

    def _get_path(self) -> Path:
        return get_cache_directory() / "compiled" / self._key
