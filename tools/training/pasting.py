"""Copy-paste augmentation: a downscaled polyp, blended into the mucosa of another sample."""

import cv2
import numpy as np
from numpy.random import Generator

from tools.training.samples import TrainingSample, create_rotation
from tools.training.views import render_random_view

PASTED_INSTANCE = 255  # the instance number of a pasted polyp
MIN_RED_LEVEL = 35  # below it, a region is too dark to paste from or into


def paste_polyp(
    target: TrainingSample, donor: TrainingSample, decoy: TrainingSample | None, rng: Generator
) -> None:
    """Blend the polyp of `donor` into `target` in place, in the local colour of `target`.

    With a `decoy`, its mucosa is pasted in the polyp's shape, without a label, so that the seam
    is no cue. Nothing is pasted onto a polyp or a dark region.
    """
    size = len(target.instance_map)
    left, top, width, height = cv2.boundingRect(donor.instance_map)
    diameter = size * np.exp(rng.uniform(np.log(0.06), np.log(0.25)))
    side = int(1.7 * diameter) + 4
    scale_xy = diameter / max(1, width, height) * np.exp(rng.normal(0, 0.12, 2))
    warp = create_rotation(scale_xy, rng.uniform(0, 360), rng)
    warp[:2, 2] = side / 2 - warp[:2, :2] @ (left + width / 2, top + height / 2)
    patch = donor.apply_warp(warp, (side, side))
    if decoy:
        mucosa = render_random_view(decoy, (side, side), size, rng)
        if mucosa.instance_map.any():
            return
        patch = TrainingSample(mucosa.image, patch.instance_map)
    x, y = rng.integers(0, size - side + 1, 2)
    region = np.s_[y : y + side, x : x + side]
    background, mask = target.image[region], (patch.instance_map > 0).view(np.uint8)
    alpha = np.minimum(2.2 * cv2.GaussianBlur(mask.astype(np.float32), (0, 0), diameter / 10), 1)
    covered = alpha > 0.1
    if not covered.any() or target.instance_map[region].any():
        return
    images = background, patch.image
    if min(np.quantile(image[..., 0][covered], 0.03) for image in images) < MIN_RED_LEVEL:
        return
    # If only the rim is matched, the polyp keeps its own tint. Otherwise it takes the wall's.
    matched = (covered & (alpha < 1) if rng.random() < 0.5 else covered).view(np.uint8)
    target_mean, patch_mean = (np.add(cv2.mean(image, matched)[:3], 1) for image in images)
    tinted = cv2.transform(patch.image, np.diag(target_mean / patch_mean))
    background[:] = cv2.blendLinear(tinted, background, alpha, 1 - alpha)
    if not decoy:
        target.instance_map[region] = PASTED_INSTANCE * mask
