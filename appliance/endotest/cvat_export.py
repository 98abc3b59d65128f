"""Export of markers as the tracks of a "CVAT for video 1.1" file."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

import numpy as np

from appliance.common.arrays import FloatArray, IntArray, group_indices
from appliance.common.errors import InputError
from appliance.endotest.annotations import Annotations
from appliance.endotest.reference import convert_to_pixels

CVAT_LABEL = "polyp"
EDGE_ATTRIBUTES = ("xtl", "ytl", "xbr", "ybr")


def format_cvat_xml(
    markers: Annotations, frame_count: int | None, size_wh: tuple[int, int] | None
) -> str:
    """Return the XML text for `markers`, in a video of `frame_count` frames at `size_wh`.

    Markers that have no box, or that do not fit the video, raise `InputError`.
    """
    if not markers.has_box.all():
        raise InputError(f"{markers.source} has markers with no box")
    if frame_count and (markers.frame >= frame_count).any():
        raise InputError(
            f"{markers.source} has a marker on frame {markers.frame.max()}, but the video has"
            f" {frame_count} frames"
        )
    markers = convert_to_pixels(markers, size_wh)
    root = Element("annotations")
    _add_text_elements(root, version="1.1")
    task = SubElement(SubElement(root, "meta"), "task")
    _add_text_elements(task, mode="interpolation")
    if frame_count:
        _add_text_elements(task, size=frame_count, start_frame=0, stop_frame=frame_count - 1)
    _add_text_elements(SubElement(SubElement(task, "labels"), "label"), name=CVAT_LABEL)
    if size_wh:
        _add_text_elements(SubElement(task, "original_size"), width=size_wh[0], height=size_wh[1])
    for track_id, rows in enumerate(_split_tracks(markers)):
        track = SubElement(root, "track", id=str(track_id), label=CVAT_LABEL, source="auto")
        frames = markers.frame[rows].tolist()
        next_frames = [*frames[1:], frame_count]
        for frame, next_frame, xyxy in zip(frames, next_frames, markers.xyxy[rows], strict=True):
            _add_box(track, frame, xyxy, is_outside=False)
            if next_frame != frame + 1:  # without this keyframe, CVAT would continue the box
                _add_box(track, frame + 1, xyxy, is_outside=True)
    indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, "unicode")}\n'


def _add_text_elements(parent: Element, **values_by_tag: object) -> None:
    for tag, value in values_by_tag.items():
        SubElement(parent, tag).text = str(value)


def _add_box(track: Element, frame: int, xyxy: FloatArray, is_outside: bool) -> None:
    attributes = {
        "frame": str(frame),
        "outside": "1" if is_outside else "0",
        "occluded": "0",
        "keyframe": "1",
        "z_order": "0",
    }
    for name, edge in zip(EDGE_ATTRIBUTES, xyxy, strict=True):
        attributes[name] = f"{edge:.2f}"
    SubElement(track, "box", attributes)


def _split_tracks(markers: Annotations) -> list[IntArray]:
    """Return the row indices of each CVAT track, in frame order.

    A track has at most one box per frame, so further boxes of the same name form further tracks.
    """
    tracks = []
    for rows in group_indices(markers.name).values():
        rows = rows[np.argsort(markers.frame[rows], kind="stable")]
        frames = markers.frame[rows]
        indices_in_frame = np.arange(len(rows)) - np.searchsorted(frames, frames)
        tracks += [rows[indices_in_frame == index] for index in range(indices_in_frame.max() + 1)]
    return tracks
