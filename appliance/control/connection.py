"""Typed requests to an appliance, with the connection and the passphrase obtained on demand."""

from pathlib import Path

from appliance.common.errors import InputError
from appliance.control.client import RESPONSE_TIMEOUT_S, ControlClient, connect_to_appliance
from appliance.control.passphrase import (
    PASSPHRASE_INPUT_HINT,
    prompt_for_passphrase,
    read_passphrase,
)
from appliance.control.responses import PageResponse, ResponseT, RowT, parse_response


class ControlConnection:
    """Connects on first use to `port`, or to a discovered appliance if that is None.

    The passphrase comes from `passphrase_file`, the environment or a prompt, and is kept across
    reconnections.
    """

    def __init__(self, port: str | None, passphrase_file: Path | None) -> None:
        self._port = port
        self._passphrase_file = passphrase_file
        self._passphrase = ""
        self._client: ControlClient | None = None

    def get_client(self) -> ControlClient:
        """Return the open client, after connecting if there is none."""
        if not self._client:
            self._client = connect_to_appliance(self._port, self._require_passphrase)
        return self._client

    def close(self) -> None:
        """Close the client. The next request connects again."""
        if self._client:
            self._client.close()
            self._client = None

    def load_passphrase(self, prompt: str = "Passphrase: ") -> bool:
        """Read the passphrase, or ask for it with `prompt`. Return whether there is one."""
        if not self._passphrase:
            self._passphrase = read_passphrase(self._passphrase_file)
        if not self._passphrase:
            self._passphrase = prompt_for_passphrase(prompt)
        return bool(self._passphrase)

    def send_unsigned_request(
        self,
        response_type: type[ResponseT],
        command: str,
        response_timeout_s: float = RESPONSE_TIMEOUT_S,
        **arguments: object,
    ) -> ResponseT:
        """Return the `response_type` of `ControlClient.send_unsigned_request`."""
        body = self.get_client().send_unsigned_request(command, response_timeout_s, **arguments)
        return parse_response(response_type, body)

    def send_request(
        self,
        response_type: type[ResponseT],
        command: str,
        response_timeout_s: float = RESPONSE_TIMEOUT_S,
        execution_timeout_s: float | None = None,
        **arguments: object,
    ) -> ResponseT:
        """Return the `response_type` of `ControlClient.send_request`."""
        body = self.get_client().send_request(
            command, response_timeout_s, execution_timeout_s, **arguments
        )
        return parse_response(response_type, body)

    def fetch_rows(
        self, page_type: type[PageResponse[RowT]], command: str, row_count: int
    ) -> list[RowT]:
        """Return the newest `row_count` rows of the listing `command`, oldest first."""
        rows: list[RowT] = []
        while len(rows) < row_count:
            before = rows[0].number if rows else None
            page = self.send_request(page_type, command, count=row_count - len(rows), before=before)
            rows = page.rows + rows
            if not page.has_more:
                break
        return rows

    def _require_passphrase(self) -> str:
        if not self.load_passphrase():
            raise InputError(f"this needs the appliance's passphrase: {PASSPHRASE_INPUT_HINT}")
        return self._passphrase
