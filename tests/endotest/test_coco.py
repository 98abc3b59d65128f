"""The COCO parser and writer that scoring and training share."""

import json

import pytest

from appliance.common.boxes import Box
from appliance.common.errors import InputError
from appliance.endotest.coco import CocoImage, read_coco_dataset, write_coco_dataset
from tests.support.scoring_data import write_text_file


def read_document(directory, document):
    return read_coco_dataset(write_text_file(directory / "coco.json", json.dumps(document)))


def test_round_trip_preserves_source_group_mask_and_boxes(tmp_path):
    first = CocoImage(1, "a.png", 64, 48, source="set", group="7", mask="masks/a.png")
    images = [(first, [Box(1.5, 2, 11.5, 22)]), (CocoImage(2, "b.png"), [])]
    write_coco_dataset(tmp_path / "coco.json", images)
    assert read_coco_dataset(tmp_path / "coco.json").get_boxes_by_image() == images
    document = json.loads((tmp_path / "coco.json").read_text())
    assert document["images"][1] == {"id": 2, "file_name": "b.png"}
    assert document["annotations"] == [
        {"id": 1, "image_id": 1, "category_id": 1, "bbox": [1.5, 2, 10, 20]}
    ]


def test_numeric_group_is_text_and_unrelated_source_object_is_ignored(tmp_path):
    document = {"images": [{"id": 1, "group": 7, "source": {"database": "other"}}]}
    (image,) = read_document(tmp_path, document).images
    assert (image.group, image.source) == ("7", None)


def test_class_name_falls_back_to_the_category_id(tmp_path):
    box = {"image_id": "a", "bbox": [0, 0, 1, 1]}
    document = {
        "images": [{"id": "a"}],
        "categories": [{"id": 1, "name": "polyp"}],
        "annotations": [box | {"category_id": 1}, box | {"category_id": 2}, box],
    }
    ((_, boxes),) = read_document(tmp_path, document).get_labelled_boxes_by_image()
    assert [class_name for _, class_name in boxes] == ["polyp", "2", ""]


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ({"images": [{"id": 1}, {"id": 1}]}, "two images the same id"),
        ({"images": [], "annotations": [{"image_id": 3, "bbox": [0, 0, 1, 1]}]}, "not listed"),
        ({"images": [{"id": 1}], "annotations": [{"image_id": 1}]}, "'annotations.0.bbox' is"),
        ({"images": [], "annotations": [{"image_id": 1, "bbox": [0, 0, 1, 1e999]}]}, "finite"),
        ([], "results list"),
        (None, "cannot be read as COCO"),
    ],
)
def test_invalid_dataset_is_rejected(tmp_path, document, message):
    with pytest.raises(InputError, match=message):
        read_document(tmp_path, document)
