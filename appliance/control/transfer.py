"""Resumable file transfer in chunks: bundle download and model upload."""

import base64
import glob
import hashlib
import os
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from appliance.common.errors import StorageError
from appliance.common.files import sync_directory
from appliance.control.client import RESPONSE_TIMEOUT_S
from appliance.control.connection import ControlConnection
from appliance.control.errors import ConnectionLostError, NoResponseError
from appliance.control.framing import MAX_CHUNK_BYTES, JsonObject
from appliance.control.responses import (
    ChunkResponse,
    DownloadConfirmedResponse,
    ExportResponse,
    ResponseT,
    UploadProgressResponse,
)

MIN_CHUNK_BYTES = 256
INITIAL_CHUNK_BYTES = 4096
RECONNECT_TIMEOUT_S = 60.0
RECONNECT_INTERVAL_S = 0.5
EXPORT_TIMEOUT_S = 4 * 3600.0
HASH_PREFIX_LENGTH = 16


def compute_file_sha256(path: Path) -> str:
    """Return the hexadecimal SHA-256 of the file at `path`."""
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while chunk := file.read(1 << 20):
            digest.update(chunk)
    return digest.hexdigest()


class ChunkedTransfer:
    """Retries idempotent requests on `connection`, and reconnects after a disconnection.

    `on_disconnect` is called before each wait for a reconnection.

    Attributes:
        chunk_bytes: The size for the next chunk. It halves after a failure, and grows by a
            quarter after a success.
    """

    def __init__(self, connection: ControlConnection, on_disconnect: Callable[[], None]) -> None:
        self.connection = connection
        self.chunk_bytes = INITIAL_CHUNK_BYTES
        self._on_disconnect = on_disconnect
        self._salt = connection.get_client().hello.salt  # identifies the appliance

    def send_with_retry(
        self,
        response_type: type[ResponseT],
        command: str,
        build_arguments: Callable[[], JsonObject],
    ) -> ResponseT:
        """Send `command` until its `response_type` arrives, with fresh `build_arguments()`."""
        first_failure_s = None
        while True:
            try:
                response = self.connection.send_request(
                    response_type, command, response_timeout_s=0, **build_arguments()
                )
            except NoResponseError as error:
                first_failure_s = first_failure_s or time.monotonic()
                self.chunk_bytes = max(MIN_CHUNK_BYTES, self.chunk_bytes // 2)
                timed_out = time.monotonic() - first_failure_s > RESPONSE_TIMEOUT_S
                if timed_out or isinstance(error, ConnectionLostError):
                    self._wait_for_reconnection(first_failure_s + RECONNECT_TIMEOUT_S)
            else:
                self.chunk_bytes = min(MAX_CHUNK_BYTES, self.chunk_bytes + self.chunk_bytes // 4)
                return response

    def _wait_for_reconnection(self, deadline_s: float) -> None:
        self._on_disconnect()
        self.connection.close()
        while time.monotonic() < deadline_s:
            with suppress(NoResponseError):
                if self.connection.get_client().hello.salt == self._salt:
                    return
            self.connection.close()  # it is another appliance, or this one is still starting
            time.sleep(RECONNECT_INTERVAL_S)
        raise ConnectionLostError(
            "the connection was not restored; run the same command again to resume"
        )


class BundleDownload:
    """Requests a bundle of `selection` through `transfer`, to be saved as `output_path`.

    Attributes:
        size_bytes: The size of the bundle.
        partial_path: The file that receives it, `OUTPUT.HASH.part`.
        resumed_at: The number of bytes that an earlier attempt left in that file.
    """

    def __init__(self, transfer: ChunkedTransfer, output_path: Path, selection: JsonObject) -> None:
        self._transfer = transfer
        pattern = f"{glob.escape(output_path.name)}.{'[0-9a-f]' * HASH_PREFIX_LENGTH}.part"
        hash_prefixes = [path.suffixes[-2][1:] for path in output_path.parent.glob(pattern)]
        bundle = transfer.connection.send_request(
            ExportResponse,
            "export",
            execution_timeout_s=EXPORT_TIMEOUT_S,
            selection=selection,
            begun=hash_prefixes,
        )
        self._sha256 = bundle.sha256
        self.size_bytes = bundle.size
        self.partial_path = output_path.with_name(
            f"{output_path.name}.{bundle.sha256[:HASH_PREFIX_LENGTH]}.part"
        )
        self.resumed_at = self.partial_path.stat().st_size if self.partial_path.exists() else 0

    def fetch_chunks(self) -> Iterator[int]:
        """Download the remainder, yield the total bytes after each chunk, and check the hash."""
        with self.partial_path.open("ab") as file:

            def build_arguments() -> JsonObject:
                size = self._transfer.chunk_bytes
                return {"sha256": self._sha256, "offset": file.tell(), "size": size}

            while file.tell() < self.size_bytes:
                response = self._transfer.send_with_retry(ChunkResponse, "fetch", build_arguments)
                if not response.data:
                    break
                file.write(base64.b64decode(response.data))
                file.flush()
                yield file.tell()
            os.fsync(file.fileno())
        with suppress(OSError):  # Some network file systems cannot sync a directory.
            sync_directory(self.partial_path.parent)
        if compute_file_sha256(self.partial_path) != self._sha256:
            self.partial_path.unlink()
            raise StorageError(
                f"{self.partial_path} was corrupted on this computer; run the command again"
            )

    def confirm_download(self) -> int:
        """Report the bundle as verified. Return the number of procedures marked as exported."""
        response = self._transfer.send_with_retry(
            DownloadConfirmedResponse, "received", lambda: {"sha256": self._sha256}
        )
        return response.exported_count


def upload_model(transfer: ChunkedTransfer, weights: bytes, sha256: str) -> Iterator[int]:
    """Upload `weights`, whose hash is `sha256`. Yield the total bytes after each chunk."""
    file_arguments = {"sha256": sha256, "size": len(weights)}

    def send_chunk(build_arguments: Callable[[], JsonObject]) -> int:
        response = transfer.send_with_retry(UploadProgressResponse, "model-piece", build_arguments)
        return response.received_bytes

    def build_chunk_arguments() -> JsonObject:
        data = base64.b64encode(weights[offset : offset + transfer.chunk_bytes]).decode()
        return file_arguments | {"offset": offset, "data": data}

    offset = send_chunk(lambda: file_arguments)
    while offset < len(weights):
        offset = send_chunk(build_chunk_arguments)
        yield offset
