"""The options that the commands which read labels and markers share."""

from pathlib import Path
from typing import Annotated

import typer

from appliance.common.input_limits import MAX_FRAMES
from appliance.endotest.frame_clock import create_constant_clock
from appliance.endotest.reference import MatchRule
from appliance.endotest.video_metadata import VideoProperties, parse_resolution

TruthOption = Annotated[
    Path, typer.Option("--truth", help="One video's labels, or a study's directory or manifest.")
]
FpsOption = Annotated[
    float | None, typer.Option("--fps", help="The frame rate, if there are no timestamps.")
]
RuleOption = Annotated[
    MatchRule | None,
    typer.Option(
        "--rule",
        help="Whether a marker must overlap the lesion. Default: overlap, but any-box for a"
        " study's procedures and for labels with no boxes.",
    ),
]
FrameCountOption = Annotated[
    int | None,
    typer.Option(
        "--frames", min=1, max=MAX_FRAMES, help="The video's frame count, if the labels lack it."
    ),
]
ResolutionOption = Annotated[
    str | None, typer.Option("--resolution", metavar="WxH", help="The labelled video's resolution.")
]
LabelOption = Annotated[
    list[str] | None, typer.Option("--label", help="A class that counts as a lesion. Default: all.")
]
CountFromOption = Annotated[
    int | None,
    typer.Option(
        "--count-from", min=0, max=1, help="The first frame's number in COCO, YOLO and VOC."
    ),
]
ProcedureOption = Annotated[
    int | None, typer.Option("--procedure", help="One procedure of a journal or bundle.")
]
LabelledOnlyOption = Annotated[
    bool, typer.Option("--labelled-only", help="Exclude frames and videos with no labels.")
]
ReportOption = Annotated[Path | None, typer.Option("--report", help="An HTML file to write.")]


def parse_video_properties(
    fps: float | None, frame_count: int | None, resolution: str | None
) -> VideoProperties:
    """Return the validated values of the options `fps`, `frame_count` and `resolution`."""
    if fps is not None:
        create_constant_clock(fps, "--fps")  # raises if the rate is out of range
    return VideoProperties(fps, frame_count, parse_resolution(resolution) if resolution else None)
