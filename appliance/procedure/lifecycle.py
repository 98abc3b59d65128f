"""The rules that open and close a procedure. They never decide whether frames are analysed."""

from typing import Literal

# A procedure closes after this long outside the body. A scope swap or a restart takes less.
PROCEDURE_TIMEOUT_US = 120_000_000
# The timeout of a procedure that is not a colonoscopy. A scope swap takes longer than this, and a
# colonoscopy often follows a gastroscopy.
SCOPE_SWAP_TIMEOUT_US = 20_000_000
# After `end`, the scope has this long to leave the body. Otherwise a procedure opens again.
END_TIMEOUT_US = 8_000_000
# An alert this soon after `end` repeats a marker that was already displayed.
REPEATED_ALERT_WINDOW_US = 1_000_000
# Stored in the journal as the cause of the `paused` state.
NOT_A_COLONOSCOPY = "not a colonoscopy"

LifecycleOverride = Literal["start", "end", "auto"]
# The item in the record stream at which a procedure's journal is opened or closed.
ProcedureBoundary = Literal["open", "close"]


def get_rejection_reason(command: str, in_procedure: bool, colonoscopy: bool, segment: str) -> str:
    """Return why `command` is invalid in the given state, or an empty string if it is valid.

    Args:
        command: A `ProcedureCommand`.
        in_procedure: Whether a procedure is open.
        colonoscopy: False if the procedure was declared not to be a colonoscopy.
        segment: The name of the current colon segment, or an empty string before the caecum.
    """
    if not in_procedure and command in ("mute", "caecum", "segment", "colonoscopy"):
        return "no procedure is running"
    if not colonoscopy and command in ("caecum", "segment", "pause", "resume"):
        return f"this is marked as {NOT_A_COLONOSCOPY}"
    if command == "segment" and segment == "left":
        return "the left colon is the last segment"
    return ""


class ProcedureLifecycle:
    """Opens a procedure when the scope enters the body, and closes it after a timeout outside.

    Attributes:
        is_open: Whether a procedure is running.
        is_muted: Whether polyp tones are muted. It is cleared when a procedure opens or closes.
    """

    def __init__(self) -> None:
        self.is_open = False
        self.is_muted = False
        self._override: LifecycleOverride = "auto"
        self._timeout_start_us = 0

    @property
    def is_end_pending(self) -> bool:
        """Whether `end` closed the procedure, and the scope has not been seen outside since."""
        return self._override == "end" and not self.is_open

    def is_end_refuted_by_alert(self, now_us: int) -> bool:
        """Return whether an alert in the body at `now_us` shows that `end` was accidental."""
        return self.is_end_pending and now_us - self._timeout_start_us >= REPEATED_ALERT_WINDOW_US

    def set_override(self, override: LifecycleOverride, now_us: int) -> None:
        """Apply `override` from `now_us`. It takes effect at the next `update_state`.

        `start` holds a procedure open until `end` or `auto`. `end` closes it, and expires when the
        scope is next outside the body or is still inside after `END_TIMEOUT_US`.
        """
        self._override = override
        self._timeout_start_us = now_us

    def clear_override(self, override: LifecycleOverride) -> None:
        """Return to the automatic rules if `override` is in effect."""
        if self._override == override:
            self._override = "auto"

    def update_state(
        self, in_body: bool | None, now_us: int, timeout_us: int = PROCEDURE_TIMEOUT_US
    ) -> None:
        """Update `is_open` for `now_us`. It is cleared `timeout_us` after the last `in_body`.

        `in_body` is None without evidence, which neither opens a procedure nor confirms an `end`.
        """
        elapsed_us = now_us - self._timeout_start_us
        if self.is_end_pending and (in_body is False or (in_body and elapsed_us >= END_TIMEOUT_US)):
            self._override = "auto"
        if self._override == "end":
            should_be_open = False
        elif in_body or self._override == "start":
            self._timeout_start_us = now_us
            should_be_open = True
        else:
            should_be_open = self.is_open and elapsed_us < timeout_us
        if should_be_open != self.is_open:
            self.is_open = should_be_open
            self.is_muted = False
