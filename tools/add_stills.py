"""Add a directory of images with masks, or of polyp-free images, to a COCO file for tools.train."""

import argparse
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from appliance.cli.common import track_progress
from appliance.common.boxes import Box
from appliance.common.errors import InputError
from appliance.endotest.coco import CocoImage, ImageBoxes, read_coco_dataset, write_coco_dataset
from appliance.video.frame import Frame, Pixels
from appliance.video.image_files import find_images, read_image
from tools.command import run_with_exit_status
from tools.datasets.images import crop_and_downscale, write_image

# Of the image area. Masks saved as JPEG have small artefacts beside their outlines.
MIN_COMPONENT_FRACTION = 2e-4


def _index_by_stem(directory: Path, suffix: str = "") -> dict[str, Path]:
    files: dict[str, Path] = {}
    for file in find_images([directory]):
        if (duplicate := files.setdefault(file.stem.removesuffix(suffix), file)) != file:
            raise InputError(
                f"{duplicate} and {file} have the same name; add one directory at a time"
            )
    return files


def _read_mask(mask: Path, frame: Frame, size_wh: tuple[int, int]) -> tuple[Pixels, list[Box]]:
    """Return the binary mask and its boxes at `size_wh`. Any colour, or the value 1, is a polyp."""
    mask_frame = read_image(mask)
    if mask_frame.bounds != frame.bounds:
        raise InputError(f"{mask} is not the size of its image, {frame.width}×{frame.height}")
    levels = cv2.resize(mask_frame.planes[0], size_wh, interpolation=cv2.INTER_NEAREST_EXACT).max(
        axis=2
    )
    foreground = levels > levels.max() // 2
    _, components, stats, _ = cv2.connectedComponentsWithStats(foreground.view(np.uint8))
    kept_labels = np.flatnonzero(stats[1:, 4] >= MIN_COMPONENT_FRACTION * foreground.size) + 1
    boxes = [
        Box(x, y, x + width, y + height) for x, y, width, height, _ in stats[kept_labels].tolist()
    ]
    return np.isin(components, kept_labels).astype(np.uint8) * 255, boxes


def _copy_images(arguments: argparse.Namespace) -> Iterator[ImageBoxes]:
    images, source, directory = (
        _index_by_stem(arguments.images),
        arguments.source,
        arguments.coco.parent,
    )
    masks = _index_by_stem(arguments.masks, "_mask") if arguments.masks else {}
    if masks and (unmasked := [file for name, file in images.items() if name not in masks]):
        raise InputError(f"{unmasked[0]} has no mask of its name in {arguments.masks}")
    for name, file in track_progress(images.items(), "Copying", len(images)):
        frame = read_image(file)
        pixels = crop_and_downscale(frame, frame.bounds, arguments.side)
        height, width = pixels.shape[:2]
        stem = f"{source}/{arguments.sequence}_{name}" if arguments.sequence else f"{source}/{name}"
        group = f"{source}/{arguments.sequence or name}"
        image = CocoImage(
            file_name=f"images/{stem}.jpg", width=width, height=height, source=source, group=group
        )
        mask_pixels, boxes = (
            _read_mask(masks[name], frame, (width, height)) if masks else (pixels, [])
        )
        if (directory / image.file_name).resolve() == file.resolve():
            raise InputError(f"{file} would be overwritten; put the COCO file in another directory")
        write_image(directory / image.file_name, pixels)
        if boxes:
            mask_name = f"outlines/{stem}.png"
            write_image(directory / mask_name, mask_pixels)
            image = replace(image, mask=mask_name)
        yield image, boxes


def add_stills(arguments: argparse.Namespace) -> None:
    """Copy the images that `arguments` name, and add them to the COCO file."""
    coco_path = arguments.coco
    if arguments.side < 32:
        raise InputError(f"--side must be at least 32 pixels, not {arguments.side}")
    existing = read_coco_dataset(coco_path).get_boxes_by_image() if coco_path.exists() else []
    new_images = list(_copy_images(arguments))
    stills = {image.file_name: (image, boxes) for image, boxes in existing + new_images}
    write_coco_dataset(coco_path, stills.values())
    positive_count = sum(bool(boxes) for _, boxes in new_images)
    print(
        f"{positive_count} images with a polyp and {len(new_images) - positive_count} without;"
        f" {len(stills)} in all"
    )


def main(argv: Sequence[str]) -> int:
    """Run the tool with the arguments `argv`, and return the exit code."""
    parser = argparse.ArgumentParser("python -m tools.add_stills", description=__doc__)
    parser.add_argument("coco", type=Path, help="the file to create or extend")
    parser.add_argument("source", help="the data set's name")
    parser.add_argument("images", type=Path, help="a directory")
    kind = parser.add_mutually_exclusive_group(required=True)
    kind.add_argument("--masks", type=Path, help="directory of NAME or NAME_mask files")
    kind.add_argument("--no-polyps", action="store_true", help="none of the images shows a polyp")
    parser.add_argument("--sequence", help="a name, if the images are frames of one video")
    parser.add_argument("--side", type=int, default=512, help="maximum side (default: 512)")
    arguments = parser.parse_args(argv)
    return run_with_exit_status(lambda: add_stills(arguments))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
