"""The `to-cvat` command."""

from pathlib import Path
from typing import Annotated

import typer

from appliance.cli.common import print_notes
from appliance.cli.score_options import (
    CountFromOption,
    FrameCountOption,
    ProcedureOption,
    ResolutionOption,
)
from appliance.common.errors import InputError
from appliance.common.output_files import write_output
from appliance.endotest.cvat_export import CVAT_LABEL, format_cvat_xml
from appliance.endotest.formats import ReadOptions, load_annotations
from appliance.endotest.video_metadata import parse_resolution


def run_command(
    markers: Annotated[Path, typer.Argument(help="One video's markers, in any known format.")],
    output_path: Annotated[
        Path, typer.Option("--out", help="The XML file to write. It must not exist.")
    ],
    frame_count: FrameCountOption = None,
    resolution: ResolutionOption = None,
    count_from: CountFromOption = None,
    procedure: ProcedureOption = None,
) -> None:
    """Convert markers to a "CVAT 1.1" file, as a starting point for labelling."""
    if output_path.exists():
        raise InputError(
            f"{output_path} exists, and may contain corrected labels; specify a new file"
        )
    options = ReadOptions(count_from=count_from, procedure=procedure)
    videos = [annotations for _, annotations in load_annotations(markers, options)]
    if len(videos) != 1:
        raise InputError(
            f"{markers} contains {len(videos)} videos; specify one file, or use --procedure"
        )
    (video,) = videos
    size_wh = parse_resolution(resolution) if resolution else video.size_wh
    if not frame_count and video.covered_frames is not None:
        frame_count = int(video.covered_frames[-1]) + 1
    write_output(output_path, format_cvat_xml(video, frame_count, size_wh))
    print(
        f"Boxes: {len(video.frame)}. Upload {output_path} as CVAT 1.1 to a task with the label"
        f" {CVAT_LABEL}."
    )
    if not frame_count:
        print_notes(["If a marker is on the video's last frame, specify --frames."])
