"""COCO JSON: a data set whose images are video frames, or a results list."""

from collections import defaultdict
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from appliance.common.arrays import sort_unique
from appliance.common.errors import InputError
from appliance.common.names import (
    get_name_key,
    get_source_name,
    parse_frame_file_name,
    strip_upload_prefixes,
)
from appliance.endotest.annotations import AnnotationRow, Annotations, AnnotationsByVideo
from appliance.endotest.formats.base import CocoImageIndex, ReadOptions

if TYPE_CHECKING:
    from appliance.endotest.coco import CocoAnnotation, CocoDataset, CocoId, CocoImage


def matches_path(path: Path) -> bool:
    """Return whether `path` is a JSON file."""
    return path.suffix.lower() == ".json" and path.is_file()


def read_annotations(path: Path, options: ReadOptions) -> AnnotationsByVideo:
    """Return the videos in `path`. Ground truth adds its images to `options.coco_images`."""
    # Building the pydantic schema would slow down the scoring of every other format.
    from appliance.endotest.coco import read_coco_dataset, read_coco_file

    document = read_coco_dataset(path) if options.is_truth else read_coco_file(path)
    if isinstance(document, list):
        return _convert_results(path, document, options.coco_images)
    return _convert_dataset(path, document, options)


def _convert_results(
    path: Path, results: "list[CocoAnnotation]", truth_images: CocoImageIndex
) -> AnnotationsByVideo:
    rows: dict[str, list[AnnotationRow]] = defaultdict(list)
    names = list(
        {result.image_id for result in results if isinstance(result.image_id, str)}
        - set(truth_images)
    )
    stripped_names: dict[CocoId, str] = dict(
        zip(names, strip_upload_prefixes(list(map(str, names))), strict=True)
    )
    for result in results:
        image_id = stripped_names.get(result.image_id, result.image_id)
        video_name, frame = _resolve_image_id(image_id, path, truth_images)
        rows[video_name].append(_convert_annotation(frame, result, {}))
    # Results for the images of the ground truth have the same frame base as the ground truth.
    zero_based_videos = {
        video_name
        for locations in truth_images.values()
        for video_name, frame in locations
        if frame == 0
    }
    return {
        video_name: Annotations.from_rows(
            path,
            video_rows,
            has_ambiguous_base=video_name not in zero_based_videos,
            is_multi_video=bool(video_name or not rows),
        )
        for video_name, video_rows in (rows or {"": []}).items()
    }


def _resolve_image_id(
    image_id: "CocoId", path: Path, truth_images: CocoImageIndex
) -> tuple[str, int]:
    """Return the video name and frame number that `image_id` in the results `path` refers to."""
    if locations := truth_images.get(image_id):
        if len(locations) > 1:  # each ground-truth file has its own ids
            results_key = get_name_key(get_source_name(path))
            locations = [
                (video_name, frame)
                for video_name, frame in locations
                if get_name_key(video_name) == results_key
            ]
        if len(locations) != 1:
            raise InputError(
                f"{path}: image {image_id} is in several videos; name the file after one of them"
            )
        return locations[0]
    if isinstance(image_id, str):
        return parse_frame_file_name(image_id, path)
    if truth_images:
        raise InputError(f"{path} has a result for image {image_id}, beyond the labelled frames")
    return "", image_id


def _convert_annotation(
    frame: int, annotation: "CocoAnnotation", class_names: "dict[CocoId, str]"
) -> AnnotationRow:
    return AnnotationRow(
        frame,
        annotation.box,
        annotation.get_lesion_name(),
        np.nan if annotation.score is None else annotation.score,
        annotation.get_class_name(class_names),
    )


def _locate_image(
    image: "CocoImage", file_name: str, video_names: "dict[CocoId, str]", path: Path
) -> tuple[str, int]:
    """Return the video name and frame number of `image`, whose original name is `file_name`."""
    if image.frame_id is None:
        return parse_frame_file_name(file_name, path)
    if not image.frame_id.is_integer():
        raise ValueError(f"frame_id {image.frame_id} is not a frame number")
    if image.video_id is None:
        return "", int(image.frame_id)
    return video_names.get(image.video_id, str(image.video_id)), int(image.frame_id)


def _convert_dataset(
    path: Path, dataset: "CocoDataset", options: ReadOptions
) -> AnnotationsByVideo:
    video_names = {video.id: video.name for video in dataset.videos}
    locations: dict[CocoId, tuple[str, int]] = {}
    frames: dict[str, list[int]] = defaultdict(list)
    sizes: dict[str, set[tuple[int, int]]] = defaultdict(set)
    file_names = strip_upload_prefixes([image.file_name for image in dataset.images])
    for image, file_name in zip(dataset.images, file_names, strict=True):
        video_name, frame = locations[image.id] = _locate_image(image, file_name, video_names, path)
        frames[video_name].append(frame)
        if image.width and image.height:
            sizes[video_name].add((int(image.width), int(image.height)))
    class_names = dataset.get_class_names()
    rows: dict[str, list[AnnotationRow]] = defaultdict(list)
    for annotation in dataset.annotations:
        video_name, frame = locations[annotation.image_id]
        rows[video_name].append(_convert_annotation(frame, annotation, class_names))
    if options.is_truth:
        source_name = get_source_name(path)
        for image_id, (video_name, frame) in locations.items():
            options.coco_images.setdefault(image_id, []).append((video_name or source_name, frame))
    videos = {}
    for video_name, frame_numbers in frames.items():
        covered_frames = sort_unique(np.array(frame_numbers))
        if len(covered_frames) < len(frame_numbers):
            raise ValueError(
                f"two images of {video_name or 'the video'} have the same frame number"
            )
        videos[video_name] = Annotations.from_rows(
            path,
            rows[video_name],
            covered_frames=covered_frames,
            size_wh=sizes[video_name].pop() if len(sizes[video_name]) == 1 else None,
            has_ambiguous_base=True,
        )
    return videos
