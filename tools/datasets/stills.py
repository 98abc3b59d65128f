"""Labelled still images, read from a COCO file."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from appliance.endotest.coco import read_coco_dataset


@dataclass(frozen=True, eq=False)
class LabelledStill:
    """An image file with its polyp boxes, its data set (`source`) and an optional `mask` file."""

    path: Path
    boxes_xyxy: NDArray[np.float32]
    source: str
    group: str  # frames of one sequence or scene share a group
    mask: Path | None


def read_stills(coco_path: Path) -> list[LabelledStill]:
    """Return the images of the COCO file `coco_path`. One without an annotation is a negative.

    The keys `source`, `group` and `mask` of an image are optional.
    """
    return [
        LabelledStill(
            path=coco_path.parent / image.file_name,
            boxes_xyxy=np.array(boxes, np.float32).reshape(-1, 4),
            source=image.source or coco_path.stem,
            group=image.group or image.file_name,
            mask=coco_path.parent / image.mask if image.mask else None,
        )
        for image, boxes in read_coco_dataset(coco_path).get_boxes_by_image()
    ]
