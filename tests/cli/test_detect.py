import csv
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image

from appliance.common.boxes import Box
from appliance.video.image_files import read_image
from appliance.video.phantom import Phantom

PHANTOM = Phantom(size_wh=(1920, 1080), format="BGR")
LESION_FRAME_NUMBER = next(n for n in range(len(PHANTOM)) if PHANTOM.get_lesion_boxes(n)) + 30
SCREEN = PHANTOM.render_frame(LESION_FRAME_NUMBER).planes[0]


@pytest.fixture(autouse=True)
def _use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read_csv_rows():
    return list(csv.reader(Path("found.csv").read_text("utf-8").splitlines()))


def test_directory_of_screens_in_any_format_gives_one_row_per_lesion(endowatch):
    Path("in/deeper").mkdir(parents=True)
    images = {
        "in/alpha.png": cv2.cvtColor(SCREEN, cv2.COLOR_BGR2BGRA),
        "in/deeper/16 bit.TIF": SCREEN.astype(np.uint16) * 257,
        "in/é, 1.jpg": SCREEN,
    }
    for name, pixels in images.items():
        cv2.imwrite(name, pixels)
    Path("in/._alpha.png").write_text("left by macOS")
    assert endowatch("detect", "in", "--out", "found.csv").exit_code == 0
    header, *rows = read_csv_rows()
    assert header == ["file", "x1", "y1", "x2", "y2", "score"]
    assert [row[0] for row in rows] == list(images)
    (lesion,) = PHANTOM.get_lesion_boxes(LESION_FRAME_NUMBER).values()
    assert all(Box(*map(int, row[1:5])).compute_iou(lesion) > 0.5 for row in rows)


def test_min_score_sets_the_threshold(endowatch):
    cv2.imwrite("a.jpg", SCREEN)
    # it gives low scores too
    arguments = ("detect", "a.jpg", "--out", "found.csv", "--model", "small")
    endowatch(*arguments, "--min-score", 1)
    assert len(read_csv_rows()) == 1
    endowatch(*arguments, "--min-score", 0)
    assert len(read_csv_rows()) > 2


def test_unreadable_images_are_named_and_other_results_are_written(endowatch):
    cv2.imwrite("=good.png", SCREEN)
    Path("bad.png").write_bytes(Path("=good.png").read_bytes()[:-5000])
    Path("empty.jpg").touch()
    assert endowatch("detect", ".", "--out", "found.csv").is_refusal(
        "bad.png", "empty.jpg", "other 1"
    )
    assert read_csv_rows()[1][0] == "'=good.png"


@pytest.mark.parametrize("bits", [8, 10, 12, 16])
def test_16_bit_file_is_scaled_by_its_used_bit_depth(bits):
    cv2.imwrite("a.png", SCREEN[::4, ::4].astype(np.uint16) << (bits - 8))
    assert np.array_equal(read_image(Path("a.png")).planes[0], SCREEN[::4, ::4])


def test_exif_orientation_is_applied():
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(np.rot90(SCREEN[::4, ::4, ::-1])).convert("CMYK").save("a.jpg", exif=exif)
    assert cv2.absdiff(read_image(Path("a.jpg")).planes[0], SCREEN[::4, ::4]).mean() < 4


def test_unsupported_image_is_rejected_with_its_format(endowatch):
    cv2.imwritemulti("pages.tif", [SCREEN[::8, ::8]] * 2)
    cv2.imwrite("float.tif", SCREEN[::8, ::8].astype(np.float32))
    Path("scan.dcm").write_bytes(bytes(128) + b"DICM")
    for name, cause in [("pages.tif", "several"), ("float.tif", "float32"), ("scan.dcm", "DICOM")]:
        assert endowatch("detect", name, "--out", "found.csv").is_refusal(f"{name} ", cause)
        assert endowatch("cleansing", name).is_refusal(f"{name} ", cause)


def test_unsupported_images_in_a_directory_are_each_reported(endowatch):
    unsupported = ["scan.dcm", "IM0001", "1.2.840.113", "phone.HEIC"]
    for name in unsupported:
        Path(name).write_bytes(bytes(128) + b"DICM")
    assert endowatch("detect", ".", "--out", "found.csv").is_refusal("no images", "is DICOM")
    Path("README").write_text("no image")
    cv2.imwrite("a.jpg", SCREEN)
    for result in endowatch("detect", ".", "--out", "found.csv"), endowatch("cleansing", "."):
        assert result.exit_code == 0
        assert [line.split()[1] for line in result.stderr.splitlines()] == sorted(unsupported)


def test_missing_input_or_an_image_as_output_is_rejected(endowatch):
    assert endowatch("detect", "missing", "--out", "found.csv").is_refusal("no such file")
    assert endowatch("detect", ".", "--out", "found.csv").is_refusal("no images")
    cv2.imwrite("a.jpg", SCREEN)
    assert endowatch("detect", "a.jpg", "--out", "a.jpg").is_refusal("overwrite")
