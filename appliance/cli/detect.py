"""`endowatch detect`: polyp detection in still images."""

import csv
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from appliance.cli.common import ConfigOption, ModelOption, SetOption, track_progress
from appliance.common.errors import InputError, join_error_messages
from appliance.common.output_files import OutputFormat, check_output_path, stage_output
from appliance.common.spreadsheet import escape_formula
from appliance.detection.cascade import Cascade
from appliance.detection.detector_pool import map_with_detectors
from appliance.settings.parsing import read_settings
from appliance.video.frame import Frame
from appliance.video.image_files import find_images, read_image
from appliance.video.picture_area import get_still_image_area

MIN_SCORE_FLOOR = 0.001  # the decoder cannot take the logit of 0
CSV_HEADER = ("file", "x1", "y1", "x2", "y2", "score")
CSV_FORMAT = OutputFormat("detect", rb"^file,x1,y1,x2,y2,score\r?\n")

CsvRow = tuple[str | float, ...]


def run_command(
    paths: Annotated[list[Path], typer.Argument(help="Images, or directories of images.")],
    output_path: Annotated[Path, typer.Option("--out", help="The CSV file to write.")],
    min_score: Annotated[
        float | None,
        typer.Option(
            min=0, max=1, help="The lowest score to list. Default: the preset's marker threshold."
        ),
    ] = None,
    model: ModelOption = None,
    config_file: ConfigOption = None,
    assignments: SetOption = None,
) -> None:
    """Find polyps in still images or whole screens. Writes file,x1,y1,x2,y2,score."""
    settings = read_settings(config_file, assignments or ())
    image_paths = find_images(paths)
    check_output_path(output_path, CSV_FORMAT)
    cascade = Cascade(model or settings.detection.model, settings.detection.runtime)
    if min_score is None:
        min_score = settings.detection.build_debouncer_config(
            cascade.detector.card.thresholds
        ).mark_score
    threshold = max(min_score, MIN_SCORE_FLOOR)

    def detect_rows(thread_cascade: Cascade, image: tuple[Path, Frame]) -> list[CsvRow]:
        path, frame = image
        area = get_still_image_area(frame, settings.video.area)
        detections = thread_cascade.detect(frame, area, threshold)
        return [(escape_formula(str(path)), *box, score) for box, score in detections]

    errors: list[str] = []
    rows: list[CsvRow] = []
    for image_rows in map_with_detectors(detect_rows, _read_images(image_paths, errors), cascade):
        rows += image_rows
    image_count = len(image_paths) - len(errors)
    if image_count:
        _write_csv(output_path, rows)
    if errors:
        message = join_error_messages(errors)
        if image_count:
            message += f"; the results for the other {image_count} are in {output_path}"
        raise InputError(message)
    print(f"Images: {image_count}, detections: {len(rows)}. The results are in {output_path}.")


def _read_images(paths: list[Path], errors: list[str]) -> Iterator[tuple[Path, Frame]]:
    """Yield each readable image, and append a message to `errors` for each other one."""
    for path in track_progress(paths, "Analysing", len(paths)):
        try:
            yield path, read_image(path)
        except (InputError, OSError) as error:
            errors.append(str(error))


def _write_csv(path: Path, rows: list[CsvRow]) -> None:
    with (
        stage_output(path, CSV_FORMAT) as staged_path,
        staged_path.open("w", newline="", encoding="utf-8", errors="surrogateescape") as file,
    ):
        csv.writer(file).writerows([CSV_HEADER, *rows])
