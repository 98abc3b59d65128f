"""Detection of a possible change of patient within one procedure."""

from typing import Literal

from appliance.procedure.withdrawal import SCOPE_OUT_TIMEOUT_US

AbsenceTransition = Literal["left", "entered"]


class ScopeAbsenceMonitor:
    """Detects that the scope is outside the body, or unplugged, for `SCOPE_OUT_TIMEOUT_US`.

    Unlike the `scope out` landmark, it ignores a freeze in the body and a missing scene.

    Attributes:
        is_absent: Whether the scope is absent now.
        has_left_body: Whether the scope has been in the body, and later absent.
    """

    def __init__(self) -> None:
        self.has_left_body = False
        self._has_entered_body = False
        self.is_absent = False
        self._outside_since_us: int | None = None

    def update_position(self, in_body: bool | None, now_us: int) -> AbsenceTransition | None:
        """Return the transition that `in_body` causes at `now_us`, if any. None is no evidence."""
        if in_body:
            was_absent, self.is_absent = self.is_absent, False
            self._has_entered_body, self._outside_since_us = True, None
            return "entered" if was_absent else None
        if in_body is None or self.is_absent:
            return None
        if self._outside_since_us is None:
            self._outside_since_us = now_us
        if now_us - self._outside_since_us < SCOPE_OUT_TIMEOUT_US:
            return None
        self.is_absent, self.has_left_body = True, self._has_entered_body
        return "left" if self.has_left_body else None
