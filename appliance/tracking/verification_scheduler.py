"""Which frames go to the verifier. It is a function of the results and their timestamps only."""

from appliance.records.debouncer_state import TrackStateV2 as Track
from appliance.records.frame_events import DetectionResult, VerificationResult
from appliance.tracking import tracker

# A token bucket limits the verifier's load, whatever the video shows.
MAX_RATE_PER_S, MAX_BURST = 3.0, 4.0
MIN_INTERVAL_US = 75_000
# A weak candidate must leave RESERVED_TOKENS, so that it never delays a strong one.
STRONG_SCORE, RESERVED_TOKENS = 0.25, 2.0
RISE_SCORE = 0.2  # a rejected track is verified again immediately if its score rises by this
ACCEPTED_SCORE = 0.6
UNDECIDED_INTERVAL_US, ACCEPTED_INTERVAL_US = 250_000, 500_000


class VerificationScheduler:
    """Requests a verification immediately for a new candidate, and then periodically."""

    def __init__(self) -> None:
        self._tracks: list[Track] = []
        self._token_count = MAX_BURST
        self._last_result_us: int | None = None
        self._last_request_us = -ACCEPTED_INTERVAL_US

    def add_result(self, result: DetectionResult, is_verifier_busy: bool) -> bool:
        """Return whether to verify the frame of `result`. Never while `is_verifier_busy`."""
        previous_us = result.time_us if self._last_result_us is None else self._last_result_us
        elapsed_us, self._last_result_us = max(1, result.time_us - previous_us), result.time_us
        self._token_count = min(MAX_BURST, self._token_count + MAX_RATE_PER_S * elapsed_us / 1e6)
        self._tracks = tracker.apply_result(self._tracks, result, elapsed_us)
        waited_us = result.time_us - self._last_request_us
        if is_verifier_busy or result.blurred or waited_us < MIN_INTERVAL_US:
            return False
        if not any(self._is_due(track, result.time_us, waited_us) for track in self._tracks):
            return False
        self._token_count -= 1
        self._last_request_us = result.time_us
        self._tracks = tracker.start_verification(self._tracks)
        return True

    def add_verification(self, verification: VerificationResult) -> None:
        """Take the verifier's answer to the last request into account."""
        self._tracks = tracker.apply_verification(self._tracks, verification)

    def _is_due(self, track: Track, now_us: int, waited_us: int) -> bool:
        score = tracker.compute_track_score(track)
        is_strong = max(score, track.score) >= STRONG_SCORE
        if self._token_count < (1 if is_strong else 1 + RESERVED_TOKENS):
            return False
        is_detected = track.last_seen_us == now_us
        if track.verifier_score is None:
            return is_detected
        if score >= ACCEPTED_SCORE:  # if the proposer has lost it, only the verifier can renew it
            return not is_detected or waited_us >= ACCEPTED_INTERVAL_US
        has_risen = track.score >= track.verified_proposer_score + RISE_SCORE
        return (is_detected or is_strong) and (has_risen or waited_us >= UNDECIDED_INTERVAL_US)
