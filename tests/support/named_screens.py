"""Video processor screens that show a name, beside and over a moving picture."""

from dataclasses import replace

import cv2
import numpy as np

from appliance.common.boxes import Box
from appliance.video.convert import convert_rgb_to_frame
from appliance.video.resize import crop_and_resize

SCREEN_WH = (640, 360)
PICTURE = Box(200, 0, 640, 360)
PANEL = Box(0, 0, 200, 360)
NAME_BOX = Box(260, 60, 460, 88)  # contains the name over the mucosa
MUCOSA_BOX = Box(240, 130, 600, 330)  # is far from any text
FRAME_INTERVAL_US = 80_000
WHITE = (255, 255, 255)

_TEXTURE = cv2.resize(np.random.default_rng(0).uniform(0.55, 1.1, (24, 60)), (1500, 600))
_MUCOSA = (_TEXTURE[..., None] * (200, 110, 90)).astype(np.uint8)


def create_named_screen(offset=0, panel_rgb=(60, 70, 90), name_rgb=WHITE):
    """Return an RGB screen whose picture has moved by `offset` steps. `name_rgb` may be None."""
    rgb = np.empty((*SCREEN_WH[::-1], 3), np.uint8)
    rgb[:, : PANEL.x2] = panel_rgb
    rgb[:, PICTURE.x1 :] = _MUCOSA[3 * offset :, 9 * offset :][: PICTURE.height, : PICTURE.width]
    panel_text_rgb = (0, 0, 0) if np.mean(panel_rgb) > 128 else WHITE
    for row in range(4):
        cv2.putText(rgb, "MUSTERMANN, Erika", (10, 30 + 22 * row), 0, 0.55, panel_text_rgb)
    if name_rgb is not None:
        cv2.putText(rgb, "MUSTERMANN 1964", (NAME_BOX.x1 + 6, 80), 0, 0.6, name_rgb, 2)
    return rgb


def create_frames(screens, format="I420"):
    """Return the RGB `screens` as consecutive frames in `format`."""
    return [
        replace(convert_rgb_to_frame(rgb, format), number=index, time_us=index * FRAME_INTERVAL_US)
        for index, rgb in enumerate(screens)
    ]


def get_brightness(frame, box):
    """Return the largest colour channel of each pixel of `box` in `frame`."""
    return crop_and_resize(frame, box, (box.width, box.height)).max(axis=2)
