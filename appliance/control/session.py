"""The appliance's side of one connection. It uses no device, thread or clock."""

import secrets
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, replace

from pydantic import ValidationError

from appliance.common.errors import EndowatchError, format_validation_error
from appliance.control import framing, terminal
from appliance.control.authentication import Authenticator
from appliance.control.errors import RequestRejectedError
from appliance.control.framing import JsonObject, ProtocolMessage
from appliance.control.identity import ApplianceIdentity
from appliance.control.requests import HelloRequest, Request, parse_request
from appliance.control.responses import HelloResponse, Response, SettingsResponse, StatusResponse

MAX_OUTPUT_BUFFER_BYTES = 2 * framing.MAX_LINE_BYTES
MAX_RESPONSE_BODY_BYTES = framing.MAX_LINE_BYTES - 100  # the rest is for header and checksum
MAX_VALIDATION_ERROR_LENGTH = 300
PARTIAL_MESSAGE_TIMEOUT_S = 3.0
# Processing costs for the rate limit, in equivalent bytes read.
LINE_COST_BYTES = 50
RESPONSE_COST_BYTES = 2000


@dataclass(frozen=True)
class RequestOrigin:
    """Where a request came from.

    Attributes:
        name: The port, as it is written to the journal.
        remote: Whether the client is on another computer.
        privileged: Whether it is root or the daemon's user, who can edit the daemon's files.
        authenticated: Whether the request had a valid MAC.
    """

    name: str
    remote: bool = True
    privileged: bool = False
    authenticated: bool = False


@dataclass(frozen=True)
class RequestBackend:
    """The services that sessions use. None of the callables may block.

    Attributes:
        authenticator: Verifies signed requests.
        get_identity: Returns the identity, or None until it has been read from the disk.
        record_laptop_time: Receives a remote client's wall time, in microseconds.
        get_status: Answers the terminal command `status`.
        get_settings: Answers the terminal command `get`.
        submit_request: Starts a request, and returns the future of its response.
    """

    authenticator: Authenticator
    get_identity: Callable[[], ApplianceIdentity | None]
    record_laptop_time: Callable[[int], object]
    get_status: Callable[[], StatusResponse]
    get_settings: Callable[[], SettingsResponse]
    submit_request: Callable[[Request, RequestOrigin], "Future[Response]"]


class ControlSession:
    """Turns the bytes from `origin` into requests to `backend`, and responses into bytes.

    A request is executed only if its sequence number is the highest so far under the session's
    nonce. A repeat of the last number gets the cached response, so a client can safely resend.
    `on_response_ready` is called, from any thread, when `poll_response` has a response to send.

    Attributes:
        output_buffer: The bytes to send. The caller removes those that it has sent.
        cost_bytes: The work done for unauthenticated input. The caller throttles reads by it.
    """

    def __init__(
        self,
        backend: RequestBackend,
        origin: RequestOrigin,
        on_response_ready: Callable[[], None] = lambda: None,
    ) -> None:
        self.output_buffer = bytearray()
        self.cost_bytes = 0
        self._backend = backend
        self._origin = origin
        self._on_response_ready = on_response_ready
        self._splitter = framing.LineSplitter()
        self._session_id = ""
        self._nonce = ""
        self._sequence_number = framing.HELLO_NUMBER
        self._authenticated = False
        self._cached_body: JsonObject = {}
        self._pending_response: Future[Response] | None = None

    def receive_bytes(self, data: bytes, idle_s: float = 0.0) -> None:
        """Process `data`, which arrived `idle_s` seconds after the previous bytes."""
        if idle_s > PARTIAL_MESSAGE_TIMEOUT_S:
            # Otherwise the next client's first line feed would complete and execute it.
            self._splitter.discard_partial_message()
        self.cost_bytes += len(data)
        for line in self._splitter.split_lines(data):
            self.cost_bytes += LINE_COST_BYTES
            if message := framing.decode_message(framing.TO_APPLIANCE, line):
                self.cost_bytes += RESPONSE_COST_BYTES
                self._handle_message(message)
            elif command := terminal.parse_terminal_command(line):
                self.cost_bytes += RESPONSE_COST_BYTES
                backend = self._backend
                self._queue_output(
                    terminal.run_terminal_command(command, backend.get_status, backend.get_settings)
                )

    def poll_response(self) -> None:
        """Queue the response of the running request, if that has finished."""
        future = self._pending_response
        if not future or not future.done():
            return
        self._pending_response = None
        if error := future.exception():
            self._cached_body = {"error": str(error)}
        else:
            self._cached_body = {"ok": future.result().to_json_object()}
        self._send_cached_body()

    def _handle_message(self, message: ProtocolMessage) -> None:
        is_new_session = message.session_id != self._session_id
        if is_new_session and message.sequence_number != framing.HELLO_NUMBER:
            body = framing.encode_body({"lost": True})
            self._send_message(ProtocolMessage(message.session_id, message.sequence_number, body))
            return
        if is_new_session or message.sequence_number > self._sequence_number:
            self._execute_message(message)
        if self._pending_response and self._pending_response.done():
            self.poll_response()
        elif message.sequence_number == self._sequence_number:
            self._send_cached_body()

    def _execute_message(self, message: ProtocolMessage) -> None:
        self._sequence_number = message.sequence_number
        self._pending_response = None
        self._cached_body = {"working": True}
        try:
            if message.sequence_number == framing.HELLO_NUMBER:
                self._open_session(message)
            else:
                self._start_request(message)
        except ValidationError as error:
            self._backend.authenticator.refusals.count_refusal("not a valid request")
            reason = format_validation_error(error)[:MAX_VALIDATION_ERROR_LENGTH]
            self._cached_body = {"error": f"not a valid request: {reason}"}
        except EndowatchError as error:
            self._cached_body = {"error": str(error)}

    def _open_session(self, message: ProtocolMessage) -> None:
        self._session_id = message.session_id
        self._nonce = secrets.token_hex(16)
        self._authenticated = False
        self.output_buffer.clear()  # it was for the previous client
        hello = HelloRequest.model_validate_json(message.body)
        if self._origin.remote:  # a local client would only report the appliance's own time
            self._backend.record_laptop_time(hello.time_us)
        identity = self._backend.get_identity()
        response = HelloResponse(
            protocol=framing.PROTOCOL_VERSION,
            nonce=self._nonce,
            appliance_name=identity.name if identity else None,
            salt=identity.salt if identity else None,
        )
        self._cached_body = {"ok": response.model_dump(by_alias=True, exclude_none=True)}

    def _start_request(self, message: ProtocolMessage) -> None:
        request = parse_request(message.body)
        origin = self._origin
        if request.requires_passphrase or message.mac != framing.UNSIGNED:
            self._authenticate_message(message)
            origin = replace(origin, authenticated=True)
        self._pending_response = self._backend.submit_request(request, origin)
        if not self._pending_response.done():
            self._pending_response.add_done_callback(lambda _: self._on_response_ready())

    def _authenticate_message(self, message: ProtocolMessage) -> None:
        identity = self._backend.get_identity()
        if not identity:
            raise RequestRejectedError("the appliance has not yet read its passphrase key")
        was_authenticated, self._authenticated = self._authenticated, False
        self._backend.authenticator.verify_request(
            bytes.fromhex(identity.key), self._nonce, message, was_authenticated
        )
        self._authenticated = True
        # Refund the cost, with a margin, so that an authenticated transfer is not throttled.
        self.cost_bytes -= len(message.body) + 3 * RESPONSE_COST_BYTES // 2

    def _send_cached_body(self) -> None:
        body = framing.encode_body(self._cached_body)
        if len(body) > MAX_RESPONSE_BODY_BYTES:
            body = framing.encode_body({"error": "the response is too long for one message"})
        self._send_message(ProtocolMessage(self._session_id, self._sequence_number, body))

    def _send_message(self, message: ProtocolMessage) -> None:
        self._queue_output(framing.encode_message(framing.FROM_APPLIANCE, message))

    def _queue_output(self, data: bytes) -> None:
        # A full buffer means that the client is not reading, so further output is dropped.
        if len(self.output_buffer) + len(data) <= MAX_OUTPUT_BUFFER_BYTES:
            self.output_buffer += data
