"""Phantom screens as JPEG files with simulated stool, and their annotations and grades."""

from pathlib import Path

import cv2
import numpy as np

from appliance.common.boxes import Box
from appliance.video.phantom import Phantom
from tools.benchmark.context import BenchmarkContext
from tools.benchmark.synthetic_video import get_widescreen_size

UNIQUE_IMAGE_COUNT = 12
DIRTY_FRACTIONS = (0.8, 0.5, 0.25, 0.05)  # indexed by grade
STOOL_GAINS_BGR = np.array([0.35, 1.5, 0.95])


def _render_jpeg(phantom: Phantom, number: int) -> tuple[bytes, dict[str, Box]]:
    """Return frame `number` with its left part tinted, and the two regions by label."""
    area, frame = phantom.area, phantom.render_frame(number)
    boundary_x = area.x1 + DIRTY_FRACTIONS[number % len(DIRTY_FRACTIONS)] * area.width
    dirty = area._replace(x2=boundary_x).round_coordinates()
    clean = area._replace(x1=boundary_x).round_coordinates()
    (pixels,) = frame.crop_planes(dirty)
    pixels[:] = cv2.transform(pixels, np.diag(STOOL_GAINS_BGR))
    return cv2.imencode(".jpg", frame.planes[0])[1].tobytes(), {"dirty": dirty, "clean": clean}


def write_images(context: BenchmarkContext, height: int, image_count: int) -> Path:
    """Return a new directory of `image_count` images of `height` rows, seeded by `context`.

    It also contains marks.csv and grades.csv, the inputs of `cleansing-fit`.
    """
    phantom = Phantom(context.seed, get_widescreen_size(height), fps=1, format="BGR")
    rendered = [_render_jpeg(phantom, number) for number in range(UNIQUE_IMAGE_COUNT)]
    directory = context.work_directory / f"images-{height}"
    directory.mkdir()
    annotation_rows, grade_rows = ["file,label,x1,y1,x2,y2"], ["file,grade"]
    for index in range(image_count):
        name = f"{index}.jpg"
        jpeg, regions = rendered[index % UNIQUE_IMAGE_COUNT]
        (directory / name).write_bytes(jpeg)
        grade_rows.append(f"{name},{index % len(DIRTY_FRACTIONS)}")
        if index < UNIQUE_IMAGE_COUNT:
            for label, box in regions.items():
                annotation_rows.append(",".join(map(str, (name, label, *box))))
    (directory / "marks.csv").write_text("\n".join(annotation_rows))
    (directory / "grades.csv").write_text("\n".join(grade_rows))
    return directory
