"""The REAL-Colon layout: a Pascal VOC file per frame, and frame rates in `video_info.csv`."""

import re
from collections import defaultdict
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from appliance.common.arrays import sort_unique
from appliance.common.errors import InputError
from appliance.common.input_limits import read_bytes
from appliance.common.names import get_name_key, parse_frame_file_names
from appliance.common.tables import read_table
from appliance.endotest.annotations import (
    AnnotationRow,
    Annotations,
    AnnotationsByVideo,
    parse_finite,
)
from appliance.endotest.formats.base import ReadOptions, list_entries, read_head
from appliance.endotest.shapes import compute_rotated_bounds

ROOT_TAG = re.compile(r"<annotation[\s>/]")
BOX_TAGS = ("xmin", "ymin", "xmax", "ymax")


def matches_path(path: Path) -> bool:
    """Return whether `path` is a directory whose first XML file is a VOC annotation."""
    if not path.is_dir():
        return False
    files = _list_xml_files(path)
    return bool(files and ROOT_TAG.search(read_head(files[0])))


def read_annotations(path: Path, options: ReadOptions) -> AnnotationsByVideo:
    """Return the videos in the directory `path`. No `options` apply to this format."""
    rows: dict[str, list[AnnotationRow]] = defaultdict(list)
    frames: dict[str, list[int]] = defaultdict(list)
    sizes: dict[str, tuple[int, int] | None] = {}
    files = _list_xml_files(path)
    locations = parse_frame_file_names([file.name for file in files], path)
    for file, (video_name, frame) in zip(files, locations, strict=True):
        frames[video_name].append(frame)
        content = read_bytes(file)
        # Most frames have no lesion, and parsing their files would dominate the run time.
        if video_name in sizes and b"<object" not in content and b"</annotation>" in content:
            continue
        try:
            root = ElementTree.fromstring(content)
            sizes[video_name] = _parse_resolution(root)
            rows[video_name] += [_parse_object(frame, element) for element in root.iter("object")]
        except (ValueError, ElementTree.ParseError) as error:
            raise InputError(f"{file} cannot be read as VOC XML: {error}") from error
    frame_rates = _read_frame_rates(path)
    return {
        video_name: Annotations.from_rows(
            path,
            rows[video_name],
            covered_frames=sort_unique(np.array(frame_numbers)),
            size_wh=sizes[video_name],
            fps=frame_rates.get(get_name_key(video_name)),
            has_ambiguous_base=True,
        )
        for video_name, frame_numbers in frames.items()
    }


def _list_xml_files(directory: Path) -> list[Path]:
    return [file for file in list_entries(directory) if file.name.lower().endswith(".xml")]


def _parse_resolution(root: ElementTree.Element) -> tuple[int, int] | None:
    width = int(parse_finite(root.findtext("size/width") or 0))
    height = int(parse_finite(root.findtext("size/height") or 0))
    return (width, height) if width and height else None


def _parse_object(frame: int, element: ElementTree.Element) -> AnnotationRow:
    xyxy = [parse_finite(element.findtext(f"bndbox/{tag}")) for tag in BOX_TAGS]
    # CVAT writes the unrotated box, and its angle as an attribute.
    angle_text = element.findtext("attributes/attribute[name='rotation']/value")
    bounds = compute_rotated_bounds(xyxy, parse_finite(angle_text or 0))
    lesion_name = element.findtext("unique_id", "").strip()
    return AnnotationRow(frame, bounds, lesion_name, label=element.findtext("name", "").strip())


def _read_frame_rates(directory: Path) -> dict[str, float]:
    """Return the frame rates, by name key, from the `video_info.csv` nearest to `directory`."""
    for search_directory in (directory, *directory.absolute().parents[:2]):
        path = search_directory / "video_info.csv"
        if path.is_file():
            table = read_table(path, "video", "fps")
            rows = zip(table.get_strings("video"), table.parse_numbers("fps").tolist(), strict=True)
            return {get_name_key(video_name): fps for video_name, fps in rows if fps > 0}
    return {}
