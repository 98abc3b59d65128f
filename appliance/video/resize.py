"""The preprocessing function that all analyses share: from a native frame to a small RGB image."""

from typing import cast

import cv2

from appliance.common.boxes import Box
from appliance.video.colour import get_to_rgb_matrix
from appliance.video.frame import Frame, Pixels

# Interlaced sources are often flagged as progressive, so the height decides and not the flag.
SINGLE_FIELD_MIN_HEIGHT = 576


def crop_and_resize(frame: Frame, area: Box, size_wh: tuple[int, int]) -> Pixels:
    """Return the `area` of `frame` as an RGB image, stretched to `size_wh`.

    Colour is converted last, when few pixels remain. From `SINGLE_FIELD_MIN_HEIGHT` lines up, only
    one field is read.
    """
    row_step = 2 if frame.height >= SINGLE_FIELD_MIN_HEIGHT else 1
    planes = [cv2.resize(plane[::row_step], size_wh) for plane in frame.crop_planes(area)]
    channels = "".join(layout.channels for layout in frame.layout)
    if len(channels) == 4:  # OpenCV converts three channels several times as fast as four
        components, luma_index = cv2.split(planes[0]), channels.index("Y")
        luma = cv2.addWeighted(components[luma_index], 0.5, components[luma_index + 2], 0.5, 0)
        planes = [luma, components[channels.index("U")], components[channels.index("V")]]
        channels = "YUV"
    merged = cv2.merge(planes) if len(planes) > 1 else planes[0]
    to_rgb = get_to_rgb_matrix(channels, frame.matrix, frame.full_range)
    return cast(Pixels, cv2.transform(merged, to_rgb))
