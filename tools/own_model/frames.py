"""Extraction of the selected frames as redacted, downscaled images of the picture area."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from appliance.cli.common import track_progress
from appliance.common.arrays import IntArray
from appliance.common.boxes import Box
from appliance.common.errors import InputError
from appliance.endotest.coco import CocoImage, ImageBoxes, read_coco_dataset, write_coco_dataset
from appliance.endotest.reference import convert_to_pixels
from appliance.video.file_source import VideoFile
from appliance.video.frame import Frame
from appliance.video.image_files import read_image
from appliance.video.picture_area import PictureAreaTracker
from appliance.video.redaction import find_still_redaction
from tools.datasets.images import crop_and_downscale, write_image
from tools.own_model.clips import LabelledClip
from tools.own_model.split import FrameSelection

MAX_SIDE = 512
MIN_INSIDE_FRACTION = 0.5  # of a polyp's box in the picture area; with less, the frame is excluded
MIN_VISIBLE_FRACTION = 0.3  # the same after redaction; without a polyp, of the picture area


def _read_frames(
    clip: LabelledClip, frame_numbers: IntArray
) -> Iterator[tuple[int, Frame, Box, Path]]:
    """Yield the frames that have a picture area. A whole screen could show a patient's name."""
    if not clip.recording:
        for frame_number in frame_numbers.tolist():
            frame, area_tracker = read_image(clip.images[frame_number]), PictureAreaTracker()
            area = area_tracker.update_area(frame)
            if area_tracker.is_area_known:
                yield frame_number, frame, area, clip.images[frame_number]
        return
    remaining, area_tracker = set(frame_numbers.tolist()), PictureAreaTracker()
    with VideoFile(clip.recording) as video:
        for frame in video:
            area = area_tracker.update_area(frame)
            if frame.number in remaining:
                remaining.remove(frame.number)
                if area_tracker.is_area_known:
                    yield frame.number, frame, area, clip.recording
                if not remaining:
                    return
    raise InputError(
        f"{clip.truth.source} labels frame {min(remaining)}, which {clip.recording} does not have"
    )


def _get_polyp_boxes(clip: LabelledClip, frame_number: int, frame: Frame, file: Path) -> list[Box]:
    truth, size_wh = clip.truth, (frame.width, frame.height)
    if truth.size_wh not in (None, size_wh):
        raise InputError(
            "the resolutions differ: {} is {}×{}, but {} is {}×{}".format(
                file, *size_wh, truth.source, *truth.size_wh
            )
        )
    return [
        Box(*xyxy)
        for xyxy in convert_to_pixels(truth.select_rows(truth.frame == frame_number), size_wh).xyxy
    ]


def _write_crops(
    clip: LabelledClip, frame_numbers: IntArray, output_directory: Path, stem: str
) -> Iterator[ImageBoxes]:
    for frame_number, frame, area, file in _read_frames(clip, frame_numbers):
        polyps = _get_polyp_boxes(clip, frame_number, frame, file)
        if any(
            box.compute_intersection_area(area) <= MIN_INSIDE_FRACTION * box.area for box in polyps
        ):
            continue
        redaction = find_still_redaction(frame)
        visible = (redaction.compute_visible_fraction(frame, box) for box in polyps or [area])
        if min(visible) <= MIN_VISIBLE_FRACTION:
            continue
        pixels = crop_and_downscale(redaction.copy_frame(frame), area, MAX_SIDE)
        height, width = pixels.shape[:2]
        name = f"{stem}_{frame_number}.jpg"
        write_image(output_directory / name, pixels)
        clipped = np.clip(np.reshape(polyps, (-1, 4)), area[:2] * 2, area[2:] * 2) - area[:2] * 2
        boxes = clipped * ((width / area.width, height / area.height) * 2)
        image = CocoImage(
            file_name=name, width=width, height=height, source="own", group=clip.procedure
        )
        yield image, [Box(*xyxy) for xyxy in boxes.tolist()]


def write_partition(
    partition: str, selection: FrameSelection, output_directory: Path
) -> list[ImageBoxes]:
    """Write the frames of `selection` and PARTITION.json to `output_directory`.

    Returns the images and their boxes. A clip that an earlier run completed is not read again.
    """
    stills = []
    (output_directory / "frames").mkdir(exist_ok=True)
    for index, (clip, frame_numbers) in enumerate(
        track_progress(selection.items(), partition, len(selection))
    ):
        stem = f"frames/{partition}-{index}"
        if not (clip_file := output_directory / f"{stem}.json").exists():
            write_coco_dataset(clip_file, _write_crops(clip, frame_numbers, output_directory, stem))
        stills += read_coco_dataset(clip_file).get_boxes_by_image()
    write_coco_dataset(output_directory / f"{partition}.json", stills)
    return stills
