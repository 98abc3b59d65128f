"""`endowatch cleansing`: grade images, directories and videos."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from appliance.cleansing.grader import CleansingGrader
from appliance.cleansing.profile import Method, load_profile
from appliance.cleansing.recordings import CleansingRecording, is_video_path
from appliance.cleansing.results import build_grading_result
from appliance.cleansing.segments import (
    VideoSegment,
    parse_segment,
    parse_segment_option,
    read_segments,
)
from appliance.cleansing.series import concatenate_series, write_measurements_csv
from appliance.cleansing.visualization import ClassificationImageWriter
from appliance.cli.cleansing_common import (
    ProfileOption,
    measure_recordings,
    raise_read_errors,
    validate_output_path,
)
from appliance.cli.common import JsonOption, WholeScreenOption
from appliance.common.boxes import Box
from appliance.common.errors import InputError
from appliance.common.output_files import OutputFormat, check_output_path, stage_output
from appliance.detection.scene_classifier import classify_scene
from appliance.reports.cleansing_tables import build_grading_tables
from appliance.reports.text_table import print_table

MAX_PLOT_PANELS = 100
MIN_AREA_SIDE = 16
MAX_COORDINATE_DIGITS = 5
FRAMES_FORMAT = OutputFormat("cleansing", rb"^file,frame,time_s,clean,grade,pixels,")
# Matplotlib names itself at the start of a PNG or SVG file, but only at the end of a PDF file.
PLOT_FORMAT = OutputFormat("cleansing", rb"Matplotlib|^%PDF-1.4\n%\xac\xdc", needs_suffix=True)


def _parse_area(text: str) -> Box:
    fields = [field.strip() for field in text.split(",")]
    is_numeric = all(field.isdecimal() and len(field) <= MAX_COORDINATE_DIGITS for field in fields)
    if len(fields) == 4 and is_numeric:
        area = Box(*map(int, fields))
        if min(area.width, area.height) >= MIN_AREA_SIDE:
            return area
    raise InputError(
        f"--area must be x1,y1,x2,y2 in pixels, at least {MIN_AREA_SIDE} per side, not {text!r}"
    )


def _resolve_segments(
    input_paths: Sequence[Path],
    start_text: str,
    end_text: str,
    segment_texts: Sequence[str],
    segments_path: Path | None,
) -> dict[Path, list[VideoSegment]]:
    if sum(map(bool, (start_text or end_text, segment_texts, segments_path))) > 1:
        raise InputError("give only one of --from and --to, --segment, and --segments")
    if segments_path:
        return read_segments(segments_path, input_paths)
    if segment_texts:
        segments = [parse_segment_option(text) for text in segment_texts]
    else:
        segments = [parse_segment("", start_text, end_text, "--from and --to")]
    return dict.fromkeys(input_paths, segments)


def _validate_plot_path(plot_path: Path, input_paths: Sequence[Path]) -> None:
    panel_count = sum(is_video_path(path) or path.is_dir() for path in input_paths)
    if panel_count > MAX_PLOT_PANELS:
        raise InputError(
            f"--plot has a limit of {MAX_PLOT_PANELS} videos and directories, not {panel_count}"
        )
    validate_output_path("--plot", plot_path, input_paths, (".png", ".svg", ".pdf"))


def run_command(
    paths: Annotated[list[str], typer.Argument(help="Images, directories of images, and videos.")],
    method: Annotated[
        Method | None,
        typer.Option(
            help="The pixel classifier. Default: texture, or svm if the profile has none."
        ),
    ] = None,
    profile_name: ProfileOption = "colonoscope",
    start_text: Annotated[
        str, typer.Option("--from", metavar="TIME", help="The start time: seconds, or MM:SS.")
    ] = "",
    end_text: Annotated[
        str, typer.Option("--to", metavar="TIME", help="The end time: seconds, or MM:SS.")
    ] = "",
    segment_texts: Annotated[
        list[str] | None,
        typer.Option(
            "--segment",
            metavar="NAME=FROM-TO",
            help="Grade only these segments, separately and combined.",
        ),
    ] = None,
    segments_path: Annotated[
        Path | None, typer.Option("--segments", help="A CSV file: video,segment,from,to.")
    ] = None,
    pair_heads: Annotated[
        bool, typer.Option("--heads", help="Each pair of paths is the two heads of a capsule.")
    ] = False,
    area_text: Annotated[
        str | None,
        typer.Option("--area", metavar="X1,Y1,X2,Y2", help="The picture area. Default: detected."),
    ] = None,
    image_directory: Annotated[
        Path | None, typer.Option("--pictures", help="A directory for images of the dirty pixels.")
    ] = None,
    image_interval_s: Annotated[
        float, typer.Option("--every", min=0, help="Seconds of video between those images.")
    ] = 1,
    whole_screen: WholeScreenOption = False,
    plot_path: Annotated[
        Path | None, typer.Option("--plot", help="A plot of the grade over time: PNG, SVG or PDF.")
    ] = None,
    frames_path: Annotated[
        Path | None, typer.Option("--frames", help="A CSV file with one row per frame.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Measure the fraction of clean mucosa, and grade it from unacceptable (0) to good (3)."""
    input_paths = [Path(path) for path in paths]
    if pair_heads and len(paths) % 2:
        raise InputError(f"--heads takes the paths in pairs, but their number is {len(paths)}")
    if math.isnan(image_interval_s):
        raise InputError("--every must be a number of seconds, not nan")
    if plot_path:
        _validate_plot_path(plot_path, input_paths)
    validate_output_path("--pictures", image_directory, input_paths)
    validate_output_path(
        "--frames", frames_path, [segments_path] if segments_path else [], [".csv"]
    )
    check_output_path(frames_path, FRAMES_FORMAT)
    check_output_path(plot_path, PLOT_FORMAT)
    segments = _resolve_segments(
        input_paths, start_text, end_text, segment_texts or (), segments_path
    )
    area = None if area_text is None else _parse_area(area_text)
    recordings = [CleansingRecording(path, segments[path], area) for path in input_paths]
    grader = CleansingGrader(load_profile(profile_name), classify_scene, method)

    if image_directory:
        writer = ClassificationImageWriter(
            image_directory, grader, image_interval_s, area, whole_screen
        )
        measure_recordings(recordings, [grader], writer.write_frame)
        writer.flush_frames()
    else:
        measure_recordings(recordings, [grader], None)
    series = concatenate_series(
        [recording.series_by_method[grader.method] for recording in recordings]
    )
    if not series.frames:
        raise_read_errors(recordings)

    if frames_path:
        with stage_output(frames_path, FRAMES_FORMAT) as staged_path:
            write_measurements_csv(staged_path, series)
    if plot_path:
        # matplotlib is slow to import.
        from appliance.reports.cleansing_plot import write_grade_plot

        with stage_output(plot_path, PLOT_FORMAT) as staged_path:
            write_grade_plot(staged_path, recordings, grader.method)
    result = build_grading_result(paths, recordings, grader, pair_heads)
    if as_json:
        print(result.format_json())
    else:
        for table in build_grading_tables(result):
            print_table(table)
    raise_read_errors(recordings, "; the grades cover the readable input")
