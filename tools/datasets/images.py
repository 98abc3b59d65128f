"""Downscaled image copies for a data set."""

from pathlib import Path

import cv2

from appliance.common.boxes import Box
from appliance.video.frame import Frame, Pixels
from appliance.video.resize import crop_and_resize


def crop_and_downscale(frame: Frame, area: Box, max_side: int) -> Pixels:
    """Return `area` of `frame` in RGB, preprocessed as for detection, at most `max_side` across."""
    scale = min(1, max_side / max(area.width, area.height))
    return crop_and_resize(frame, area, (round(area.width * scale), round(area.height * scale)))


def write_image(path: Path, pixels: Pixels) -> None:
    """Write RGB or grey `pixels` to `path`, in the format that its suffix names."""
    path.parent.mkdir(parents=True, exist_ok=True)
    _, encoded = cv2.imencode(path.suffix, pixels[..., ::-1] if pixels.ndim == 3 else pixels)
    path.write_bytes(encoded.tobytes())
