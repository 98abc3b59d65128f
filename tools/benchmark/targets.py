"""The comparison of measurements with their targets."""

from collections.abc import Sequence
from typing import NamedTuple


class TargetResult(NamedTuple):
    """One row of the final table. `measured` and `target` are formatted with their units."""

    name: str
    measured: str
    target: str
    is_met: bool


def check_maximum(name: str, value: float, maximum: float, unit: str) -> TargetResult:
    """Return the result `name` of comparing `value` with `maximum`, both in `unit`."""
    return TargetResult(name, f"{value:.2f}{unit}", f"at most {maximum:g}{unit}", value <= maximum)


def check_minimum(name: str, value: float, minimum: float, unit: str) -> TargetResult:
    """Return the result `name` of comparing `value` with `minimum`, both in `unit`."""
    return TargetResult(name, f"{value:.2f}{unit}", f"at least {minimum:g}{unit}", value >= minimum)


def format_markdown_table(results: Sequence[TargetResult]) -> str:
    """Return `results` as a Markdown table with aligned columns."""
    rows = [("Measurement", "Result", "Target", ""), ("---", "---", "---", "---")]
    for name, measured, target, is_met in results:
        rows.append((name, measured, target, "met" if is_met else "MISSED"))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in rows)
