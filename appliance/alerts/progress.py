"""The progress of a procedure, as the status strip shows it."""

from typing import NamedTuple

from appliance.common.formatting import format_minutes_seconds, format_percent_floor


class CleansingGauge(NamedTuple):
    """The running cleansing result.

    Attributes:
        clean: The fraction of mucosa that is clean, or None if no frame has been graded.
        grade: The grade from 0 to 3, or None if no frame has been graded.
        from_caecum: Whether it covers only the withdrawal, and not the whole recording.
    """

    clean: float | None
    grade: int | None
    from_caecum: bool

    @property
    def label(self) -> str:
        """The gauge's text in the status strip."""
        if self.clean is None:
            return "Cleansing not judged"
        extent = "from caecum" if self.from_caecum else "whole recording"
        return f"{format_percent_floor(self.clean)} clean, {extent}"


class ProcedureProgress(NamedTuple):
    """The procedure's lines in the status strip.

    Attributes:
        gauge: The cleansing result, or None if it is not shown.
        withdrawal_s: The withdrawal time, or None before the caecum.
        segment: The name of the current colon segment.
        message: The response to the last procedure event, shown for a few seconds.
    """

    gauge: CleansingGauge | None = None
    withdrawal_s: int | None = None
    segment: str = ""
    message: str = ""

    @property
    def withdrawal_label(self) -> str:
        """The withdrawal timer's text, or an empty string before the caecum."""
        if self.withdrawal_s is None:
            return ""
        return f"Withdrawal {format_minutes_seconds(self.withdrawal_s)}, {self.segment}"


NO_PROGRESS = ProcedureProgress()
