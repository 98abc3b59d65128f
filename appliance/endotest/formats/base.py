"""The options and file helpers that the format readers share."""

from dataclasses import dataclass, field
from pathlib import Path

from appliance.common.input_limits import read_text

HEAD_CHARACTERS = 4096
TABLE_SUFFIXES = (".csv", ".tsv", ".txt")
IGNORED_PREFIXES = (".", "~$", "__MACOSX")

# For each COCO image id, its video name and frame number in every ground-truth file that uses it.
CocoImageIndex = dict[int | str, list[tuple[str, int]]]


@dataclass(frozen=True)
class ReadOptions:
    """Options for `load_annotations`.

    Attributes:
        is_truth: Whether the source is ground truth instead of a system's markers.
        count_from: The first frame's number, for the formats that do not define it.
        procedure: The only procedure to read from a journal or bundle.
        labels: The classes that count as lesions. Empty means all.
        raw: Whether to read a journal's detections instead of its displayed markers.
        min_score: The minimum score of those detections. None means the recorded `mark_score`.
        coco_images: Filled in when COCO ground truth is read, because COCO results refer to its
            image ids.
    """

    is_truth: bool = False
    count_from: int | None = None
    procedure: int | None = None
    labels: tuple[str, ...] = ()
    raw: bool = False
    min_score: float | None = None
    coco_images: CocoImageIndex = field(default_factory=dict)


def list_entries(directory: Path) -> list[Path]:
    """Return the sorted entries of `directory`, without hidden files and spreadsheet lock files."""
    names = sorted(entry.name for entry in directory.iterdir())
    return [directory / name for name in names if not name.startswith(IGNORED_PREFIXES)]


def is_table(path: Path) -> bool:
    """Return whether `path` is a file with the suffix of a text table."""
    return path.suffix.lower() in TABLE_SUFFIXES and path.is_file()


def read_head(path: Path) -> str:
    """Return the start of the text file `path`, without leading whitespace."""
    return read_text(path, HEAD_CHARACTERS).lstrip()
