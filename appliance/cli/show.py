"""The `show` command."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from appliance.audit.bundle import BundleIntegrityError
from appliance.audit.time_query import query_bundles
from appliance.audit.time_query_answer import PointInTimeAnswer, QueryOutcome
from appliance.audit.verification_report import escape_line
from appliance.cli.common import JsonOption
from appliance.control.response_formatting import format_columns
from appliance.settings.serialization import format_setting_value

OUTCOME_TEMPLATES: dict[QueryOutcome, str] = {
    "shown": "Procedure {procedure}, frame {frame}, captured at {frame_time}.",
    "between procedures": "The appliance was on, between procedures, when it stores no frames.",
    "off": "The appliance was off: last activity {last_activity}, started again {started_again}.",
    "pruned": "Procedure {procedure} was running. Its records were pruned at {pruned_at}.",
    "not in these bundles": "Procedure {procedure} was running. No bundle has its intact records.",
    "no frame": "Procedure {procedure} was open, but these bundles have no frame from that time.",
    "no record": "These bundles have no record of that time.",
}

TitledLine = tuple[str, str]


def _format_section(title: str, lines: list[str]) -> Iterator[TitledLine]:
    for index, line in enumerate(lines):
        yield title if index == 0 else "", line


def _format_outcome(answer: PointInTimeAnswer) -> list[str]:
    lines = [OUTCOME_TEMPLATES[answer.outcome].format_map(dict(answer))]
    if not answer.certain:
        lines.append("It may still have been on: heartbeats are ten minutes apart.")
    if number := answer.left_open:
        lines.append(
            f"Procedure {number} was open at the last activity. No bundle has its records."
        )
    if answer.exported:
        lines.append("They were exported before that: look for an earlier bundle.")
    return lines


def _format_frame(answer: PointInTimeAnswer, window_s: float) -> Iterator[TitledLine]:
    markers = [
        f"track {marker.track} at {marker.x1:g},{marker.y1:g},{marker.x2:g},{marker.y2:g}, "
        f"score {marker.score}"
        for marker in answer.markers
    ]
    nearby_markers = [
        f"track {marker.track} from {marker.start} to {marker.end}, best score {marker.best_score}"
        for marker in answer.markers_nearby
    ]
    tones = [f"{tone.tone} at {tone.time}" for tone in answer.tones]
    yield from _format_section("Markers", markers or ["none"])
    yield from _format_section(f"Markers ±{window_s:g} s", nearby_markers or ["none"])
    yield from _format_section(f"Tones ±{window_s:g} s", tones or ["none"])


def _format_answer(answer: PointInTimeAnswer, window_s: float) -> Iterator[TitledLine]:
    yield "Appliance", f"{answer.appliance_name or 'unnamed'}, room {answer.room or 'unnamed'}"
    yield "Fingerprint", answer.fingerprint
    if answer.clock_trusted:
        yield "Time", answer.time
    else:
        yield "Time", f"{answer.time} (the appliance's clock is NOT TRUSTED)"
    for warning in answer.warnings:
        yield "WARNING", warning
    yield from _format_section("Answer", _format_outcome(answer))
    if answer.state:
        yield "State", f"{answer.state}: {answer.cause}" if answer.cause else answer.state
    for fault in answer.faults:
        yield "Fault", f"{fault.state.upper()}: {fault.cause}"
    if answer.muted:
        yield "Muted", "The polyp tone was muted."
    if answer.outcome == "shown":
        yield from _format_frame(answer, window_s)
    software = {"Version": answer.version, "Model": answer.model, "Runtime": answer.runtime}
    yield from ((title, value) for title, value in software.items() if value is not None)
    settings = [f"{key} = {format_setting_value(value)}" for key, value in answer.settings.items()]
    yield from _format_section("Settings", settings)


def run_command(
    bundles: Annotated[list[Path], typer.Argument(help="Bundles, or directories of them.")],
    time_text: Annotated[
        str,
        typer.Option(
            "--at", metavar="TIME", help='Such as "2027-01-31 09:41:30", in the room\'s time zone.'
        ),
    ],
    room: Annotated[
        str | None, typer.Option(help="The room, as in `setup`. Default: every appliance.")
    ] = None,
    window_s: Annotated[
        float,
        typer.Option(
            "--within", min=0, max=3600, help="List markers and tones within this many seconds."
        ),
    ] = 5,
    as_json: JsonOption = False,
) -> int:
    """Print what an appliance displayed at a given time, or why there is no record of it."""
    try:
        answers = query_bundles(bundles, room, time_text, window_s)
    except BundleIntegrityError as error:
        print("endowatch:", escape_line(str(error)), file=sys.stderr)
        return 1
    if as_json:
        documents = [answer.model_dump(by_alias=True, exclude_unset=True) for answer in answers]
        print(json.dumps({"answers": documents}))
        return 0
    tables = []
    for answer in answers:
        lines = _format_answer(answer, window_s)
        tables.append(format_columns([title, escape_line(text)] for title, text in lines))
    print("\n\n".join(tables))
    return 0
