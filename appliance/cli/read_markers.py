"""The `read-markers` command."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from appliance.cli.common import JsonOption, print_notes, track_progress
from appliance.common.boxes import Box
from appliance.common.errors import InputError
from appliance.common.output_files import OutputFormat, check_output_path, write_output
from appliance.endotest.markers_csv import SCREEN_HEADER, format_screen_markers
from appliance.endotest.screen.reader import ScreenReadOptions, read_screen_markers
from appliance.endotest.systems import SCREEN_MARKERS_SUFFIX

CSV_FORMAT = OutputFormat("read-markers", b"^" + SCREEN_HEADER.rstrip().encode())


def _parse_area(text: str) -> Box:
    try:
        x1, y1, x2, y2 = map(float, text.split(","))
    except ValueError as error:
        raise InputError(f"--ignore must be x1,y1,x2,y2, not {text!r}") from error
    return Box(x1, y1, x2, y2)


def run_command(
    video: Annotated[Path, typer.Argument(help="A recording of the other system's screen.")],
    output_path: Annotated[
        Path | None,
        typer.Option("--out", help="The CSV file to write. Default: ./VIDEO-markers.csv."),
    ] = None,
    colour: Annotated[
        str | None,
        typer.Option(
            "--colour",
            "--color",
            help="The markers' colour: a name, #RRGGBB or R,G,B. Default: detected.",
        ),
    ] = None,
    raw_path: Annotated[
        Path | None, typer.Option("--raw", help="The labelled video, to align the markers with.")
    ] = None,
    offset_ms: Annotated[
        int | None,
        typer.Option(help="How much later VIDEO shows a raw frame. Default: estimated."),
    ] = None,
    ignored_areas: Annotated[
        list[str] | None,
        typer.Option("--ignore", metavar="X1,Y1,X2,Y2", help="An area of the screen to exclude."),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Extract the markers that another system drew on its screen, as a CSV file for `score`."""
    output_path = output_path or Path(f"{video.stem}{SCREEN_MARKERS_SUFFIX}.csv")
    check_output_path(output_path, CSV_FORMAT)
    options = ScreenReadOptions(
        colour=colour,
        raw_path=raw_path,
        offset_ms=offset_ms,
        ignored_areas=tuple(map(_parse_area, ignored_areas or ())),
    )
    markers = read_screen_markers(video, options, track_progress)
    write_output(output_path, format_screen_markers(markers.frames, markers.bounds), CSV_FORMAT)
    if markers.decode_errors:
        raise InputError(
            f"{markers.decode_errors[0]}; the markers up to that point are in {output_path}"
        )
    summary = markers.summary
    if as_json:
        print(json.dumps({"out": str(output_path), **asdict(summary)}))
    else:
        message = (
            f"Frames: {summary.frames}, with {summary.colour} markers: {summary.marked_frames}."
            f" The markers are in {output_path}."
        )
        if summary.offset_ms is not None:
            message += f" The screen recording is offset by {summary.offset_ms:+} ms."
        print(message)
    print_notes(summary.notes)
