"""A journal directory, one procedure's journal file, or an export bundle."""

from pathlib import Path

from appliance.common.errors import InputError
from appliance.endotest.annotations import AnnotationsByVideo
from appliance.endotest.formats.base import ReadOptions


def matches_path(path: Path) -> bool:
    """Return whether `path` is a SQLite file, a zip file, or a directory with a journal."""
    if path.is_dir():
        return any(
            any(directory.glob("procedure-*.sqlite")) for directory in (path, path / "journal")
        )
    return path.suffix.lower() in (".sqlite", ".zip")


def read_annotations(path: Path, options: ReadOptions) -> AnnotationsByVideo:
    """Return a video for each procedure in `path` that has frames, or for `options.procedure`."""
    # Importing the journal modules takes longer than scoring a CSV file.
    from appliance.endotest.journal_markers import extract_markers
    from appliance.endotest.journal_source import find_procedures

    if options.is_truth:
        raise InputError(f"{path} is not ground truth; if it is a zip file of labels, extract it")
    procedures = find_procedures(path)
    if options.procedure is not None:
        if options.procedure not in procedures:
            available = ", ".join(map(str, procedures))
            raise InputError(f"{path} has no procedure {options.procedure}; it has {available}")
        procedures = {options.procedure: procedures[options.procedure]}
    videos = {}
    for number, read_records in procedures.items():
        if markers := extract_markers(path, read_records, options.raw, options.min_score):
            videos[f"procedure-{number:06}" if len(procedures) > 1 else ""] = markers
    if not videos:
        raise InputError(f"{path} has no procedure with frames")
    return videos
