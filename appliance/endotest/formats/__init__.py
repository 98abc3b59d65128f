"""Format detection for labels and markers. A new format is one module and a line in `FORMATS`."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import ParseError

from appliance.common.errors import InputError
from appliance.common.names import get_source_name
from appliance.common.tables import reject_workbook
from appliance.endotest.annotations import Annotations, AnnotationsByVideo
from appliance.endotest.formats import coco, cvat, frame_csv, intervals, journal, mot, voc, yolo
from appliance.endotest.formats.base import ReadOptions, is_table, list_entries

__all__ = ["LESION_TABLE_NAMES", "ReadOptions", "load_annotations"]


class AnnotationFormat(NamedTuple):
    """A format's `name` for error messages, its detection function and its reader."""

    name: str
    matches_path: Callable[[Path], bool]
    read_annotations: Callable[[Path, ReadOptions], AnnotationsByVideo]


# The first format that matches a path is used.
FORMATS = (
    AnnotationFormat("a journal", journal.matches_path, journal.read_annotations),
    AnnotationFormat("intervals", intervals.matches_path, intervals.read_annotations),
    AnnotationFormat("CSV", frame_csv.matches_path, frame_csv.read_annotations),
    AnnotationFormat("MOT", mot.matches_path, mot.read_annotations),
    AnnotationFormat("COCO", coco.matches_path, coco.read_annotations),
    AnnotationFormat("CVAT XML", cvat.matches_path, cvat.read_annotations),
    AnnotationFormat("VOC XML", voc.matches_path, voc.read_annotations),
    AnnotationFormat("YOLO text", yolo.matches_path, yolo.read_annotations),
)
LESION_TABLE_NAMES = ("lesions.csv", "lesion_info.csv")
SIDECAR_NAMES = (*LESION_TABLE_NAMES, "video_info.csv", "classes.txt", "train.txt", "readme.txt")
SEARCHED_SUFFIXES = (".csv", ".tsv", ".txt", ".json", ".xml", ".zip", ".sqlite", ".xlsx")
MAX_SEARCH_DEPTH = 3
PARSE_ERRORS = (ValueError, KeyError, TypeError, OverflowError, RecursionError, ParseError)


def load_annotations(
    path: Path, options: ReadOptions, depth: int = 0
) -> Iterator[tuple[str, Annotations]]:
    """Yield the name and annotations of each video in the file or directory `path`.

    `options` are passed to the readers. `depth` is the number of directories already descended.
    """
    if not path.exists():
        raise InputError(f"{path}: no such file or directory")
    file_format = next((candidate for candidate in FORMATS if candidate.matches_path(path)), None)
    if file_format:
        for video_name, annotations in _read_format(file_format, path, options).items():
            if path.name == "markers.csv" and annotations.covered_frames is None:
                annotations = _add_replay_coverage(annotations)
            yield video_name or get_source_name(path), annotations.rebase_frames(options.count_from)
    elif not path.is_dir():
        reject_workbook(path)
        raise InputError(_describe_unknown_file(path, options))
    elif not options.is_truth and (path / "markers.csv").is_file():  # a replay's output directory
        yield from load_annotations(path / "markers.csv", options)
    elif depth < MAX_SEARCH_DEPTH:
        for entry in list_entries(path):
            is_sidecar = entry.name.lower() in SIDECAR_NAMES
            if (entry.suffix.lower() in SEARCHED_SUFFIXES and not is_sidecar) or entry.is_dir():
                yield from load_annotations(entry, options, depth + 1)


def _add_replay_coverage(markers: Annotations) -> Annotations:
    """Return a replay's CSV `markers` with the analysed frames, which only its journal lists."""
    journal_path = markers.source.with_name("journal")
    if not journal_path.is_dir() or not journal.matches_path(journal_path):
        return markers
    recorded = journal.read_annotations(journal_path, ReadOptions()).get("")
    if recorded is None or recorded.kind != "debounced offline":
        return markers
    return replace(markers, covered_frames=recorded.covered_frames)


def _read_format(
    file_format: AnnotationFormat, path: Path, options: ReadOptions
) -> AnnotationsByVideo:
    try:
        return file_format.read_annotations(path, options)
    except PARSE_ERRORS as error:
        reason = f"{error} is missing" if isinstance(error, KeyError) else str(error)[:200]
        raise InputError(f"{path} cannot be read as {file_format.name}: {reason}") from error


def _describe_unknown_file(path: Path, options: ReadOptions) -> str:
    if not is_table(path):
        return f"{path} is not in a known format (for a screen recording, use read-markers first)"
    if not path.stat().st_size:
        return f"{path} is empty; it needs at least a header row"
    if options.is_truth:
        expected_columns = "frame,lesion,x1,y1,x2,y2 or lesion,from,to"
    else:
        expected_columns = "frame,x1,y1,x2,y2"
    return f"{path} has no header row with the columns {expected_columns}"
