"""Weighted sampling of stills, and the choice of each sample's augmentation."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from tools.datasets.stills import LabelledStill
from tools.training import views
from tools.training.artefacts import add_artefacts
from tools.training.mining import MinedErrors
from tools.training.pasting import paste_polyp
from tools.training.samples import LoadedStill, TrainingSample, load_still

GROUP_SIZE_EXPONENT = -0.4  # the frames of one sequence are similar, so each has less weight
POSITIVE_FRACTION, MAX_SOURCE_FRACTION = 0.62, 0.25
SMALL_POLYP_AREA, SMALL_POLYP_WEIGHT = 0.02, 1.5
VIEW_PROBABILITIES = {
    "random": 0.28,
    "whole": 0.15,
    "shrunken": 0.11,
    "edge": 0.08,
    "crop": 0.15,
    "negative_crop": 0.07,
    "mined_crop": 0.08,
    "mined_whole": 0.08,
}


def compute_sampling_weights(stills: list[LabelledStill]) -> NDArray[np.float64]:
    """Return a weight for each of `stills`, such that no group, source or class dominates."""
    boxes = [load_still(still).unit_boxes_xyxy for still in stills]
    areas = np.array([(xyxy[:, 2:] - xyxy[:, :2]).prod(1).max(initial=0) for xyxy in boxes])
    is_positive = areas > 0
    groups = list(zip((still.group for still in stills), is_positive, strict=True))
    group_sizes = Counter(groups)
    weights = np.array([group_sizes[group] ** GROUP_SIZE_EXPONENT for group in groups])
    weights[is_positive & (areas < SMALL_POLYP_AREA)] *= SMALL_POLYP_WEIGHT
    sources = np.array([still.source for still in stills])
    for in_class, fraction in (
        (is_positive, POSITIVE_FRACTION),
        (~is_positive, 1 - POSITIVE_FRACTION),
    ):
        max_source_weight = MAX_SOURCE_FRACTION * weights[in_class].sum()
        for source in set(sources[in_class]):
            in_source = in_class & (sources == source)
            weights[in_source] *= min(1, max_source_weight / weights[in_source].sum())
        if in_class.any():
            weights[in_class] *= fraction / weights[in_class].sum()
    return weights


def _draw_index(cumulative_weights: NDArray[Any], rng: Generator) -> int:
    return int(cumulative_weights.searchsorted(rng.random() * cumulative_weights[-1], "right"))


def _draw_random_box(rng: Generator) -> NDArray[Any]:
    centre, radius = rng.uniform(0.25, 0.75, 2), rng.uniform(0.05, 0.15)
    return np.concatenate([centre - radius, centre + radius])


class AugmentingSampler:
    """Draws augmented samples from `stills`, which it loads so that forked workers share them."""

    def __init__(self, stills: list[LabelledStill]) -> None:
        with ThreadPoolExecutor() as executor:
            self._is_positive = np.array(
                [len(loaded.unit_boxes_xyxy) > 0 for loaded in executor.map(load_still, stills)]
            )
        self.stills = stills
        self._weights = compute_sampling_weights(stills)
        self._donors = [still for still in stills if len(still.boxes_xyxy) == 1 and still.mask]
        self.apply_mining(MinedErrors.create_empty(len(stills)))

    def apply_mining(self, errors: MinedErrors) -> None:
        """Draw more often the stills, and the false positives, that `errors` has."""
        weights = self._weights * errors.difficulty_weights
        self._cumulative = weights.cumsum()
        self._positive_cumulative = (weights * self._is_positive).cumsum()
        false_scores = errors.false_positive_scores.clip(0, 0.3) + 1e-4
        self._mined_cumulative = (np.sqrt(self._weights) * false_scores).cumsum()
        self._false_positive_boxes = errors.false_positive_boxes

    def draw_sample(self, size: int, mosaic: bool, paste: bool, rng: Generator) -> TrainingSample:
        """Return a sample of `size`: a `mosaic` or one view, and with a polyp pasted if `paste`."""
        if mosaic:
            sample = views.render_mosaic(
                [self._draw_still(rng).sample for _ in range(4)], size, rng
            )
        else:
            sample = self._draw_view(size, rng)
        if paste and self._donors:
            for decoy in (self._draw_still(rng).sample, None):
                donor = load_still(self._donors[rng.integers(len(self._donors))]).sample
                paste_polyp(sample, donor, decoy, rng)
        return TrainingSample(add_artefacts(sample.image, rng), sample.instance_map)

    def _draw_still(self, rng: Generator) -> LoadedStill:
        return load_still(self.stills[_draw_index(self._cumulative, rng)])

    def _draw_polyp(self, max_side: float, rng: Generator) -> tuple[LoadedStill, NDArray[Any]]:
        """Return a still and one of its boxes, preferably no larger than `max_side`."""
        for _ in range(6):
            still = load_still(self.stills[_draw_index(self._positive_cumulative, rng)])
            box = rng.choice(still.unit_boxes_xyxy)
            if (box[2:] - box[:2]).max() <= max_side:
                break
        return still, box

    def _draw_view(self, size: int, rng: Generator) -> TrainingSample:
        kind = rng.choice(list(VIEW_PROBABILITIES), p=list(VIEW_PROBABILITIES.values()))
        match kind if self._is_positive.any() else "random":
            case "whole":
                return views.render_whole_view(self._draw_still(rng).sample, size, rng)
            case "shrunken":
                still, box = self._draw_polyp(0.35, rng)
                if rng.random() < 0.28:  # negatives are warped too, so that the warp is no cue
                    still, box = self._draw_still(rng), _draw_random_box(rng)
                return views.render_shrunken_view(still.sample, box, size, rng)
            case "edge":
                still, box = self._draw_polyp(0.55, rng)
                return views.render_edge_view(still.sample, box, size, rng)
            case "crop":
                still, box = self._draw_polyp(rng.uniform(0.2, 0.9), rng)
                return views.render_crop(still.sample, box, size, rng)
            case "negative_crop":
                still, _ = self._draw_polyp(0.5, rng)
                return views.render_negative_crop(still.sample, still.unit_boxes_xyxy, size, rng)
            case "mined_crop" | "mined_whole":
                index = _draw_index(self._mined_cumulative, rng)
                sample = load_still(self.stills[index]).sample
                if kind == "mined_whole":
                    return views.render_whole_view(sample, size, rng)
                return views.render_crop(sample, self._false_positive_boxes[index], size, rng)
        return views.render_random_view(self._draw_still(rng).sample, (size, size), size, rng)
