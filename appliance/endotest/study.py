"""The labelled videos of a study, read from one file, a directory or a manifest."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from appliance.common.errors import InputError
from appliance.common.input_limits import MAX_FRAMES
from appliance.common.names import VIDEO_SUFFIXES, get_name_key, get_source_name
from appliance.common.tables import InputTable, find_header, read_table
from appliance.endotest.annotations import Annotations
from appliance.endotest.class_filter import filter_classes
from appliance.endotest.formats import LESION_TABLE_NAMES, intervals, load_annotations
from appliance.endotest.formats.base import CocoImageIndex, ReadOptions, is_table, list_entries
from appliance.endotest.video_metadata import VideoProbe, VideoProperties, parse_resolution

SET_NAMES = ("clips", "procedures")
# The ENDOTEST paper calls its two sets "validation" and "performance".
SET_ALIASES = {
    **dict.fromkeys(("clips", "clip", "validation"), "clips"),
    **dict.fromkeys(("procedures", "procedure", "performance"), "procedures"),
}
MANIFEST_NAME = "study.csv"


@dataclass(frozen=True, eq=False)
class LabelledVideo:
    """A video's ground truth and metadata.

    Attributes:
        name: The name by which markers are matched to the video.
        truth: The labels.
        properties: The properties that the user specified.
        probe: The video file, if one was found.
        set_name: One of `SET_NAMES`, or None.
    """

    name: str
    truth: Annotations
    properties: VideoProperties
    probe: VideoProbe | None = None
    set_name: str | None = None


@dataclass(frozen=True, eq=False)
class Study:
    """Labelled `videos`, the path of their `lesion_table`, and the ids of their `coco_images`."""

    videos: list[LabelledVideo]
    lesion_table: Path | None = None
    coco_images: CocoImageIndex = field(default_factory=dict)


def read_study(
    path: Path,
    properties: VideoProperties,
    warnings: list[str],
    *,
    labels: Sequence[str] = (),
    count_from: int | None = None,
    labelled_only: bool = False,
) -> Study:
    """Return the study at `path`.

    Args:
        path: One video's labels, a study directory, or a manifest.
        properties: The defaults for every video. A manifest overrides them.
        warnings: Receives the assumptions made about the input.
        labels: The classes that count as lesions. Empty means all.
        count_from: The first frame's number, for the formats that do not define it.
        labelled_only: Whether to ignore a video file without labels instead of rejecting it.
    """
    options = ReadOptions(is_truth=True, count_from=count_from)
    if path.is_dir():
        path = _find_entry([path], (MANIFEST_NAME,)) or path
    if is_table(path) and find_header(path, "video", "truth"):
        videos = list(_read_manifest(path, properties, options))
        table_directories = [path.parent]
    else:
        videos = _discover_videos(path, properties, options)
        table_directories = [path] if path.is_dir() else []
        if path.name.endswith("_annotations"):  # one video of REAL-Colon
            table_directories.append(path.absolute().parent)
        if path.is_dir() and not labelled_only:
            _reject_unlabelled_videos(path, videos)
    if not videos:
        raise InputError(f"{path} has no labels in a known format")
    _reject_duplicate_videos(videos)
    for video in videos:
        warnings += video.truth.warnings
    truths = filter_classes([video.truth for video in videos], labels, warnings)
    return Study(
        [replace(video, truth=truth) for video, truth in zip(videos, truths, strict=True)],
        _find_entry(table_directories, LESION_TABLE_NAMES),
        options.coco_images,
    )


def _find_entry(directories: Sequence[Path], names: Sequence[str]) -> Path | None:
    """Return the first entry of `directories` that has one of the lower-case `names`."""
    for directory in directories:
        for entry in list_entries(directory):
            if entry.name.lower() in names:
                return entry
    return None


def _has_video_suffix(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES


def _find_video_file(video_name: str, labels_path: Path) -> VideoProbe | None:
    """Search beside `labels_path`, then in and beside a parent directory named `video_name`."""
    labels_path = labels_path.absolute()
    video_key = get_name_key(video_name)
    named_parents = [
        parent for parent in labels_path.parents[:2] if get_name_key(parent.name) == video_key
    ]
    grandparents = [parent.parent for parent in named_parents]
    for directory in (labels_path.parent, *named_parents, *grandparents):
        for file in list_entries(directory):
            if _has_video_suffix(file) and get_name_key(file.stem) == video_key:
                return VideoProbe(file)
    return None


def _discover_videos(
    path: Path, properties: VideoProperties, options: ReadOptions
) -> list[LabelledVideo]:
    truths = list(load_annotations(path, options))
    lesion_table = path / LESION_TABLE_NAMES[0]
    if not truths and intervals.matches_path(lesion_table):  # the table is also the labels
        truths = list(load_annotations(lesion_table, options))
    videos = []
    for name, truth in truths:
        relative_parts = truth.source.relative_to(path).parts
        set_name = SET_ALIASES.get(relative_parts[0].lower()) if relative_parts else None
        probe = _find_video_file(name, truth.source)
        videos.append(LabelledVideo(name, truth, properties, probe, set_name))
    return videos


def _reject_unlabelled_videos(study_directory: Path, videos: Sequence[LabelledVideo]) -> None:
    labelled_keys = {get_name_key(video.name) for video in videos}
    set_directories = [
        entry for entry in list_entries(study_directory) if entry.name.lower() in SET_ALIASES
    ]
    for directory in (study_directory, *set_directories):
        for file in list_entries(directory):
            if _has_video_suffix(file) and get_name_key(file.stem) not in labelled_keys:
                raise InputError(f"{file} has no labels; to exclude it, specify --labelled-only")


def _reject_duplicate_videos(videos: Sequence[LabelledVideo]) -> None:
    videos_by_key: dict[str, LabelledVideo] = {}
    for video in videos:
        first = videos_by_key.setdefault(get_name_key(video.name), video)
        if first is not video:
            raise InputError(
                f"{first.truth.source} and {video.truth.source} both label {video.name}"
            )


def _parse_manifest_properties(
    table: InputTable, defaults: VideoProperties
) -> list[VideoProperties]:
    """Return the properties of each row, with `defaults` for empty cells."""
    frame_rates, frame_counts = table.parse_numbers("fps"), table.parse_numbers("frames")
    table.reject_rows(frame_rates <= 0, "fps", "is not a frame rate")
    is_invalid = (frame_counts < 1) | (frame_counts > MAX_FRAMES) | (frame_counts % 1 > 0)
    table.reject_rows(is_invalid, "frames", f"is not a frame count from 1 to {MAX_FRAMES:,}")
    rows = zip(frame_rates, frame_counts, table.get_strings("resolution"), strict=True)
    return [
        VideoProperties(
            float(fps) if fps > 0 else defaults.fps,
            int(frame_count) if frame_count > 0 else defaults.frame_count,
            parse_resolution(resolution) if resolution else defaults.size_wh,
        )
        for fps, frame_count, resolution in rows
    ]


def _read_manifest(
    manifest: Path, defaults: VideoProperties, options: ReadOptions
) -> Iterator[LabelledVideo]:
    table = read_table(manifest, "video", "truth")
    properties = _parse_manifest_properties(table, defaults)
    truths_by_path: dict[Path, dict[str, Annotations]] = {}
    rows = zip(*map(table.get_strings, ("video", "truth", "set")), strict=True)
    for row_index, (video_cell, truth_cell, set_cell) in enumerate(rows):
        if not video_cell or not truth_cell:
            table.reject_row(row_index, "video", "has no labels: each row needs video and truth")
        if set_cell and set_cell.lower() not in SET_ALIASES:
            table.reject_row(row_index, "set", "is neither clips nor procedures")
        video_path = manifest.parent / video_cell.replace("\\", "/")
        truth_path = manifest.parent / truth_cell.replace("\\", "/")
        name = get_source_name(video_path) if _has_video_suffix(video_path) else video_cell
        if truth_path not in truths_by_path:
            truths_by_path[truth_path] = {
                get_name_key(truth_name): truth
                for truth_name, truth in load_annotations(truth_path, options)
            }
        truth = _select_truth(truths_by_path[truth_path], name, truth_path)
        if truth is None:
            table.reject_row(row_index, "video", f"has no labels in {truth_path}")
        if _has_video_suffix(video_path) and video_path.is_file():
            probe: VideoProbe | None = VideoProbe(video_path)
        else:
            probe = _find_video_file(name, truth_path)
        set_name = SET_ALIASES.get(set_cell.lower())
        yield LabelledVideo(name, truth, properties[row_index], probe, set_name)


def _select_truth(
    truths_by_key: dict[str, Annotations], video_name: str, truth_path: Path
) -> Annotations | None:
    """Return the labels of `video_name`, or the only labels if no `video` column names them."""
    if truth := truths_by_key.get(get_name_key(video_name)):
        return truth
    if len(truths_by_key) != 1 or (is_table(truth_path) and find_header(truth_path, "video")):
        return None
    return next(iter(truths_by_key.values()))
