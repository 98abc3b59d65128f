"""CVAT XML 1.1 for video or for images, exported from a job, a task or a project."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from xml.etree.ElementTree import Element, fromstring

import numpy as np

from appliance.common.arrays import sort_unique
from appliance.common.errors import InputError
from appliance.common.input_limits import MAX_FRAMES, read_bytes
from appliance.common.names import parse_frame_file_names
from appliance.endotest.annotations import (
    NO_BOX,
    AnnotationRow,
    Annotations,
    AnnotationsByVideo,
    check_frame_range,
    parse_finite,
)
from appliance.endotest.formats.base import ReadOptions
from appliance.endotest.shape_linking import link_shapes
from appliance.endotest.shapes import compute_rotated_bounds

LESION_ATTRIBUTES = ("lesion", "lesion_id", "unique_id")


def matches_path(path: Path) -> bool:
    """Return whether `path` is an XML file."""
    return path.suffix.lower() == ".xml" and path.is_file()


def read_annotations(path: Path, options: ReadOptions) -> AnnotationsByVideo:
    """Return the videos of each task in `path`, as ground truth if `options.is_truth` is set."""
    root = fromstring(read_bytes(path))
    if root.tag != "annotations":
        raise ValueError("it has no <annotations>; for VOC files, specify their directory")
    if project_tasks := root.findall("meta/project/tasks/task"):
        return _read_project(path, root, project_tasks, options)
    tasks = root.findall("meta/task") + root.findall("meta/job")
    task = tasks[0] if tasks else Element("task")
    size = root.find("meta//original_size")
    return _read_task(path, task, list(root), size, 0, options)


def _read_project(
    path: Path, root: Element, tasks: list[Element], options: ReadOptions
) -> AnnotationsByVideo:
    # Within each subset of a project, frame numbers continue from one task to the next.
    frame_offsets = dict.fromkeys((task.findtext("subset") for task in tasks), 0)
    videos: AnnotationsByVideo = {}
    for task in tasks:
        elements = [element for element in root if element.get("task_id") == task.findtext("id")]
        subset = task.findtext("subset")
        frames = _parse_frame_range(path, task)
        size = task.find("original_size")
        task_videos = _read_task(path, task, elements, size, frame_offsets[subset], options)
        for video_name, annotations in task_videos.items():
            name = video_name or task.findtext("name", "")
            if name in videos:
                raise ValueError(f"two tasks are named {name}, or have images of that video")
            videos[name] = annotations
        frame_offsets[subset] += frames.start + frames.step * len(frames)
    return videos


def _parse_frame_range(path: Path, task: Element) -> range:
    first = int(task.findtext("start_frame") or 0)
    last = int(task.findtext("stop_frame") or first + int(task.findtext("size") or 0) - 1)
    check_frame_range(path, first, last)
    step_match = re.search(r"step\s*=\s*(\d+)", task.findtext("frame_filter") or "")
    return range(first, last + 1, int(step_match[1]) if step_match else 1)


def _read_task(
    path: Path,
    task: Element,
    elements: list[Element],
    size: Element | None,
    frame_offset: int,
    options: ReadOptions,
) -> AnnotationsByVideo:
    """Return the task's videos. The name is empty unless its images are from several videos."""
    frames = _parse_frame_range(path, task)
    images = [element for element in elements if element.tag == "image"]
    tracks = [element for element in elements if element.tag == "track"]
    images_by_id: dict[int, Element] = {}
    for image in images:
        first_image = images_by_id.setdefault(int(image.attrib["id"]) - frame_offset, image)
        if first_image is not image:  # a project can list one task's image in several subsets
            first_image.extend(image)
    images = list(images_by_id.values())
    images_by_video = {} if tracks else _group_images_by_name(path, images)
    if not images_by_video or list(images_by_video.values()) == [images_by_id]:
        track_rows, warnings = _read_tracks(path, tracks, frames, frame_offset, options.is_truth)
        if not images_by_video and any(image.get("name") for image in images):
            warnings.append(
                f"{path}: the image names have no unique frame numbers, so the frames are assumed"
                " to be in the order of the image ids."
            )
        annotations = _build_annotations(path, images_by_id, track_rows, frames, size)
        return {"": replace(annotations, warnings=tuple(warnings))}
    videos = {}
    is_multi_video = len(images_by_video) > 1
    for video_name, images_by_frame in images_by_video.items():
        annotations = _build_annotations(path, images_by_frame, [], frames, size)
        annotations = replace(annotations, has_ambiguous_base=True, is_multi_video=is_multi_video)
        is_one_based = min(images_by_frame) == 1 and max(images_by_frame) == len(images_by_frame)
        if is_one_based and options.count_from is None:
            warning = (
                f"{path}: the images are numbered 1 to {len(images_by_frame)}, so image 1 is"
                " assumed to be the first frame. Otherwise, specify --count-from 0."
            )
            annotations = replace(annotations.rebase_frames(1), warnings=(warning,))
        videos[video_name if is_multi_video else ""] = annotations
    return videos


def _group_images_by_name(path: Path, images: list[Element]) -> dict[str, dict[int, Element]]:
    """Return `images` by the video and frame in their names, or {} if they are unrelated stills.

    An image's id is only its index in CVAT's sort order, which is lexicographic by default.
    """
    try:
        locations = parse_frame_file_names([image.get("name", "") for image in images], path)
    except InputError:
        return {}
    videos: dict[str, dict[int, Element]] = defaultdict(dict)
    for (video_name, frame), image in zip(locations, images, strict=True):
        if frame > MAX_FRAMES:
            return {}
        videos[video_name][frame] = image
    return {} if 1 < len(videos) == len(images) else videos


def _read_tracks(
    path: Path, tracks: list[Element], frames: range, frame_offset: int, is_truth: bool
) -> tuple[list[AnnotationRow], list[str]]:
    """Return the rows of `tracks`, and warnings. CVAT exports each single shape as a track."""
    rows: list[AnnotationRow] = []
    single_rows: list[AnnotationRow] = []
    for track in tracks:
        track_rows = list(_interpolate_track(path, track, frames, frame_offset))
        is_single = is_truth and len(track_rows) == 1 and not _get_lesion_name(track)
        (single_rows if is_single else rows).extend(track_rows)
        check_frame_range(path, 0, len(rows))  # a small file can expand to very many rows
    linked_rows = link_shapes(single_rows, frames.step)
    warnings = []
    if len(linked_rows) > 1:
        warnings.append(
            f"{path}: {len(linked_rows)} tracks of one frame are linked across consecutive frames"
            f" into {len({row.name for row in linked_rows})} lesions. A lesion attribute overrides"
            " this."
        )
    return rows + linked_rows, warnings


def _build_annotations(
    path: Path,
    images: dict[int, Element],
    track_rows: list[AnnotationRow],
    frames: range,
    size: Element | None,
) -> Annotations:
    rows = [
        AnnotationRow(
            frame, _compute_bounds(shape), _get_lesion_name(shape), label=shape.get("label", "")
        )
        for frame, image in images.items()
        for shape in image
    ]
    rows += track_rows
    covered_frames = sort_unique(np.array(list(images) or frames, np.int64))
    if len(covered_frames):
        unlisted_frames = {row.frame for row in rows} - set(covered_frames.tolist())
        if unlisted_frames:
            raise ValueError(
                f"frame {min(unlisted_frames)} has a shape, but is not one of the task's frames"
            )
    return Annotations.from_rows(
        path,
        rows,
        covered_frames=covered_frames if len(covered_frames) else None,
        image_names=tuple(images[frame].get("name", "") for frame in sorted(images)),
        size_wh=_parse_resolution(size, list(images.values())),
        kind="debounced offline",
    )


def _parse_resolution(size: Element | None, images: list[Element]) -> tuple[int, int] | None:
    """Return the task's `size`, or else the size of `images` if they all have the same."""
    if size is not None:
        sizes = {(size.findtext("width"), size.findtext("height"))}
    else:
        sizes = {(image.get("width"), image.get("height")) for image in images}
    if len(sizes) != 1:
        return None
    width, height = sizes.pop()
    return (int(width), int(height)) if width and height else None


def _interpolate_track(
    path: Path, track: Element, frames: range, frame_offset: int
) -> Iterator[AnnotationRow]:
    """Interpolate linearly between keyframes, and hold the last one to the end of `frames`."""
    shapes = sorted(track.iterfind("*[@frame]"), key=lambda shape: int(shape.attrib["frame"]))
    if not shapes:
        return
    keyframes = [(int(shape.attrib["frame"]) - frame_offset, shape) for shape in shapes]
    check_frame_range(path, keyframes[0][0], keyframes[-1][0])
    name = _get_lesion_name(shapes[0]) or track.attrib["id"]
    label = track.get("label", "")
    keyframes.append((max(frames.stop, keyframes[-1][0] + 1), shapes[-1]))
    for (first_frame, shape), (stop_frame, next_shape) in pairwise(keyframes):
        if shape.get("outside") == "1":
            continue
        edge_pairs = list(zip(_compute_bounds(shape), _compute_bounds(next_shape), strict=True))
        for frame in range(first_frame, stop_frame, frames.step):
            fraction = (frame - first_frame) / (stop_frame - first_frame)
            xyxy = [start + fraction * (end - start) for start, end in edge_pairs]
            yield AnnotationRow(frame, xyxy, name, label=label)


def _get_lesion_name(shape: Element) -> str:
    for attribute in shape.iter("attribute"):
        if attribute.get("name", "").lower() in LESION_ATTRIBUTES:
            return (attribute.text or "").strip()
    return ""


def _parse_attributes(shape: Element, *names: str) -> list[float]:
    return [parse_finite(shape.attrib[name]) for name in names]


def _compute_bounds(shape: Element) -> tuple[float, ...]:
    """Return the axis-aligned bounding box of `shape`, or `NO_BOX` for a tag."""
    if shape.tag == "tag":
        return NO_BOX
    angle_deg = parse_finite(shape.get("rotation", 0))
    return compute_rotated_bounds(
        _compute_unrotated_bounds(shape), angle_deg, shape.tag == "ellipse"
    )


def _compute_unrotated_bounds(shape: Element) -> tuple[float, ...]:
    if shape.tag == "box":
        return tuple(_parse_attributes(shape, "xtl", "ytl", "xbr", "ybr"))
    if shape.tag == "ellipse":
        x, y, radius_x, radius_y = _parse_attributes(shape, "cx", "cy", "rx", "ry")
        return x - radius_x, y - radius_y, x + radius_x, y + radius_y
    if shape.tag == "mask":
        left, top, width, height = _parse_attributes(shape, "left", "top", "width", "height")
        return left, top, left + width, top + height
    coordinates = [parse_finite(text) for text in re.split("[,;]", shape.attrib["points"])]
    x_values, y_values = coordinates[::2], coordinates[1::2]
    x1, y1, x2, y2 = min(x_values), min(y_values), max(x_values), max(y_values)
    if x1 == x2 or y1 == y2:  # a box with zero area could never overlap a marker
        return x1, y1, x2 + 1, y2 + 1
    return x1, y1, x2, y2
