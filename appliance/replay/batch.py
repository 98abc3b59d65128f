"""Finds the videos of a directory, and assigns an output directory to each."""

from pathlib import Path

from appliance.common.errors import InputError
from appliance.common.names import VIDEO_SUFFIXES


def find_videos(input_directory: Path, output_directory: Path) -> dict[Path, Path]:
    """Return the videos under `input_directory`, each by its directory under `output_directory`.

    That directory has the video's relative path without the suffix, which is how `score` finds it.
    Hidden files and the `overlay.mp4` of earlier replays are skipped.

    Raises:
        InputError: There is no video, or two videos differ only in their suffix.
    """
    videos: dict[Path, Path] = {}
    for path in sorted(input_directory.rglob("*")):
        relative_path = path.relative_to(input_directory)
        is_hidden = any(part.startswith(".") for part in relative_path.parts)
        is_output = path.name == "overlay.mp4" and path.with_name("journal").is_dir()
        if path.suffix.lower() not in VIDEO_SUFFIXES or is_hidden or is_output or path.is_dir():
            continue
        directory = output_directory / relative_path.with_suffix("")
        if directory in videos:
            raise InputError(
                f"{videos[directory]} and {path} have the same output directory; rename one"
            )
        videos[directory] = path
    if not videos:
        suffixes = ", ".join(sorted(VIDEO_SUFFIXES))
        raise InputError(f"{input_directory} contains no videos ({suffixes})")
    return videos
