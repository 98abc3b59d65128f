"""The data behind the built-in profiles. The annotations and scenes are model-labelled."""

import argparse
import csv
import json
import os
import re
from pathlib import Path
from typing import NamedTuple

from appliance.cleansing.annotations import PixelAnnotation, read_pixel_annotations
from appliance.cleansing.graded_frames import (
    GradedExample,
    GradedFrame,
    load_examples,
    read_graded_frames,
)
from appliance.cleansing.input_tables import read_input_table
from appliance.cleansing.profile import CameraType
from appliance.detection.scene_classifier import classify_scene
from appliance.video.scene import Scene

LABEL_DIRECTORY = Path(__file__).parent
UNGRADED_SOURCES = ("bkai-igh", "cvc-clinicdb", "polypgen", "kvasir-cecum")
UNGRADED_STRIDE = 4  # Consecutive frames of a sequence are nearly identical.
GRADE_RANGE_BY_LABEL = {"bbps-0-1": (0, 1), "bbps-2-3": (2, 3)}
# The Nerthus videos show the same colons as the HyperKvasir frames. Video 7 matches none.
SCENE_BY_NERTHUS_VIDEO = dict(
    zip((1, 2, 3, 10, 11, 12, 14, 15, 17, 18, 20, 7), "AABCCFIIHGGN", strict=True)
)


class UngradedExamples(NamedTuple):
    """A regular `sample` of the ungraded data sets, and their frames with a residue label."""

    sample: list[GradedExample]
    transparent: list[GradedExample]
    opaque: list[GradedExample]


def load_hyperkvasir_frames(data_directory: Path) -> list[GradedFrame]:
    """Return the HyperKvasir frames in `data_directory`. `impacted-stool` is not a grade."""
    directory = data_directory / "cleansing"
    with (directory / "hyperkvasir.csv").open() as file:
        return [
            GradedFrame(directory / row["file"], row["scene"], *GRADE_RANGE_BY_LABEL[row["label"]])
            for row in csv.DictReader(file)
            if row["label"] in GRADE_RANGE_BY_LABEL
        ]


def load_nerthus_frames(data_directory: Path) -> list[GradedFrame]:
    """Return the Nerthus frames in `data_directory`, with the scene names of HyperKvasir."""
    frames = []
    for frame in read_graded_frames(data_directory / "cleansing/nerthus"):
        video_number = int(re.findall(r"bowel_(\d+)", frame.path.name)[0])
        frames.append(frame._replace(scene=SCENE_BY_NERTHUS_VIDEO[video_number]))
    return frames


def load_annotations(data_directory: Path, camera: CameraType) -> list[PixelAnnotation]:
    """Return the pixel annotations for `camera`, from the images in `data_directory`."""
    table_path = LABEL_DIRECTORY / f"{camera}-annotations.csv"
    return list(read_pixel_annotations(table_path, camera, data_directory))


def load_graded_examples(data_directory: Path, camera: CameraType) -> list[GradedExample]:
    """Return all usable graded frames for `camera`, from the images in `data_directory`."""
    frames = []
    if camera == "colonoscope":
        frames += load_hyperkvasir_frames(data_directory) + load_nerthus_frames(data_directory)
    frames += read_graded_frames(LABEL_DIRECTORY / f"{camera}-grades.csv", data_directory)
    if camera == "capsule":
        # All of these few frames are in the body, so a classifier error must not exclude one.
        return list(load_examples(frames, camera, lambda *_: Scene(True, "white")))
    return list(load_examples(frames, camera, classify_scene))


def read_residue_labels() -> dict[str, bool]:
    """Return, by file name, whether a frame's yellow regions are transparent rather than opaque."""
    table = read_input_table(LABEL_DIRECTORY / "colonoscope-residue.csv", "file", "residue")
    rows = zip(table.get_strings("file"), table.get_strings("residue"), strict=True)
    return {Path(name).name: residue == "transparent" for name, residue in rows}


def list_ungraded_frames(data_directory: Path) -> list[GradedFrame]:
    """Return the frames in `data_directory` of the data sets that have no cleansing grades.

    The scene is the data set's name. The grade range is 2 to 3, which holds for most of them.
    """
    polyp_directory = data_directory / "polyps"
    return [
        GradedFrame(polyp_directory / image["file_name"], image["source"], 2, 3)
        for split in ("train", "val")
        for image in json.loads((polyp_directory / f"{split}.json").read_text())["images"]
        if image["source"] in UNGRADED_SOURCES
    ]


def load_ungraded_examples(data_directory: Path) -> UngradedExamples:
    """Return the usable examples of the ungraded data sets in `data_directory`."""
    frames, labels = list_ungraded_frames(data_directory), read_residue_labels()
    selections = (
        frames[::UNGRADED_STRIDE],
        [frame for frame in frames if labels.get(frame.path.name) is True],
        [frame for frame in frames if labels.get(frame.path.name) is False],
    )
    return UngradedExamples(
        *(list(load_examples(selection, "colonoscope", classify_scene)) for selection in selections)
    )


def create_parser(description: str | None) -> argparse.ArgumentParser:
    """Return a parser with `description` and `--data`, which defaults to `ENDOWATCH_DATA`."""
    parser = argparse.ArgumentParser(description=description)
    default_directory = os.environ.get("ENDOWATCH_DATA")
    parser.add_argument(
        "--data", type=Path, default=default_directory, required=not default_directory
    )
    return parser
