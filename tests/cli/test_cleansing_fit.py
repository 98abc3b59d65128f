import json
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest

from appliance.cleansing.profile import METHODS, load_profile
from tests.support.bowel_images import (
    BROWN_STOOL_RGB,
    HEIGHT,
    WIDTH,
    create_bowel_image,
    write_image,
)

RECTANGLE_TABLE = (
    "file,label,x1,y1,x2,y2\nhalf.png,dirty,0,0,150,256\nhalf.png,Clean,170,0,320,256\n"
)


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    """A current directory that contains `half.png`, whose left half is brown stool."""
    monkeypatch.chdir(tmp_path)
    write_image(tmp_path / "half.png", create_bowel_image(0.5, stool_rgb=BROWN_STOOL_RGB))


@pytest.fixture
def without_sklearn(monkeypatch):
    monkeypatch.setitem(sys.modules, "sklearn.svm", None)
    monkeypatch.delitem(sys.modules, "appliance.cleansing.training", raising=False)


def create_rectangle_annotations():
    return RECTANGLE_TABLE


def create_mask_annotations():
    left_mask = np.zeros((HEIGHT, WIDTH, 3), np.uint8)
    left_mask[:, :160] = 255
    write_image(Path("left.png"), left_mask)
    write_image(Path("right.png"), ~left_mask)
    return "file,label,mask\nhalf.png,dirty,left.png\nhalf.png,clean,right.png\n"


def create_painted_annotations():
    rgb = create_bowel_image(0.5, stool_rgb=BROWN_STOOL_RGB)
    rgb[20:200, 20:140] = (255, 0, 0)
    rgb[20:200, 180:300] = (0, 255, 0)
    write_image(Path("paint.png"), rgb)
    return "file,mask\nhalf.png,paint.png\n"


def create_layer_annotations():
    bgra = np.zeros((HEIGHT, WIDTH, 4), np.uint8)
    bgra[20:200, 20:140] = (0, 0, 255, 255)
    bgra[20:200, 180:300] = (0, 255, 0, 255)
    cv2.imwrite("layer.png", bgra)
    return "file,mask\nhalf.png,layer.png\n"


@pytest.mark.parametrize(
    "create_annotations",
    [
        create_rectangle_annotations,
        create_mask_annotations,
        create_painted_annotations,
        create_layer_annotations,
    ],
)
def test_annotations_train_the_svm_on_a_new_stool_colour(endowatch, create_annotations):
    pytest.importorskip("sklearn")
    Path("in.csv").write_text(create_annotations())
    assert endowatch("cleansing-fit", "--marks", "in.csv", "--out", "fitted.json").exit_code == 0
    write_image(Path("new.png"), create_bowel_image(0.3, stool_rgb=BROWN_STOOL_RGB))

    def measure_clean_fraction(profile_name):
        result = endowatch("cleansing", "new.png", "--profile", profile_name, "--json")
        return json.loads(result.stdout)["items"][0]["clean"]

    assert measure_clean_fraction("colonoscope") > 0.9
    assert measure_clean_fraction("fitted.json") == pytest.approx(0.7, abs=0.03)


def test_grades_fit_the_thresholds_without_sklearn_and_keep_a_backup(endowatch, without_sklearn):
    for name, dirty_fraction in (("0", 0.8), ("poor", 0.6), ("2", 0.4), ("3 good", 0.2)):
        write_image(Path("graded", name, "a.png"), create_bowel_image(dirty_fraction))
    Path("fitted.json").write_text("previous content")
    assert endowatch("cleansing-fit", "--grades", "graded", "--out", "fitted.json").exit_code == 0
    profile = load_profile("fitted.json")
    for method in METHODS:
        assert profile.get_thresholds(method) == pytest.approx((0.3, 0.5, 0.7), abs=0.02)
    assert Path("fitted-earlier.json").read_text() == "previous content"


def test_annotations_without_sklearn_are_rejected_with_the_extra(endowatch, without_sklearn):
    Path("in.csv").write_text(RECTANGLE_TABLE)
    result = endowatch("cleansing-fit", "--marks", "in.csv", "--out", "fitted.json")
    assert result.is_refusal("scikit-learn", "endowatch[fit]")


@pytest.mark.parametrize(
    ("option", "table_text", "expected_texts"),
    [
        ("--marks", RECTANGLE_TABLE.replace("dirty", "stool"), ("row 2", "neither")),
        ("--marks", RECTANGLE_TABLE.replace("320", "900"), ("row 3", "320×256")),
        ("--marks", RECTANGLE_TABLE.replace("dirty", "clean"), ("0 well-exposed dirty",)),
        ("--marks", RECTANGLE_TABLE.replace("half", "missing"), ("missing.png", "--images")),
        ("--grades", "file,grade\nhalf.png,4\n", ("row 2", "0 to 3")),
        ("--grades", "file,grade\nhalf.png,2-3\n", ("two grades",)),
        ("--grades", "file,grade\n", ("no rows",)),
    ],
)
def test_invalid_table_is_rejected_without_output(endowatch, option, table_text, expected_texts):
    if option == "--marks":
        pytest.importorskip("sklearn")
    Path("in.csv").write_text(table_text)
    result = endowatch("cleansing-fit", option, "in.csv", "--out", "fitted.json")
    assert result.is_refusal(*expected_texts)
    assert not Path("fitted.json").exists()
