"""Options and helpers that the three cleansing commands have in common."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Annotated

import cv2
import typer

from appliance.cleansing.grader import CleansingGrader
from appliance.cleansing.recordings import CleansingRecording, RecordingFrame
from appliance.cli.common import track_progress
from appliance.common.errors import InputError, join_error_messages

ProfileOption = Annotated[
    str, typer.Option("--profile", help="colonoscope, capsule, or a file from cleansing-fit.")
]


def validate_output_path(
    option: str, path: Path | None, input_paths: Sequence[Path], suffixes: Sequence[str] = ()
) -> None:
    """Raise `InputError` if `path`, the value of `option`, lacks one of `suffixes` or is an input.

    An output within `input_paths` would overwrite an input, or become an input of the next run.
    """
    if path is None:
        return
    if suffixes and (path.suffix.lower() not in suffixes or path.is_dir()):
        raise InputError(f"{option} {path} must be a file that ends in {' or '.join(suffixes)}")
    if any(path.resolve().is_relative_to(input_path.resolve()) for input_path in input_paths):
        raise InputError(f"{option} {path} is an input, or inside one; choose another path")


def measure_recordings(
    recordings: Sequence[CleansingRecording],
    graders: Sequence[CleansingGrader],
    on_frame: Callable[[RecordingFrame], None] | None = None,
) -> None:
    """Measure `recordings` with `graders`, show progress, and pass each frame to `on_frame`."""
    cv2.setNumThreads(1)  # OpenCV's threads would compete with the decoder's.

    def iterate_progress() -> Iterator[float]:
        for index, recording in enumerate(recordings):
            for frame in recording.measure_frames(graders):
                if on_frame:
                    on_frame(frame)
                yield index + recording.progress

    for _ in track_progress(iterate_progress(), "Grading", len(recordings), float):
        pass


def raise_read_errors(recordings: Iterable[CleansingRecording], suffix: str = "") -> None:
    """Raise `InputError` with all read errors of `recordings` and `suffix`, if there are any."""
    errors = [error for recording in recordings for error in recording.errors]
    if errors:
        raise InputError(join_error_messages(errors) + suffix)
