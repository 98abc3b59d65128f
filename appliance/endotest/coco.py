"""The COCO JSON schema, with the parser and writer that scoring and training share."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, TypeVar

from pydantic import BeforeValidator, ConfigDict, FiniteFloat, TypeAdapter, ValidationError

from appliance.common.boxes import Box
from appliance.common.errors import InputError, format_validation_error
from appliance.common.files import write_atomically
from appliance.common.input_limits import read_text
from appliance.endotest.shapes import compute_rotated_bounds

DocumentT = TypeVar("DocumentT")
LESION_ID_KEYS = ("unique_id", "lesion", "lesion_id", "track_id", "instance_id")


def _discard_non_text(value: object) -> object:
    return None if isinstance(value, dict | list | bool) else value


CocoId = int | str
# A key of Endowatch's own. Another tool may store an unrelated object under the same key.
ExtensionText = Annotated[str | None, BeforeValidator(_discard_non_text)]


# These are slotted dataclasses, not pydantic models, because a procedure has an image per frame.
@dataclass(frozen=True, slots=True)
class CocoImage:
    """An entry of `images`: a still image or a video frame.

    Attributes:
        source: The data set that the image came from.
        group: The procedure or patient. A split must keep a group together.
        video_id: The `id` of an entry of `videos`.
        mask: The path of a segmentation mask, relative to the COCO file.
        frame_id: The frame number in the video.
    """

    __pydantic_config__ = ConfigDict(coerce_numbers_to_str=True)

    id: CocoId = 0
    file_name: str = ""
    width: FiniteFloat | None = None
    height: FiniteFloat | None = None
    source: ExtensionText = None
    group: ExtensionText = None
    video_id: CocoId | None = None
    mask: ExtensionText = None
    frame_id: FiniteFloat | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class CocoAnnotation:
    """An entry of `annotations`, or of a results list. `bbox` is x, y, width and height."""

    id: object = None
    image_id: CocoId
    category_id: CocoId | None = None
    bbox: tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat]
    score: FiniteFloat | None = None
    # Labelling tools store the lesion's identity under one of these keys, or in `attributes`.
    unique_id: object = None
    lesion: object = None
    lesion_id: object = None
    track_id: object = None
    instance_id: object = None
    attributes: object = None

    @property
    def box(self) -> Box:
        """The bounds of `bbox` as x1, y1, x2, y2, after the `rotation` attribute of CVAT."""
        x, y, width, height = self.bbox
        box = Box(x, y, x + width, y + height)
        angle_deg = self.attributes.get("rotation") if isinstance(self.attributes, dict) else None
        if isinstance(angle_deg, int | float) and math.isfinite(angle_deg):
            return compute_rotated_bounds(box, angle_deg)
        return box

    def get_lesion_name(self) -> str:
        """Return the value of the first of `LESION_ID_KEYS` that is set, or an empty string."""
        attributes = self.attributes if isinstance(self.attributes, dict) else {}
        for key in LESION_ID_KEYS:
            value = attributes.get(key, getattr(self, key))
            if value is not None:
                return str(value)
        return ""

    def get_class_name(self, class_names: dict[CocoId, str]) -> str:
        """Return the category's name in `class_names`, else its id, else an empty string."""
        if self.category_id is None:
            return ""
        return class_names.get(self.category_id, str(self.category_id))


@dataclass(frozen=True, slots=True)
class CocoNamedItem:
    """An entry of `categories` or `videos`."""

    __pydantic_config__ = ConfigDict(coerce_numbers_to_str=True)

    id: CocoId
    name: str


ImageBoxes = tuple[CocoImage, list[Box]]


@dataclass(frozen=True, slots=True)
class CocoDataset:
    """A COCO data set. After parsing, image ids are unique and each annotation has an image."""

    images: list[CocoImage]
    annotations: list[CocoAnnotation] = field(default_factory=list)
    categories: list[CocoNamedItem] = field(default_factory=list)
    videos: list[CocoNamedItem] = field(default_factory=list)

    def get_class_names(self) -> dict[CocoId, str]:
        """Return the name of each category, by id."""
        return {category.id: category.name for category in self.categories}

    def get_labelled_boxes_by_image(self) -> list[tuple[CocoImage, list[tuple[Box, str]]]]:
        """Return each image with its boxes and their class names."""
        class_names = self.get_class_names()
        boxes: dict[CocoId, list[tuple[Box, str]]] = {image.id: [] for image in self.images}
        for annotation in self.annotations:
            class_name = annotation.get_class_name(class_names)
            boxes[annotation.image_id].append((annotation.box, class_name))
        return [(image, boxes[image.id]) for image in self.images]

    def get_boxes_by_image(self) -> list[ImageBoxes]:
        """Return each image with its boxes of all classes."""
        return [
            (image, [box for box, _ in labelled_boxes])
            for image, labelled_boxes in self.get_labelled_boxes_by_image()
        ]


_DATASET_ADAPTER = TypeAdapter(CocoDataset)
_RESULTS_ADAPTER = TypeAdapter(list[CocoAnnotation])


def _validate_json(adapter: TypeAdapter[DocumentT], text: str, path: Path) -> DocumentT:
    try:
        return adapter.validate_json(text)
    except ValidationError as error:
        failure = error.errors()[0]
        if failure["type"] == "missing":
            location = ".".join(map(str, failure["loc"]))
            reason = f"{location!r} is missing"
        else:
            reason = format_validation_error(error)
        raise InputError(f"{path} cannot be read as COCO: {reason}") from error


def read_coco_file(path: Path) -> CocoDataset | list[CocoAnnotation]:
    """Return the data set or the results list in `path`, or raise `InputError`."""
    text = read_text(path)
    if text.lstrip().startswith("["):
        return _validate_json(_RESULTS_ADAPTER, text, path)
    dataset = _validate_json(_DATASET_ADAPTER, text, path)
    image_ids: set[CocoId] = set()
    for image in dataset.images:
        if image.id in image_ids:
            raise InputError(f"{path} gives two images the same id, {image.id!r}")
        image_ids.add(image.id)
    for annotation in dataset.annotations:
        if annotation.image_id not in image_ids:
            raise InputError(
                f"{path} has a box on image {annotation.image_id!r}, which is not listed"
            )
    return dataset


def read_coco_dataset(path: Path) -> CocoDataset:
    """Return the data set in `path`. A results list or an invalid file raises `InputError`."""
    document = read_coco_file(path)
    if not isinstance(document, CocoDataset):
        raise InputError(f"{path} is a COCO results list; ground truth must also list its images")
    return document


def write_coco_dataset(path: Path, images: Iterable[ImageBoxes]) -> None:
    """Write `images` to `path` atomically, with ids from 1 and the single category `polyp`."""
    dataset = CocoDataset(images=[], categories=[CocoNamedItem(1, "polyp")])
    for image_id, (image, boxes) in enumerate(images, 1):
        dataset.images.append(replace(image, id=image_id))
        for box in boxes:
            x, y, width, height = (
                round(float(value), 2) for value in (box.x1, box.y1, box.width, box.height)
            )
            annotation = CocoAnnotation(
                id=len(dataset.annotations) + 1,
                image_id=image_id,
                category_id=1,
                bbox=(x, y, width, height),
            )
            dataset.annotations.append(annotation)
    write_atomically(path, _DATASET_ADAPTER.dump_json(dataset, exclude_none=True))
