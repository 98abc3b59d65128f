"""Training of the texture network, on the pixels whose colour the SVM classifies as dirty.

The SVM labels the pixels of an unmodified frame. The frame is then given transparent bile, which
keeps the labels, or opaque fluid, which makes them dirty, and is passed through a random camera.
In the frames that are labelled as having only transparent residue, every pixel is visible mucosa.
"""

import warnings
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier

from appliance.cleansing.colour_cast import measure_cast, remove_cast
from appliance.cleansing.graded_frames import GradedExample
from appliance.cleansing.lookup_table import CLEAN_VALUE, compute_colour_indices
from appliance.cleansing.pixel_masks import compute_usable_mask
from appliance.cleansing.profile import TextureNetwork
from appliance.cleansing.texture import CELL_SIZE, Features, compute_cell_features
from appliance.common.arrays import BoolArray
from appliance.video.frame import Pixels
from tools.cleansing.augmentation import add_bile, add_opaque_fluid, simulate_camera
from tools.cleansing.datasets import UNGRADED_SOURCES, UngradedExamples, read_residue_labels

Residue = Literal["opaque", "transparent", "unknown", "simulated"]
GRADED_STRIDE = 2  # The graded frames show only a dozen scenes.
PIXELS_PER_VARIANT = 300
PIXELS_PER_CLASS = 30_000
OPAQUE_FLUID_FRACTION = 0.2  # Of the dirty class.
REAL_STAIN_FRACTION = 0.5  # Of the visible class.
CAMERAS_PER_LABELLED_FRAME = 8
MAX_DIRTY_VALUE = 64
MIN_CLEAN_VALUE = 192
# The classes are sampled equally, but an ambiguous pixel is more often mucosa than stool.
VISIBLE_PRIOR_ODDS = 2
HIDDEN_UNIT_COUNT = 24
WEIGHT_DECAY = 0.05
EPOCH_COUNT = 15
WEIGHT_DECIMALS = 4


class TextureSamples(NamedTuple):
    """Random pixels of one modified frame of `scene`, with one row of `features` each.

    The indices are their lookup table indices before and after the modification. `residue` says
    what a dirty colour in the unmodified frame is, or that simulated fluid covers the pixels.
    """

    scene: str
    residue: Residue
    features: Features
    original_indices: NDArray[np.uint32]
    modified_indices: NDArray[np.uint32]


def _sample_pixels(
    example: GradedExample,
    residue: Residue,
    rgb: Pixels,
    region: BoolArray,
    rng: np.random.Generator,
) -> Iterator[TextureSamples]:
    """Yield pixels in `region` of `rgb`, a modification of `example`, if enough are usable."""
    rgb = simulate_camera(rgb, rng)
    usable_mask = compute_usable_mask(rgb) & example.image.usable_mask
    positions = np.flatnonzero(region & (usable_mask > 0))
    if len(positions) < PIXELS_PER_VARIANT:
        return
    y, x = np.unravel_index(rng.choice(positions, PIXELS_PER_VARIANT), region.shape)
    corrected_rgb = remove_cast(rgb, measure_cast(rgb, usable_mask).amount)
    yield TextureSamples(
        example.frame.scene,
        residue,
        compute_cell_features(rgb, usable_mask)[y // CELL_SIZE, x // CELL_SIZE],
        compute_colour_indices(example.image.rgb)[y, x],
        compute_colour_indices(corrected_rgb)[y, x],
    )


def generate_samples(
    graded: Sequence[GradedExample], ungraded: UngradedExamples
) -> Iterator[TextureSamples]:
    """Yield samples of several modifications of the `graded` and `ungraded` frames."""
    examples = {item.frame.path: item for item in chain(graded[::GRADED_STRIDE], *ungraded)}
    is_transparent_by_name = read_residue_labels()
    for example in examples.values():
        name, rgb = example.frame.path.name, example.image.uncorrected_rgb
        rng = np.random.default_rng(zlib.crc32(name.encode()))
        whole_frame = np.ones(rgb.shape[:2], bool)
        residue: Residue = "unknown" if example.frame.scene in UNGRADED_SOURCES else "opaque"
        camera_count = 1
        if name in is_transparent_by_name:
            residue = "transparent" if is_transparent_by_name[name] else "opaque"
            camera_count = CAMERAS_PER_LABELLED_FRAME
        for _ in range(camera_count):
            yield from _sample_pixels(example, residue, rgb, whole_frame, rng)
        yield from _sample_pixels(example, residue, add_bile(rgb, rng), whole_frame, rng)
        if rng.random() < OPAQUE_FLUID_FRACTION:
            yield from _sample_pixels(example, "simulated", *add_opaque_fluid(rgb, rng), rng)


def _draw_rows(
    features: Features, scenes: NDArray[np.str_], is_candidate: BoolArray, row_count: int
) -> Features:
    """Return `row_count` candidate rows. A scene's weight is the square root of its size."""
    candidate_scenes = scenes[is_candidate].tolist()
    counts = Counter(candidate_scenes)
    weights = np.array([counts[scene] for scene in candidate_scenes]) ** -0.5
    rng = np.random.default_rng(0)
    return rng.choice(features[is_candidate], row_count, p=weights / weights.sum())


def _select_training_set(
    samples: Sequence[TextureSamples], lookup_table: Pixels
) -> tuple[Features, BoolArray]:
    """Return feature rows, and whether each is visible mucosa."""
    scene_names, residue_names, *columns = zip(*samples, strict=True)
    features, original_indices, modified_indices = map(np.concatenate, columns)
    scenes = np.repeat(scene_names, PIXELS_PER_VARIANT)
    residues = np.repeat(residue_names, PIXELS_PER_VARIANT)
    original_values = lookup_table.take(original_indices)
    has_dirty_colour = lookup_table.take(modified_indices) < MIN_CLEAN_VALUE
    is_stool = (residues == "opaque") & (original_values < MAX_DIRTY_VALUE)
    is_mucosa = (residues != "simulated") & (original_values == CLEAN_VALUE)
    groups = (
        (is_stool, 1 - OPAQUE_FLUID_FRACTION),
        (residues == "simulated", OPAQUE_FLUID_FRACTION),
        (is_mucosa, 1 - REAL_STAIN_FRACTION),
        (residues == "transparent", REAL_STAIN_FRACTION),
    )
    rows = [
        _draw_rows(
            features, scenes, has_dirty_colour & is_member, round(fraction * PIXELS_PER_CLASS)
        )
        for is_member, fraction in groups
    ]
    return np.concatenate(rows), np.repeat([False, True], PIXELS_PER_CLASS)


def train_texture_network(
    samples: Sequence[TextureSamples], lookup_table: Pixels
) -> TextureNetwork:
    """Return the network trained on `samples`, to follow the SVM in `lookup_table`."""
    features, is_visible = _select_training_set(samples, lookup_table)
    mean, deviation = features.mean(axis=0), features.std(axis=0)
    model = MLPClassifier(
        (HIDDEN_UNIT_COUNT,),
        alpha=WEIGHT_DECAY,
        batch_size=1000,
        learning_rate_init=0.01,
        max_iter=EPOCH_COUNT,
        random_state=0,
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # `EPOCH_COUNT` is the stopping rule.
        model.fit((features - mean) / deviation, is_visible)
    hidden_weights = (model.coefs_[0].T / deviation).astype(float)  # Includes the standardization.
    hidden_biases = model.intercepts_[0] - hidden_weights @ mean
    return TextureNetwork(
        hidden_weights=hidden_weights.round(WEIGHT_DECIMALS).tolist(),
        hidden_biases=hidden_biases.round(WEIGHT_DECIMALS).tolist(),
        output_weights=model.coefs_[1][:, 0].astype(float).round(WEIGHT_DECIMALS).tolist(),
        output_bias=round(
            float(model.intercepts_[1][0] + np.log(VISIBLE_PRIOR_ODDS)), WEIGHT_DECIMALS
        ),
    )
