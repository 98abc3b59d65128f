"""Verification of signed requests, back-off after a wrong passphrase, and refusal counts."""

import hmac
import math
import threading
from collections import Counter
from collections.abc import Callable

from appliance.control.errors import RequestRejectedError
from appliance.control.framing import UNSIGNED, ProtocolMessage
from appliance.control.passphrase import compute_mac

MAX_LOCKOUT_S = 60
MAX_BACKOFF_EXPONENT = 10
REFUSAL_REPORT_INTERVAL_S = 60


class RefusalCounter:
    """Counts refused requests by reason, on the clock `get_time_s`. Thread-safe."""

    def __init__(self, get_time_s: Callable[[], float]) -> None:
        self._get_time_s = get_time_s
        self._counts: Counter[str] = Counter()
        self._last_reported_s: dict[str, float] = {}
        self._lock = threading.Lock()

    def count_refusal(self, reason: str) -> None:
        """Count one refusal. `reason` must come from a fixed set, to keep memory bounded."""
        with self._lock:
            self._counts[reason] += 1

    def pop_due_counts(self, flush: bool = False) -> dict[str, int]:
        """Return and reset the counts that are due for the journal, or all with `flush`.

        A reason is due at once, and then once per `REFUSAL_REPORT_INTERVAL_S`, so that a flood
        of requests cannot fill the disk.
        """
        now_s = self._get_time_s()
        due_counts = {}
        with self._lock:
            for reason in list(self._counts):
                elapsed_s = now_s - self._last_reported_s.get(reason, -math.inf)
                if flush or elapsed_s >= REFUSAL_REPORT_INTERVAL_S:
                    due_counts[reason] = self._counts.pop(reason)
                    self._last_reported_s[reason] = now_s
        return due_counts


class Authenticator:
    """Verifies MACs, and limits the rate of wrong ones on the clock `get_time_s`.

    All sessions share one instance, so a lockout applies to every port.
    """

    def __init__(self, get_time_s: Callable[[], float]) -> None:
        self.refusals = RefusalCounter(get_time_s)
        self._get_time_s = get_time_s
        self._failure_count = 0
        self._locked_until_s = -math.inf

    def verify_request(
        self, key: bytes, nonce: str, message: ProtocolMessage, session_authenticated: bool
    ) -> None:
        """Raise `RequestRejectedError` unless `message` is signed with `key` and `nonce`.

        With `session_authenticated`, a lockout caused by another session does not apply.
        """
        if not key:
            raise self._reject_request(
                "no passphrase is set; run `sudo endowatch setup` on the appliance"
            )
        if message.mac == UNSIGNED:
            raise self._reject_request("this needs the passphrase")
        remaining_s = self._locked_until_s - self._get_time_s()
        if remaining_s > 0 and not session_authenticated:
            raise self._reject_request("too soon after a wrong passphrase", remaining_s)
        expected_mac = compute_mac(key, nonce, message.sequence_number, message.body)
        if not hmac.compare_digest(message.mac, expected_mac):
            lockout_s = min(2 ** min(self._failure_count, MAX_BACKOFF_EXPONENT), MAX_LOCKOUT_S)
            self._failure_count += 1
            self._locked_until_s = self._get_time_s() + lockout_s
            raise self._reject_request("wrong passphrase", lockout_s)
        if not session_authenticated:
            self._failure_count = 0

    def _reject_request(self, reason: str, retry_after_s: float = 0) -> RequestRejectedError:
        self.refusals.count_refusal(reason)
        if retry_after_s:
            return RequestRejectedError(f"{reason}; try again in {math.ceil(retry_after_s)} s")
        return RequestRejectedError(reason)
