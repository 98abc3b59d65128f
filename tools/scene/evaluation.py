"""The accuracy of a scene model on single frames, through the product's own preprocessing."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from appliance.detection.scene_classifier import SceneClassifier
from appliance.video.frame import Frame
from appliance.video.image_files import read_image
from appliance.video.picture_area import get_still_image_area
from appliance.video.scene import Scene
from tools.scene import augmentation
from tools.scene.dataset import SceneImage

MAX_IMAGES_PER_CONDITION = 200  # of each class
CONDITIONS: dict[str, augmentation.Effect] = {
    "wide angle and mask": augmentation.add_picture_mask,
    "blur": augmentation.blur_image,
    "dim light": augmentation.dim_image,
    "monochrome": augmentation.remove_colour,
    "dye": augmentation.add_dye,
    "red film": augmentation.add_blood,
    "red-out": augmentation.simulate_red_out,
}


class AccuracyRow(NamedTuple):
    """Of `image_count` images in `subset`, `correct_count` got the `expected` label."""

    subset: str
    expected: str
    correct_count: int
    image_count: int

    def format_line(self) -> str:
        """Return the row as one line of a text table."""
        counts = f"{self.correct_count:4} of {self.image_count:4}"
        fraction = self.correct_count / self.image_count
        return f"{self.subset:22} {self.expected:12} {counts} {fraction:7.1%}"


class _Outcome(NamedTuple):
    subset: str
    expected: str
    is_correct: bool


def _compare_position(subset: str, image: SceneImage, scene: Scene | None) -> _Outcome:
    in_body = scene is not None and scene.in_body  # as `endowatch scene` reports a blank image
    return _Outcome(subset, "in body" if image.in_body else "outside", in_body == image.in_body)


def _classify_files(
    classifier: SceneClassifier, images: Sequence[SceneImage]
) -> Iterator[_Outcome]:
    for image in images:
        assert image.path is not None
        frame = read_image(image.path)
        scene = classifier.classify_frame(frame, get_still_image_area(frame))
        yield _compare_position(image.source, image, scene)
        if image.light_mode is not None:
            is_correct = scene is not None and scene.light_mode == image.light_mode
            yield _Outcome(image.source, f"{image.light_mode} light", is_correct)


def _classify_degraded(
    classifier: SceneClassifier, images: Sequence[SceneImage]
) -> Iterator[_Outcome]:
    rng = np.random.default_rng(0)
    for in_body in (True, False):
        members = [image for image in images if image.in_body == in_body]
        for index in rng.permutation(len(members))[:MAX_IMAGES_PER_CONDITION]:
            image = members[index]
            view = augmentation.warp_view(image.rgb, len(image.rgb), 1.0, rng)
            for name, effect in CONDITIONS.items():
                if in_body or effect is not augmentation.simulate_red_out:
                    frame = Frame("RGB", (augmentation.convert_to_pixels(effect(view, rng)),))
                    scene = classifier.classify_frame(frame, frame.bounds)
                    yield _compare_position(name, image, scene)


def evaluate_classifier(
    classifier: SceneClassifier, images: Sequence[SceneImage]
) -> list[AccuracyRow]:
    """Return the accuracy of `classifier` on `images`: by source, then by simulated condition."""
    results: dict[tuple[str, str], list[bool]] = defaultdict(list)
    for outcome in (*_classify_files(classifier, images), *_classify_degraded(classifier, images)):
        results[outcome.subset, outcome.expected].append(outcome.is_correct)
    return [AccuracyRow(*key, sum(values), len(values)) for key, values in results.items()]
