"""Lookup of the image or recording that a label file refers to."""

import os
from collections import defaultdict
from contextlib import suppress
from functools import cached_property
from itertools import takewhile
from operator import eq
from pathlib import Path, PurePosixPath

from appliance.common.errors import InputError
from appliance.common.names import (
    GENERIC_NAMES,
    VIDEO_SUFFIXES,
    get_name_key,
    parse_frame_file_name,
    strip_upload_prefixes,
)
from appliance.video.image_files import IMAGE_SUFFIXES


def get_media_directory(labels: Path) -> Path:
    """Return the directory to search for the images of the label file or directory `labels`.

    Labelling tools put the image directory next to the label directory.
    """
    directory = (labels if labels.is_dir() else labels.parent).absolute()
    is_label_directory = directory.name.casefold() in GENERIC_NAMES or directory.name.endswith(
        "_annotations"
    )
    return directory.parent if is_label_directory else directory


class MediaIndex:
    """The images and recordings below `directory`, except `excluded`. It is scanned lazily."""

    def __init__(self, directory: Path, excluded: Path) -> None:
        self.directory, self._excluded = directory.absolute(), excluded.absolute()

    @cached_property
    def _files(self) -> list[Path]:
        files = []
        for parent, subdirectories, names in os.walk(self.directory):
            subdirectories[:] = (
                entry
                for entry in subdirectories
                if entry[0] != "." and Path(parent, entry) != self._excluded
            )
            files += [Path(parent, name) for name in names if name[0] != "."]
        return sorted(files)

    @cached_property
    def _by_name(self) -> dict[str, list[Path]]:
        images = defaultdict(list)
        for file in self._files:
            if file.suffix.lower() in IMAGE_SUFFIXES:
                images[get_name_key(file.stem)].append(file)
        return images

    @cached_property
    def _by_video(self) -> dict[str, dict[int, list[Path]]]:
        videos: dict[str, dict[int, list[Path]]] = defaultdict(lambda: defaultdict(list))
        files = [file for same_name_files in self._by_name.values() for file in same_name_files]
        for file, name in zip(files, strip_upload_prefixes(list(map(str, files))), strict=True):
            with suppress(InputError):  # an image without a number is not a frame
                video, frame_number = parse_frame_file_name(name, self.directory)
                videos[get_name_key(video)][frame_number].append(file)
        return videos

    def find_recording(self, video: str, labels: Path) -> Path | None:
        """Return the recording named `video` that is nearest to the file `labels`, if any."""
        videos = (file for file in self._files if file.suffix.lower() in VIDEO_SUFFIXES)
        return _select_nearest(
            [file for file in videos if get_name_key(file.stem) == get_name_key(video)], labels
        )

    def find_image(self, name: str, labels: Path) -> Path | None:
        """Return the image that the file `labels` calls `name`, which may be a foreign path."""
        label_path = PurePosixPath(name.replace("\\", "/"))
        if (direct_path := self.directory / label_path).is_file():
            return direct_path
        files = self._by_name.get(get_name_key(label_path.stem), [])
        match_lengths = {
            entry: _count_common_prefix(entry.parts[::-1], label_path.parts[::-1])
            for entry in files
        }
        longest_match = max(match_lengths.values(), default=0)
        return _select_nearest(
            [file for file in files if match_lengths[file] == longest_match], labels
        )

    def find_numbered_images(self, video: str, labels: Path) -> dict[int, Path]:
        """Return the images of `video` that are nearest to `labels`, by frame number."""
        frames = self._by_video.get(get_name_key(video), {})
        return {
            frame_number: file
            for frame_number, files in frames.items()
            if (file := _select_nearest(files, labels))
        }


def _count_common_prefix(first_parts: tuple[str, ...], second_parts: tuple[str, ...]) -> int:
    """Return the number of leading path components that are equal."""
    return sum(takewhile(bool, map(eq, first_parts, second_parts)))


def _select_nearest(files: list[Path], labels: Path) -> Path | None:
    if len(files) < 2:
        return next(iter(files), None)
    match_lengths = {
        entry: _count_common_prefix(entry.parts, labels.absolute().parts) for entry in files
    }
    first, second, *_ = sorted(files, key=lambda file: -match_lengths[file])
    if match_lengths[first] == match_lengths[second]:
        raise InputError(
            f"{labels} matches both {first} and {second}; specify --pictures DIRECTORY"
        )
    return first
