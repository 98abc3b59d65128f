"""The protocol in memory, without a port or a daemon."""

import json
import random
from concurrent.futures import Future

import pytest
from hypothesis import given, strategies

from appliance.control.authentication import Authenticator
from appliance.control.framing import (
    FROM_APPLIANCE,
    MAX_LINE_BYTES,
    TO_APPLIANCE,
    UNSIGNED,
    ProtocolMessage,
    decode_message,
    encode_body,
    encode_message,
)
from appliance.control.identity import ApplianceIdentity
from appliance.control.passphrase import compute_mac
from appliance.control.responses import Response, SettingsResponse
from appliance.control.session import (
    MAX_OUTPUT_BUFFER_BYTES,
    ControlSession,
    RequestBackend,
    RequestOrigin,
)

KEY = bytes(range(32))
SESSION_ID = "0123456789abcdef"
SET_BODY = encode_body({"command": "set", "values": {"sound.volume": "0.1"}})
# The key, the value and the help each contain a terminal command, to test the echo protection.
SETTINGS = SettingsResponse(
    values={"a.status": "x\nget"}, pending={}, saved={}, help={"a.status": "help"}
)


class CountResponse(Response):
    count: int


class FakeAppliance:
    """A backend with a manual clock, which responds with the number of requests so far."""

    def __init__(self):
        self.now_s = 0.0
        self.requests = []
        self.responds_immediately = True
        self.future = None
        self.identity = ApplianceIdentity(name="Unit", salt="00" * 16, key=KEY.hex())
        self.backend = RequestBackend(
            authenticator=Authenticator(lambda: self.now_s),
            get_identity=lambda: self.identity,
            record_laptop_time=lambda wall_us: None,
            get_status=None,
            get_settings=lambda: SETTINGS,
            submit_request=self.submit_request,
        )

    def submit_request(self, request, origin):
        self.requests.append(request)
        self.future = Future()
        if self.responds_immediately:
            self.future.set_result(CountResponse(count=len(self.requests)))
        return self.future


def encode_hello(session_id):
    return encode_message(TO_APPLIANCE, ProtocolMessage(session_id, 0, b'{"time_us":1}'))


class FakeClient:
    """Exchanges bytes directly with a new session of `appliance`."""

    def __init__(self, appliance=None):
        self.appliance = appliance or FakeAppliance()
        self.session = ControlSession(self.appliance.backend, RequestOrigin("a port"))
        self.open_session(SESSION_ID)

    def open_session(self, session_id):
        self.session_id = session_id
        (response,) = self.exchange_messages(encode_hello(session_id))
        self.nonce = response["ok"]["nonce"]

    def encode_request(self, number, body=SET_BODY, key=KEY):
        mac = UNSIGNED if key is None else compute_mac(key, self.nonce, number, body)
        return encode_message(TO_APPLIANCE, ProtocolMessage(self.session_id, number, body, mac))

    def exchange_bytes(self, data):
        self.session.receive_bytes(data)
        self.session.poll_response()
        output = bytes(self.session.output_buffer)
        self.session.output_buffer.clear()
        return output

    def exchange_messages(self, data):
        lines = filter(None, self.exchange_bytes(data).splitlines())
        return [json.loads(decode_message(FROM_APPLIANCE, line).body) for line in lines]

    def send_request(self, number, body=SET_BODY, key=KEY):
        (response,) = self.exchange_messages(self.encode_request(number, body, key))
        return response


@pytest.fixture
def client():
    return FakeClient()


def test_repeated_or_late_request_is_executed_once(client):
    first, second = client.encode_request(1), client.encode_request(2)
    assert client.exchange_messages(first * 3) == [{"ok": {"count": 1}}] * 3
    assert client.exchange_messages(second + first + second) == [{"ok": {"count": 2}}] * 2


def test_running_request_is_not_restarted(client):
    client.appliance.responds_immediately = False
    assert client.exchange_messages(client.encode_request(1) * 2) == [{"working": True}] * 2
    client.appliance.future.set_result(Response())
    assert client.exchange_messages(b"") == [{"ok": {}}]
    assert len(client.appliance.requests) == 1


def test_recorded_session_cannot_be_replayed(client):
    request = client.encode_request(1)
    recording = encode_hello(SESSION_ID) + request
    client.exchange_messages(recording)
    client.exchange_messages(recording)
    client.open_session("f" * 16)
    assert client.exchange_messages(request) == [{"lost": True}]
    assert "wrong passphrase" in client.exchange_messages(recording)[-1]["error"]
    assert len(client.appliance.requests) == 1


def test_mac_covers_sequence_number_and_body(client):
    original = decode_message(TO_APPLIANCE, client.encode_request(1).strip())
    for modified in (
        original._replace(body=SET_BODY.replace(b"0.1", b"0.9")),
        original._replace(sequence_number=2),
    ):
        (response,) = client.exchange_messages(encode_message(TO_APPLIANCE, modified))
        assert "wrong passphrase" in response["error"]
        client.appliance.now_s += 100
    assert not client.appliance.requests


def test_only_read_requests_work_without_passphrase(client):
    assert "ok" in client.send_request(1, b'{"command":"status"}', key=None)
    assert client.send_request(2, key=None) == {"error": "this needs the passphrase"}
    client.appliance.identity = ApplianceIdentity()
    assert "no passphrase is set" in client.send_request(3, key=b"")["error"]
    assert len(client.appliance.requests) == 1


def test_wrong_passphrase_locks_out_new_sessions_for_up_to_a_minute(client):
    appliance = client.appliance
    refusals = appliance.backend.authenticator.refusals
    authenticated_client = FakeClient(appliance)
    authenticated_client.send_request(1)
    for number, lockout_s in enumerate([1, 2, 4, 8, 16, 32, 60, 60], 1):
        response = client.send_request(number, key=b"guess")
        assert response == {"error": f"wrong passphrase; try again in {lockout_s} s"}
        appliance.now_s += lockout_s - 0.5
        assert "too soon" in FakeClient(appliance).send_request(1)["error"]
        assert "ok" in authenticated_client.send_request(number + 1)
        appliance.now_s += 0.5
    assert "ok" in client.send_request(20)
    expected_counts = {"wrong passphrase": 8, "too soon after a wrong passphrase": 8}
    assert refusals.pop_due_counts() == expected_counts
    assert "again in 1 s" in client.send_request(21, key=b"guess")["error"]
    assert refusals.pop_due_counts() == {}
    appliance.now_s += 60
    assert refusals.pop_due_counts() == {"wrong passphrase": 1}


def test_echoed_output_gets_no_response(client):
    output = client.exchange_bytes(client.encode_request(1) + b"help\rget\rget a\r?\n")
    assert output.count(b"| > ") == 4
    assert client.exchange_bytes(output) == b""


def test_terminal_accepts_backspace_and_ignores_modem_probes(client):
    assert b"| > get a\r\n| a.status = x" in client.exchange_bytes(b" GEY\x7fT  a \r\n")
    assert b"unknown setting" in client.exchange_bytes(b"get nothing\r")
    assert client.exchange_bytes(b"AT\r\nAT+GCAP\r\n~\x00x\xf0~\r\nset sound.volume=0\r\n") == b""


@pytest.mark.parametrize(("idle_s", "expected_count"), [(1, 1), (4, 0)])
def test_unterminated_message_is_discarded_after_timeout(client, idle_s, expected_count):
    client.session.receive_bytes(client.encode_request(1)[:-1])
    client.session.receive_bytes(b"\n", idle_s)
    assert len(client.appliance.requests) == expected_count


def test_terminal_command_has_no_timeout(client):
    for character in b"help\r":
        client.session.receive_bytes(bytes([character]), idle_s=60)
    assert b"| > help" in client.exchange_bytes(b"")


def test_unread_output_and_overlong_lines_use_bounded_memory(client):
    client.session.receive_bytes(b"help\r" * 2000)
    assert 0 < len(client.session.output_buffer) <= MAX_OUTPUT_BUFFER_BYTES
    client.exchange_bytes(b"")
    overlong_request = client.encode_request(1, SET_BODY + b" " * MAX_LINE_BYTES)
    assert client.exchange_messages(overlong_request) == []
    responses = client.exchange_messages(b"x" * 1_000_000 + client.encode_request(1))
    assert responses == [{"ok": {"count": 1}}]


def test_corrupted_message_is_ignored_and_causes_no_lockout(client):
    generator = random.Random(5)
    original = client.encode_request(1)
    for _ in range(5000):
        corrupted = bytearray(original)
        for _ in range(generator.randint(1, 3)):
            index = generator.randrange(2, len(corrupted) - 2) if len(corrupted) > 4 else 0
            replacement = generator.randbytes(generator.choice([0, 1, 5]))
            corrupted[index : index + generator.choice([0, 1, 1, 9, 999])] = replacement
        if original.strip() not in corrupted:
            assert client.exchange_bytes(bytes(corrupted)) == b""
    assert client.exchange_messages(original) == [{"ok": {"count": 1}}]


@given(
    strategies.lists(strategies.binary(max_size=200), min_size=3, max_size=3),
    strategies.integers(1, 300),
)
def test_noise_and_read_size_do_not_affect_complete_requests(noise, read_size):
    client = FakeClient()
    requests = [client.encode_request(1), client.encode_request(2)[:-20], client.encode_request(3)]
    stream = b"".join(prefix + request for prefix, request in zip(noise, requests, strict=True))
    for offset in range(0, len(stream), read_size):
        client.session.receive_bytes(stream[offset : offset + read_size])
    assert len(client.appliance.requests) == 2


KEYWORDS = strategies.sampled_from(
    ["command", "set", "values", "export", "selection", "model", "card"]
)
JSON_VALUES = strategies.recursive(
    strategies.none() | strategies.integers() | strategies.floats() | strategies.text() | KEYWORDS,
    lambda children: strategies.lists(children) | strategies.dictionaries(KEYWORDS, children),
    max_leaves=8,
)
INVALID_BODIES = JSON_VALUES.map(encode_body) | strategies.sampled_from([b"[" * 5000, b"\xff"])


@given(INVALID_BODIES, strategies.booleans())
def test_invalid_body_gets_one_error_and_executes_nothing(body, is_hello):
    client = FakeClient()
    if is_hello:
        line = encode_message(TO_APPLIANCE, ProtocolMessage("e" * 16, 0, body))
    else:
        line = client.encode_request(1, body, key=None)
    (response,) = client.exchange_messages(line)
    assert "error" in response
    assert client.appliance.requests == []
