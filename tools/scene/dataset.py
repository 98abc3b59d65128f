"""The labelled images of the scene network. Their light modes are model-labelled, by rule."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from appliance.common.errors import InputError
from appliance.video.frame import Frame, Pixels
from appliance.video.image_files import find_images, read_image
from appliance.video.picture_area import get_still_image_area
from appliance.video.scene import LightMode
from tools.datasets.images import crop_and_downscale
from tools.datasets.stills import read_stills

STORED_SIZE = 176
TRAINING_FILES = ("polyps/train.json", "polyps/val.json", "polyps/gastric.json")
TEST_FILE = "polyps/test.json"
IN_BODY_DIRECTORIES = (
    "unlabelled/bkai-test",
    "unlabelled/polypgen-stills",
    "cleansing/colon-capsule",
)
BADGE_SOURCES = ("bkai-igh", "bkai-test")
WHITE_LIGHT_SOURCES = ("hyperkvasir-prep", "colon-capsule")  # green stool there resembles dye
# Regions as (x1, y1, x2, y2), in fractions of the image: the badge, and all that is masked.
BADGE_REGION = (0.925, 0.103, 0.985, 0.141)
MASKED_REGION = (0.88, 0.0, 1.0, 0.18)
MIN_BADGE_LEVEL, MIN_BADGE_FRACTION = 170, 0.25
MIN_LIT_LEVEL = 40
# The fraction of lit pixels that are green or blue. Between the two, the light is unlabelled.
MAX_WHITE_LIGHT_FRACTION, MIN_OTHER_LIGHT_FRACTION = 0.08, 0.4
# Some of BKAI's processors show no badge, so only its pink frames count as white light.
MIN_PINK_BLUE_TO_GREEN, MAX_PINK_GREEN_TO_RED = 0.78, 0.8


@dataclass(frozen=True, eq=False)
class SceneImage:
    """One labelled image.

    Attributes:
        rgb: Its picture area, `STORED_SIZE` pixels square, with the badge's corner masked.
        source: The name of its data set.
        group: Is shared by the frames of one sequence.
        in_body: Whether it is from inside the body.
        light_mode: None outside the body, and where the rules are undecided.
        path: Its file, or None if it is drawn.
    """

    rgb: Pixels
    source: str
    group: str
    in_body: bool
    light_mode: LightMode | None = None
    path: Path | None = None


def _get_region(pixels: Pixels, region: tuple[float, float, float, float]) -> Pixels:
    height, width = pixels.shape[:2]
    x1, y1, x2, y2 = np.round(np.multiply(region, (width, height) * 2)).astype(int)
    return pixels[y1:y2, x1:x2]


def has_light_badge(screen: Pixels) -> bool:
    """Return whether the whole `screen` shows Fujifilm's white FICE or LCI badge."""
    is_white = _get_region(screen, BADGE_REGION).min(axis=2) > MIN_BADGE_LEVEL
    return bool(is_white.mean() > MIN_BADGE_FRACTION)


def label_light_mode(rgb: Pixels, source: str) -> LightMode | None:
    """Return the light mode of the in-body image `rgb` from `source` by its colour, or None."""
    if source in WHITE_LIGHT_SOURCES:
        return "white"
    pixels = _get_region(rgb, (0.15, 0.15, 0.85, 0.85))[::2, ::2].reshape(-1, 3).astype(np.float32)
    max_level = pixels.max(axis=1)
    pixels = pixels[(max_level > MIN_LIT_LEVEL) & (max_level < 250)]
    if not len(pixels):
        return None
    red, green, blue = pixels.T
    green_or_blue_fraction = np.mean(np.maximum(green, blue) > 0.95 * red)
    if green_or_blue_fraction > MIN_OTHER_LIGHT_FRACTION:
        return "other"
    is_pink = (
        blue.mean() > MIN_PINK_BLUE_TO_GREEN * green.mean()
        and green.mean() < MAX_PINK_GREEN_TO_RED * red.mean()
    )
    is_undecided = source in BADGE_SOURCES and not is_pink
    return None if is_undecided or green_or_blue_fraction > MAX_WHITE_LIGHT_FRACTION else "white"


def extract_picture(frame: Frame, in_body: bool = True) -> Pixels:
    """Return the picture area of `frame` at `STORED_SIZE`. Unless `in_body`, that is all of it."""
    area = get_still_image_area(frame) if in_body else frame.bounds
    rgb = crop_and_downscale(frame, area, 2 * STORED_SIZE)
    size_wh = STORED_SIZE, STORED_SIZE
    return np.asarray(cv2.resize(rgb, size_wh, interpolation=cv2.INTER_AREA), np.uint8)


def read_scene_image(path: Path, source: str, group: str, in_body: bool) -> SceneImage:
    """Return the image at `path`, of `source` and `group`, with a light mode if it is `in_body`."""
    frame = read_image(path)
    has_badge = source in BADGE_SOURCES and has_light_badge(frame.planes[0])
    _get_region(frame.planes[0], MASKED_REGION)[:] = 0  # in every source, so that it is no cue
    rgb = extract_picture(frame, in_body)
    light_mode: LightMode | None = None
    if in_body:
        light_mode = "other" if has_badge else label_light_mode(rgb, source)
    return SceneImage(rgb, source, group, in_body, light_mode, path)


def _read_coco_images(paths: Iterable[Path]) -> list[SceneImage]:
    return [
        read_scene_image(still.path, still.source, still.group, in_body=True)
        for path in paths
        for still in read_stills(path)
    ]


def _read_directories(directories: Iterable[Path], in_body: bool) -> list[SceneImage]:
    return [
        read_scene_image(path, directory.name, path.name, in_body)
        for directory in directories
        for path in find_images([directory])
    ]


def read_training_images(data_directory: Path) -> list[SceneImage]:
    """Return the images of `data_directory` that may be trained on.

    Each subdirectory of its `outside/` is one source.
    """
    outside_directories = sorted(
        path for path in (data_directory / "outside").glob("*") if path.is_dir()
    )
    if not outside_directories:
        raise InputError(f"{data_directory / 'outside'} has no subdirectories of images")
    return [
        *_read_coco_images(data_directory / name for name in TRAINING_FILES),
        *_read_directories((data_directory / name for name in IN_BODY_DIRECTORIES), in_body=True),
        *_read_directories(outside_directories, in_body=False),
    ]


def read_test_images(data_directory: Path) -> list[SceneImage]:
    """Return the test split of `data_directory`, which is never trained on."""
    return _read_coco_images([data_directory / TEST_FILE])
