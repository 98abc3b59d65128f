"""The `replay` command."""

from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path
from typing import Annotated

import typer

from appliance.cli.common import (
    ConfigOption,
    ModelOption,
    SetOption,
    WholeScreenOption,
    track_progress,
)
from appliance.common.errors import InputError
from appliance.common.formatting import format_minutes_seconds
from appliance.detection.cascade import Cascade
from appliance.pipeline.sampling import create_cleansing_sampler
from appliance.procedure.commands import ScheduledCommand
from appliance.replay.batch import find_videos
from appliance.replay.runner import archive_previous_outputs, replay_frames
from appliance.replay.scheduled_commands import parse_scheduled_commands, validate_commands
from appliance.settings.parsing import read_settings
from appliance.settings.schema import Settings
from appliance.video.file_source import VideoFile
from appliance.video.frame import Frame

OutputDirectoryOption = Annotated[Path, typer.Option("--out", help="The output directory.")]
RealtimeOption = Annotated[
    bool,
    typer.Option("--realtime", help="Run at live speed, and skip frames if the detector is busy."),
]
MarkOption = Annotated[
    list[str] | None,
    typer.Option(
        "--mark", metavar="TIME=MARK", help="A procedure event, as from the pedal: 4:30=caecum."
    ),
]


def run_command(
    video: Annotated[Path, typer.Argument(help="A colonoscopy video, or a directory of videos.")],
    output_directory: OutputDirectoryOption,
    realtime: RealtimeOption = False,
    no_video: Annotated[bool, typer.Option("--no-video", help="Skip overlay.mp4.")] = False,
    whole_screen: WholeScreenOption = False,
    mark_arguments: MarkOption = None,
    model: ModelOption = None,
    config: ConfigOption = None,
    assignments: SetOption = None,
) -> None:
    """Analyse recorded videos. Writes overlay.mp4, markers.csv and journal/ for each."""
    model_assignment = [f"detection.model={model}"] if model else []
    settings = read_settings(config, [*(assignments or ()), *model_assignment])
    commands = parse_scheduled_commands(mark_arguments or ())
    if commands and video.is_dir():
        raise InputError("--mark applies to one video, not to a directory")
    videos = find_videos(video, output_directory) if video.is_dir() else {output_directory: video}
    errors = []
    for directory, path in videos.items():
        try:
            with VideoFile(path) as file:
                replay_and_report(
                    file,
                    file.fps,
                    file.duration_s,
                    settings,
                    directory,
                    realtime=realtime,
                    write_video=not no_video,
                    whole_screen=whole_screen,
                    commands=commands,
                )
        except InputError as error:
            errors.append(str(error))
    if errors:  # an invalid model gives the same message for every video
        raise InputError(". ".join(dict.fromkeys(errors)))


def replay_and_report(
    frames: Iterable[Frame],
    fps: float,
    duration_s: float | None,
    settings: Settings,
    output_directory: Path,
    *,
    realtime: bool,
    write_video: bool = True,
    whole_screen: bool = False,
    commands: Sequence[ScheduledCommand] = (),
) -> None:
    """Validate the inputs, run `replay_frames` with a progress bar, and print the statistics.

    `duration_s` is the length of the video if it is known, and the other parameters are those of
    `replay_frames`. `output_directory` is not changed unless the inputs are valid.
    """
    if output_directory.exists() and not output_directory.is_dir():
        raise InputError(f"--out {output_directory} is a file, not a directory")
    cascade = Cascade(settings.detection.model, settings.detection.runtime)
    sampler = create_cleansing_sampler(settings.cleansing.profile)
    validate_commands(commands, settings, duration_s)
    iterator = iter(frames)
    first_frame = next(iterator)
    if (area := settings.video.area) and not area.is_within(first_frame.bounds):
        size = f"{first_frame.width}×{first_frame.height}"
        raise InputError(f"video.area exceeds the {size} frame; {output_directory} was not written")

    output_directory.mkdir(parents=True, exist_ok=True)
    archive = archive_previous_outputs(output_directory)
    frames = track_progress(
        chain([first_frame], iterator), "Analysing", duration_s, lambda frame: frame.time_us / 1e6
    )
    try:
        statistics = replay_frames(
            frames,
            fps,
            cascade,
            settings,
            output_directory,
            realtime=realtime,
            write_video=write_video,
            whole_screen=whole_screen,
            sampler=sampler,
            commands=commands,
        )
    except InputError as error:
        raise InputError(f"{error}; the partial results are in {output_directory}") from error
    print(
        f"Frames: {statistics.frame_count},",
        f"analysed: {statistics.analysed_count} (on {cascade.model_info.runtime}),",
        f"markers: {len(statistics.track_ids)}, alerts: {statistics.alert_count}.",
        f"The results are in {output_directory}.",
    )
    for fault, time_us in statistics.feed_faults.items():
        start = format_minutes_seconds(time_us / 1e6)
        print(f"Warning: the video is faulty from {start}, so polyps can be missed ({fault}).")
    if archive:
        print(f"The previous results were moved to {archive}.")
