"""Conversion of an RGB image to a frame in a native pixel format."""

import cv2
import numpy as np

from appliance.video.colour import get_from_rgb_matrix
from appliance.video.frame import PLANE_LAYOUTS, ColourMatrix, Frame, Pixels


def convert_rgb_to_frame(
    rgb: Pixels, format: str, matrix: ColourMatrix = "bt709", full_range: bool = False
) -> Frame:
    """Return the image `rgb` as a new frame with the given `format`, `matrix` and `full_range`.

    The image's width and height must be multiples of the format's cell size.
    """
    height, width = rgb.shape[:2]
    planes = []
    for channels, cell_width, cell_height in PLANE_LAYOUTS[format]:
        column_count, row_count = size_wh = width // cell_width, height // cell_height
        subsampled = rgb if size_wh == (width, height) else cv2.resize(rgb, size_wh)
        plane = cv2.transform(subsampled, get_from_rgb_matrix(channels, matrix, full_range))
        plane = plane.reshape(row_count, column_count, -1)
        if channels.count("Y") == 2:  # packed 4:2:2 stores each pixel's own luma
            luma = cv2.transform(rgb, get_from_rgb_matrix("Y", matrix, full_range))
            plane[..., channels.index("Y") :: 2] = luma.reshape(height, -1, 2)
        planes.append(np.asarray(plane, np.uint8))
    return Frame(format, tuple(planes), matrix=matrix, full_range=full_range)
