"""The client's side of one session: handshake, signing and retransmission."""

import json
import os
import secrets
import time
from collections.abc import Callable
from contextlib import suppress

from appliance.common.errors import InputError, OperationTimeoutError
from appliance.control import framing, transports
from appliance.control.errors import (
    ConnectionLostError,
    ControlError,
    NoResponseError,
    ProtocolError,
    RequestRejectedError,
)
from appliance.control.framing import JsonObject, ProtocolMessage
from appliance.control.passphrase import compute_mac, derive_key
from appliance.control.responses import HelloResponse, parse_response

RESPONSE_TIMEOUT_S = 10.0
PROBE_TIMEOUT_S = 2.0
EXECUTION_TIMEOUT_S = 120.0
RESEND_INTERVAL_S = 0.5
RECEIVE_IDLE_TIMEOUT_S = 0.25  # a resend is postponed while bytes arrive with shorter gaps
MAX_RECEIVE_DURATION_S = 8.0
MAX_REQUEST_BODY_BYTES = framing.MAX_LINE_BYTES - 200  # the rest is for header and checksum


def _describe_open_error(error: OSError) -> str:
    # On Windows, pyserial gives the cause only as text, and a busy port is a PermissionError.
    text = str(error)
    if isinstance(error, BlockingIOError) or "exclusively" in text or "PermissionError(" in text:
        return "another program is using it"
    if "FileNotFoundError(" in text:
        return "there is no such port"
    return os.strerror(error.errno) if error.errno else text


class ControlClient:
    """A session with the appliance on `port`, whose handshake may take `response_timeout_s`.

    `get_passphrase` is called at most once, before the first signed request. Requests return
    the unvalidated response body; `ControlConnection` returns typed responses.

    Attributes:
        hello: The appliance's response to the handshake.
    """

    def __init__(
        self,
        port: str,
        get_passphrase: Callable[[], str],
        response_timeout_s: float = RESPONSE_TIMEOUT_S,
    ) -> None:
        self.port = port
        self._get_passphrase = get_passphrase
        self._session_id = secrets.token_hex(8)
        self._sequence_number = framing.HELLO_NUMBER
        self._splitter = framing.LineSplitter()
        self._key = b""
        try:
            self._transport = transports.open_transport(port)
        except OSError as error:
            reason = _describe_open_error(error)
            raise ConnectionLostError(f"{port} cannot be opened: {reason}") from error
        try:
            self.hello = self._open_session(response_timeout_s)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        """Close the transport."""
        with suppress(OSError):
            self._transport.close()

    def derive_key(self) -> None:
        """Get the passphrase and derive the session's key, unless that is already done."""
        # With no salt, no passphrase is set, and the appliance's refusal explains that.
        if not self._key and self.hello.salt:
            self._key = derive_key(self._get_passphrase(), self.hello.salt)

    def send_unsigned_request(
        self, command: str, response_timeout_s: float = RESPONSE_TIMEOUT_S, **arguments: object
    ) -> JsonObject:
        """Send `command` with `arguments`, without the passphrase. See `send_request`."""
        request = {"command": command, **arguments}
        return self._send_body(request, b"", response_timeout_s, EXECUTION_TIMEOUT_S)

    def send_request(
        self,
        command: str,
        response_timeout_s: float = RESPONSE_TIMEOUT_S,
        execution_timeout_s: float | None = None,
        **arguments: object,
    ) -> JsonObject:
        """Sign and resend `command` until the appliance responds. It is executed once.

        Args:
            command: The request's name in the protocol.
            response_timeout_s: The longest time without any response.
            execution_timeout_s: The longest time that the appliance may report that the request
                is in progress. None means `EXECUTION_TIMEOUT_S`.
            arguments: The request's other keys.

        Returns:
            The body of the response.
        """
        self.derive_key()
        if execution_timeout_s is None:
            execution_timeout_s = EXECUTION_TIMEOUT_S
        request = {"command": command, **arguments}
        try:
            return self._send_body(request, self._key, response_timeout_s, execution_timeout_s)
        except NoResponseError as error:
            raise type(error)(f"{error}; the command may have run, see `ctl logs`") from error

    def _open_session(self, timeout_s: float) -> HelloResponse:
        body = self._exchange_messages(self._build_hello, timeout_s, timeout_s)
        if body.get("protocol", 0) > framing.PROTOCOL_VERSION:
            raise ProtocolError("the appliance has a newer Endowatch; upgrade it on this computer")
        return parse_response(HelloResponse, body)

    def _build_hello(self) -> ProtocolMessage:
        """Called for every resend, so that the reported time is current."""
        body = framing.encode_body({"time_us": time.time_ns() // 1000})
        return ProtocolMessage(self._session_id, framing.HELLO_NUMBER, body)

    def _send_body(
        self, request: JsonObject, key: bytes, response_timeout_s: float, execution_timeout_s: float
    ) -> JsonObject:
        body = framing.encode_body(request)
        if len(body) > MAX_REQUEST_BODY_BYTES:
            raise InputError(f"the request exceeds the limit of {framing.MAX_LINE_BYTES >> 10} kB")
        self._sequence_number += 1
        mac = framing.UNSIGNED
        if key:
            mac = compute_mac(key, self.hello.nonce, self._sequence_number, body)
        message = ProtocolMessage(self._session_id, self._sequence_number, body, mac)
        return self._exchange_messages(lambda: message, response_timeout_s, execution_timeout_s)

    def _exchange_messages(
        self,
        build_message: Callable[[], ProtocolMessage],
        response_timeout_s: float,
        execution_timeout_s: float,
    ) -> JsonObject:
        started_s = last_response_s = time.monotonic()
        while True:
            try:
                body = self._send_once(build_message())
            except OSError as error:
                raise ConnectionLostError(f"the connection on {self.port} was lost") from error
            now_s = time.monotonic()
            if "ok" in body:
                return dict(body["ok"])
            if "error" in body:
                raise RequestRejectedError(body["error"])
            if "lost" in body:
                raise ConnectionLostError(
                    "the appliance has restarted, or another program has connected to it"
                )
            if "working" in body:
                last_response_s = now_s
                if now_s - started_s > execution_timeout_s:
                    raise OperationTimeoutError(
                        f"the request is still running after {execution_timeout_s:g} s,"
                        " and may finish later; see `ctl status`"
                    )
            elif now_s - last_response_s > response_timeout_s:
                raise NoResponseError(f"no appliance responds on {self.port}")

    def _send_once(self, message: ProtocolMessage) -> JsonObject:
        """Send `message`. Return its response body, or an empty one when a resend is due."""
        line = framing.encode_message(framing.TO_APPLIANCE, message)
        transmitted_s = time.monotonic() + len(line) / self._transport.bytes_per_s
        resend_s = transmitted_s + RESEND_INTERVAL_S
        body: JsonObject = {}
        self._transport.write(line)
        while time.monotonic() < min(resend_s, transmitted_s + MAX_RECEIVE_DURATION_S):
            if data := self._transport.read():
                resend_s = max(resend_s, time.monotonic() + RECEIVE_IDLE_TIMEOUT_S)
            # The list lets the splitter consume all of `data`, even on an early return.
            for received_line in list(self._splitter.split_lines(data)):
                response = framing.decode_message(framing.FROM_APPLIANCE, received_line)
                if (
                    response
                    and response.session_id == message.session_id
                    and response.sequence_number == message.sequence_number
                ):
                    body = dict(json.loads(response.body))
                    if "working" not in body:
                        return body
        return body


def connect_to_appliance(port: str | None, get_passphrase: Callable[[], str]) -> ControlClient:
    """Return a client on `port`, which calls `get_passphrase` when it needs to.

    With no `port`, connect to the local daemon, or else to the only appliance on a USB port.
    """
    if port:
        return ControlClient(port, get_passphrase)
    errors = []
    for find_ports, timeout_s in (
        (transports.find_local_sockets, RESPONSE_TIMEOUT_S),
        (transports.find_usb_ports, PROBE_TIMEOUT_S),
    ):
        clients = []
        for candidate in find_ports():
            try:
                clients.append(ControlClient(candidate, get_passphrase, timeout_s))
            except NoResponseError as error:
                errors.append(str(error))
        if len(clients) == 1:
            return clients[0]
        if clients:
            for client in clients:
                client.close()
            names = ", ".join(f"{each.hello.appliance_name} on {each.port}" for each in clients)
            raise ControlError(f"several appliances respond ({names}); choose one with --port")
    reason = "; ".join(errors) or "there is no USB serial port and no local daemon"
    raise ConnectionLostError(
        f"no appliance was found: {reason}. Check the cable, or name a port with --port"
    )
