"""The results of `endowatch doctor`."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field

from appliance.common.result_model import ResultModel

Severity = Literal["ok", "warning", "problem"]  # a problem prevents the appliance from working


@dataclass(frozen=True)
class Finding:
    """The result of one check.

    Attributes:
        topic: The component that was checked.
        severity: The outcome.
        text: What was observed.
        remedy: How to correct a warning or a problem.
        details: Further lines, such as the devices that are present.
    """

    topic: str
    severity: Annotated[Severity, Field(serialization_alias="verdict")]
    text: str
    remedy: Annotated[str, Field(serialization_alias="mend")] = ""
    details: tuple[str, ...] = ()


class DiagnosticReport(ResultModel):
    """All `findings`. `ok` is true if none is a problem."""

    ok: bool
    findings: list[Finding]
