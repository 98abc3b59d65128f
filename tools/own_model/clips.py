"""Labels in any format that `score` reads, with their image sources and their procedures."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path, PurePosixPath
from xml.etree import ElementTree

import numpy as np

from appliance.common.arrays import IntArray
from appliance.common.errors import InputError
from appliance.common.names import GENERIC_NAMES, get_name_key, get_source_name
from appliance.common.tables import read_table
from appliance.endotest.annotations import AnnotationRow, Annotations
from appliance.endotest.class_filter import filter_classes
from appliance.endotest.coco import read_coco_dataset
from appliance.endotest.formats import coco, mot
from appliance.endotest.reference import build_reference
from appliance.endotest.study import LabelledVideo, read_study
from appliance.endotest.video_metadata import VideoProbe, VideoProperties
from tools.own_model.media_index import MediaIndex

# Labelling tools assign images to these directories independently of their procedures.
GENERIC_DIRECTORY_NAMES = GENERIC_NAMES | {"default", "test", "train", "val", "valid", "validation"}


@dataclass(frozen=True, eq=False)
class LabelledClip:
    """A recording, or a set of images, from one procedure."""

    name: str
    procedure: str
    truth: Annotations
    frames: IntArray  # labelled frame numbers, ascending
    recording: Path | None = None
    images: dict[int, Path] = field(default_factory=dict)

    @cached_property
    def with_polyp(self) -> IntArray:
        """The frames with polyps, except those where a polyp has no box."""
        unboxed = self.truth.frame[~self.truth.has_box]
        return np.intersect1d(self.frames, np.setdiff1d(self.truth.frame, unboxed))

    @cached_property
    def without_polyp(self) -> IntArray:
        """The frames that are labelled polyp-free."""
        return np.setdiff1d(self.frames, self.truth.frame)


@dataclass(frozen=True)
class LabelOptions:
    """The label-reading options, as for `endowatch score`."""

    fps: float | None = None
    classes: Sequence[str] = ()
    count_from: int | None = None
    labelled_only: bool = False


def read_clips(
    labels: Path, media: MediaIndex, options: LabelOptions, notes: list[str]
) -> list[LabelledClip]:
    """Return the clips that `labels` describes, read with `options` and located through `media`.

    Messages for the user are appended to `notes`.
    """
    # `score` accepts a COCO file only if its images are numbered frames, unlike stills.
    if coco.matches_path(labels) and (clips := _read_coco_stills(labels, media, options, notes)):
        return clips
    study = read_study(
        labels,
        VideoProperties(options.fps),
        notes,
        labels=options.classes,
        count_from=options.count_from,
        labelled_only=options.labelled_only,
    )
    clips, stills = [], dict[Path, list[LabelledClip]]()
    for video in study.videos:
        source = video.truth.source
        recording = video.probe and video.probe.path
        if recording := recording or media.find_recording(video.name, source):
            clips.append(_read_recording_clip(video, recording, notes))
            continue
        if source not in stills and coco.matches_path(source):
            stills[source] = _read_coco_stills(source, media, options, notes)
        if not stills.get(source):
            clips += _read_cvat_stills(video, media) or [
                _read_numbered_images(video, media, options)
            ]
    return clips + [clip for file_clips in stills.values() for clip in file_clips]


def _get_labelled_frames(video: LabelledVideo) -> tuple[Annotations, IntArray]:
    reference = build_reference(
        video, [Annotations.from_rows(video.truth.source, [])], "any-box", []
    )
    return reference.truth, reference.labelled.frames


def _read_recording_clip(video: LabelledVideo, recording: Path, notes: list[str]) -> LabelledClip:
    truth, frames = _get_labelled_frames(replace(video, probe=(file := VideoProbe(recording))))
    if frames[-1] >= (frame_count := len(file.timestamps.frame)):
        raise InputError(
            f"{truth.source} labels frame {frames[-1]}, but {recording} has only"
            f" {frame_count} frames"
        )
    if truth.has_ambiguous_base and 0 not in truth.frame:
        notes.append("Frame numbers are assumed to start at 0. Otherwise use --count-from 1.")
    truth = replace(truth, size_wh=video.properties.size_wh or truth.size_wh)
    return LabelledClip(video.name, video.name, truth, frames, recording)


def _read_numbered_images(
    video: LabelledVideo, media: MediaIndex, options: LabelOptions
) -> LabelledClip:
    truth = video.truth
    if not (images := media.find_numbered_images(video.name, truth.source)):
        raise InputError(
            f"{media.directory} has neither a recording named {video.name} nor images such as"
            f" {video.name}_0.jpg, for {truth.source}; if they are elsewhere, specify --pictures"
        )
    if 0 not in images and (options.count_from or mot.matches_path(truth.source)):
        images = {number - 1: file for number, file in images.items()}
    # Only intervals need the true rate.
    fps = video.properties.fps or (None if truth.intervals else 25)
    frame_count = max(images.keys() | truth.frame.tolist()) + 1
    truth, frames = _get_labelled_frames(
        replace(video, properties=VideoProperties(fps, frame_count))
    )
    if frames[0] == 0 and min(images) == 1 and not truth.has_ambiguous_base:
        raise InputError(
            f"{truth.source} counts from 0, but its first image is {images[1].name}; if that is"
            " frame 0, specify --count-from 1"
        )
    if missing := [frame for frame in truth.frame.tolist() if frame not in images]:
        raise InputError(f"{truth.source} labels frame {missing[0]}, which has no image")
    return LabelledClip(
        video.name, video.name, truth, np.intersect1d(frames, list(images)), None, images
    )


def _infer_procedures(names: Sequence[str], fallback: str) -> list[str]:
    """Return each image's procedure: its directory or, if all share one, its name prefix."""
    paths = [PurePosixPath(name.replace("\\", "/")) for name in names]
    directories = [
        "/".join(
            part
            for part in image_path.parent.parts
            if part.casefold() not in GENERIC_DIRECTORY_NAMES
        )
        for image_path in paths
    ]
    if len(set(directories)) > 1:
        return [directory or fallback for directory in directories]
    stems = (re.fullmatch(r"(.+?)[-_ ]+(?:frame[-_ ]?)?\d+", path.stem) for path in paths)
    return [
        stem[1] if stem and stem[1].casefold() not in GENERIC_NAMES else fallback for stem in stems
    ]


def _group_stills(
    truth: Annotations, names: dict[int, str], procedures: Sequence[str], media: MediaIndex
) -> Iterator[LabelledClip]:
    images: dict[str, dict[int, Path]] = defaultdict(dict)
    for (frame, name), procedure in zip(names.items(), procedures, strict=True):
        if not (file := media.find_image(name, truth.source)):
            raise InputError(f"{truth.source} labels {name}, which is not in {media.directory}")
        images[procedure][frame] = file
    for procedure, files in images.items():
        frames = np.array(sorted(files))
        procedure_truth = truth.select_rows(np.isin(truth.frame, frames))
        yield LabelledClip(procedure, procedure, procedure_truth, frames, None, files)


def _read_coco_stills(
    path: Path, media: MediaIndex, options: LabelOptions, notes: list[str]
) -> list[LabelledClip]:
    """Return no clips if the images do not exist, as when the file labels a recording."""
    document = read_coco_dataset(path)
    names = [image.file_name for image in document.images]
    if not any(name and media.find_image(name, path) for name in names):
        return []
    rows = [
        AnnotationRow(frame, box, label=label)
        for frame, (_, boxes) in enumerate(document.get_labelled_boxes_by_image())
        for box, label in boxes
    ]
    (width, height), *others = {(image.width, image.height) for image in document.images}
    size_wh = (round(width), round(height)) if width and height and not others else None
    (truth,) = filter_classes(
        [Annotations.from_rows(path, rows, size_wh=size_wh)], options.classes, notes
    )
    videos = {video.id: video.name for video in document.videos}
    procedures = [
        image.group
        or (inferred if image.video_id is None else videos.get(image.video_id, str(image.video_id)))
        for image, inferred in zip(
            document.images, _infer_procedures(names, get_source_name(path)), strict=True
        )
    ]
    return list(_group_stills(truth, dict(enumerate(names)), procedures, media))


def _read_cvat_stills(video: LabelledVideo, media: MediaIndex) -> list[LabelledClip]:
    """Return no clips unless the labels are a CVAT export of images."""
    truth = video.truth
    if not truth.image_names or truth.covered_frames is None:
        return []
    names: Sequence[str] = truth.image_names
    by_frame = dict(zip(truth.covered_frames.tolist(), names, strict=True))
    if truth.is_multi_video:  # one directory, and thus one procedure, can span several videos
        names = [image.get("name", "") for image in ElementTree.parse(truth.source).iter("image")]
    procedures = dict(zip(names, _infer_procedures(names, video.name), strict=True))
    clips = list(
        _group_stills(truth, by_frame, [procedures[name] for name in by_frame.values()], media)
    )
    if truth.is_multi_video and len(clips) == 1:
        return [replace(clips[0], name=video.name)]
    return clips


def assign_procedures(clips: Sequence[LabelledClip], path: Path) -> list[LabelledClip]:
    """Return `clips` with the procedures from the `video,procedure` table at `path`."""
    table = read_table(path, "video", "procedure")
    known, procedures = {get_name_key(clip.name) for clip in clips}, dict[str, str]()
    cells = zip(table.get_strings("video"), table.get_strings("procedure"), strict=True)
    for index, (video, procedure) in enumerate(cells):
        if get_name_key(video) not in known:
            table.reject_row(index, "video", "is not among the labelled videos")
        if not procedure:
            table.reject_row(index, "video", "has no procedure")
        if get_name_key(procedures.setdefault(get_name_key(video), procedure)) != get_name_key(
            procedure
        ):
            table.reject_row(index, "video", "is in two procedures")
    return [replace(c, procedure=procedures.get(get_name_key(c.name), c.procedure)) for c in clips]
