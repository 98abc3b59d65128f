"""Normalization of video and lesion names, and their extraction from file paths."""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

from appliance.common.errors import InputError

VIDEO_SUFFIXES = (
    *(".mp4", ".mov", ".mkv", ".avi", ".mpg", ".mpeg", ".m4v", ".ts", ".mts", ".m2ts", ".wmv"),
    *(".webm", ".mxf", ".vob", ".dv", ".flv"),
)
# Default output names of labelling tools and detectors. They do not identify a video.
GENERIC_NAMES = {
    *("", "annotations", "det", "frame", "frames", "gt", "image", "images", "img", "img1"),
    *("instances_default", "journal", "labels", "markers", "obj_train_data", "truth"),
}
NUMBERED_NAME = re.compile(r"(|.*\D)(\d{1,12})")
DECIMAL_FRAME_NUMBER = re.compile(r"(?<![^_-])(\d+)\.0$")
# Roboflow renames `clip.mp4-0012.jpg` to `clip_mp4-0012_jpg.rf.HASH.jpg`, again on each re-upload.
ROBOFLOW_SUFFIX = re.compile(r"(?:_(?:jpe?g|png|bmp|webp|tiff?))*[._]rf[._][0-9a-z]{20,}.*", re.I)
ROBOFLOW_VIDEO_SUFFIX = re.compile(
    rf"_(?:{'|'.join(suffix[1:] for suffix in VIDEO_SUFFIXES)})(?=-\d+$)", re.I
)
# Label Studio prepends 8 hexadecimal digits to the base name of each file.
UPLOAD_PREFIX = re.compile(r"(?<![^/\\])([0-9a-f]{8})(?:-|__)(?=[^/\\]+$)")
FILE_SUFFIX = re.compile(r"\.[A-Za-z]\w{1,3}$")
INTEGER_NAME = re.compile(r"0*(\d+)(?:[.,]0+)?")


def normalize_name(name: str) -> str:
    """Return `name` with its Unicode form, letter case, spacing and number format normalized.

    macOS stores accents in decomposed form, and spreadsheets convert 007 to 7.
    """
    name = " ".join(unicodedata.normalize("NFKC", name).casefold().split()).rstrip(".")
    integer_match = INTEGER_NAME.fullmatch(name)
    return integer_match[1] if integer_match else name


def get_name_key(name: str) -> str:
    """Return the comparison key of `name`: its normalized form without a video file suffix."""
    name = normalize_name(name)
    if name.endswith(VIDEO_SUFFIXES):
        return normalize_name(name.rpartition(".")[0])
    return name


def get_source_name(path: Path) -> str:
    """Return the name of the video or system that `path` describes.

    A generic name, as in `clip/markers.csv`, is replaced by that of a parent directory.
    """
    path = path.absolute()
    names = [path.name if path.is_dir() else path.stem, path.parent.name, path.parent.parent.name]
    return next((name for name in names if name.casefold() not in GENERIC_NAMES), names[0])


def strip_upload_prefixes(file_names: Sequence[str]) -> list[str]:
    """Return `file_names` without Label Studio's random prefixes.

    A date or a video id has the same form, but is decimal or is shared by a video's frames.
    """
    prefixes = [match[1] for match in map(UPLOAD_PREFIX.search, file_names) if match]
    if 2 * len(set(prefixes)) <= len(prefixes) or all(map(str.isdigit, prefixes)):
        return list(file_names)
    return [UPLOAD_PREFIX.sub("", file_name) for file_name in file_names]


def match_frame_name(base_name: str) -> re.Match[str] | None:
    """Return a match of the prefix and the frame number in the file name `base_name`, or None."""
    stem = FILE_SUFFIX.sub("", base_name)
    if ".rf." in stem:
        stem = ROBOFLOW_VIDEO_SUFFIX.sub("", ROBOFLOW_SUFFIX.sub("", stem))
    if stem.endswith(".0"):
        stem = DECIMAL_FRAME_NUMBER.sub(r"\1", stem)
    return NUMBERED_NAME.fullmatch(stem)


def parse_frame_file_names(file_names: Sequence[str], source: Path) -> list[tuple[str, int]]:
    """Return the video name and frame number of each of `file_names`, which are from `source`.

    Two names for one frame, such as augmented copies, raise `InputError`.
    """
    names_by_location: dict[tuple[str, int], str] = {}
    for file_name, stripped_name in zip(file_names, strip_upload_prefixes(file_names), strict=True):
        location = parse_frame_file_name(stripped_name, source)
        if location in names_by_location:
            raise InputError(
                f"{source}: {names_by_location[location]!r} and {file_name!r} have the same frame"
                " number; export each frame once, without augmentation"
            )
        names_by_location[location] = file_name
    return list(names_by_location)


def parse_frame_file_name(file_name: str, source: Path) -> tuple[str, int]:
    """Return the video name and frame number in a `file_name` such as `clip/frame_12.txt`.

    The video name is empty if `file_name` has only generic parts. `source` is the file or
    directory to name in an error message.
    """
    directory, _, base_name = file_name.replace("\\", "/").rpartition("/")
    name_match = match_frame_name(base_name)
    if not name_match:
        raise InputError(f"{source}: the name {file_name!r} does not end in a frame number")
    return _get_video_name(directory, name_match[1]), int(name_match[2])


@lru_cache  # all frames of a video have the same arguments
def _get_video_name(directory: str, prefix: str) -> str:
    names = (prefix.rstrip("_-. "), *reversed(directory.split("/")))
    return next((name for name in names if name.casefold() not in GENERIC_NAMES), "")
