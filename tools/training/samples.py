"""A training image with its polyps' pixels, and the geometric transforms that move both."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from appliance.video.frame import Frame
from appliance.video.picture_area import get_still_image_area
from tools.datasets.stills import LabelledStill
from tools.training.artefacts import RgbImage

MAX_CACHED_STILLS = 8000


@dataclass(frozen=True)
class TrainingSample:
    """An RGB `image`, and an `instance_map` in which each pixel is its polyp's number, or 0."""

    image: RgbImage
    instance_map: NDArray[Any]

    @property
    def boxes_xywh(self) -> list[tuple[float, float, float, float]]:
        """The centre and size in pixels of each polyp that is at least 4 pixels across."""
        instances = np.flatnonzero(np.bincount(self.instance_map.ravel())[1:]) + 1
        masks = ((self.instance_map == instance).view(np.uint8) for instance in instances)
        bounds = map(cv2.boundingRect, masks)
        return [(x + w / 2, y + h / 2, w, h) for x, y, w, h in bounds if min(w, h) >= 4]

    def apply_warp(self, warp: NDArray[Any], size_wh: tuple[int, int]) -> "TrainingSample":
        """Return the sample of `size_wh` that the 3×3 affine matrix `warp` maps this one to."""
        return TrainingSample(
            cv2.warpAffine(self.image, warp[:2], size_wh),
            cv2.warpAffine(self.instance_map, warp[:2], size_wh, flags=cv2.INTER_NEAREST),
        )


@dataclass(frozen=True)
class LoadedStill:
    """A still's picture area, with the area's pixel bounds and the boxes in unit coordinates."""

    sample: TrainingSample
    area_xyxy: NDArray[Any]
    unit_boxes_xyxy: NDArray[Any]


def _draw_instance_map(still: LabelledStill, shape: tuple[int, ...]) -> NDArray[np.uint8]:
    """A box without a mask is represented by its inscribed ellipse."""
    instance_map = np.zeros(shape, np.uint8)
    mask = np.asarray(cv2.imread(str(still.mask), 0)) > 127 if still.mask else None
    boxes = still.boxes_xyxy.round().astype(int).clip(0).tolist()
    for instance, (x1, y1, x2, y2) in enumerate(boxes, 1):
        if mask is None:
            ellipse = ((x1 + x2) / 2, (y1 + y2) / 2), (x2 - x1, y2 - y1), 0
            cv2.ellipse(instance_map, ellipse, (instance,), cv2.FILLED)
        else:
            instance_map[y1:y2, x1:x2][mask[y1:y2, x1:x2]] = instance
    return instance_map


@lru_cache(MAX_CACHED_STILLS)
def load_still(still: LabelledStill) -> LoadedStill:
    """Decode `still`, and return its picture area."""
    image = np.asarray(cv2.imread(str(still.path), cv2.IMREAD_COLOR_RGB), np.uint8)
    left, top, right, bottom = map(round, get_still_image_area(Frame("RGB", (image,))))
    area = np.s_[top:bottom, left:right]
    instance_map = _draw_instance_map(still, image.shape[:2])
    unit_boxes = (still.boxes_xyxy - [left, top] * 2) / ([right - left, bottom - top] * 2)
    sample = TrainingSample(image[area].copy(), instance_map[area].copy())
    return LoadedStill(sample, np.array([left, top, right, bottom]), unit_boxes.clip(0, 1))


def create_rotation(scale_xy: NDArray[Any], angle_deg: float, rng: Generator) -> NDArray[Any]:
    """Return the 3×3 matrix that scales by `scale_xy`, flips at random and rotates `angle_deg`."""
    rotation = np.vstack([cv2.getRotationMatrix2D((0, 0), float(angle_deg), 1), (0, 0, 1)])
    warp: NDArray[Any] = rotation @ np.diag([scale_xy[0] * rng.choice((-1, 1)), scale_xy[1], 1])
    return warp
