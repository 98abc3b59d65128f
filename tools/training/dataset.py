"""The stills that a recipe trains and validates on."""

from dataclasses import dataclass

import numpy as np

from appliance.video.image_files import find_images
from tools.datasets.stills import LabelledStill, read_stills
from tools.training.recipe import Recipe


@dataclass(frozen=True)
class TrainingData:
    """The stills of a run. `partially_labelled` is a subset of `training`."""

    training: list[LabelledStill]
    partially_labelled: set[LabelledStill]
    unlabelled: list[LabelledStill]
    validation: list[LabelledStill]


def read_training_data(recipe: Recipe) -> TrainingData:
    """Return the stills that `recipe` names, with its held-out ones moved to the validation set."""
    partially_labelled = read_stills(recipe.partial_labels) if recipe.partial_labels else []
    training, validation = [], read_stills(recipe.val)
    for still in read_stills(recipe.train) + partially_labelled:
        if {still.source, still.group}.intersection(recipe.hold_out or ()):
            validation.append(still)
        else:
            training.append(still)
    unlabelled = [
        LabelledStill(path, np.zeros((0, 4), np.float32), path.parent.name, str(path), None)
        for path in (find_images([recipe.unlabelled]) if recipe.unlabelled else [])
    ]
    return TrainingData(training, set(partially_labelled), unlabelled, validation)
