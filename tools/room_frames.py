"""A drawn examination room: the video from outside the body for tests and simulations."""

import cv2
import numpy as np

from appliance.video.convert import convert_rgb_to_frame
from appliance.video.frame import Frame

WALL_RGB = (205, 195, 170)
# Each has its (x1, y1, x2, y2) in fractions of the room, and its colour.
FURNITURE = (
    ((0.0, 0.72, 1.0, 1.0), (120, 125, 130)),  # the floor
    ((0.62, 0.12, 0.86, 0.72), (140, 100, 65)),  # a door
    ((0.22, 0.36, 0.44, 0.8), (225, 228, 230)),  # the endoscopy tower
    ((0.2, 0.16, 0.46, 0.35), (35, 38, 45)),  # its monitor
    ((0.25, 0.44, 0.41, 0.5), (70, 72, 80)),  # its processor
    ((0.25, 0.56, 0.41, 0.62), (70, 72, 80)),  # its light source
    ((0.48, 0.56, 0.95, 0.78), (50, 110, 170)),  # a drape
)
PAN_FRACTION = 0.25  # of the frame's size


def render_room_frames(frame_count: int, size_wh: tuple[int, int], format: str) -> list[Frame]:
    """Return `frame_count` frames of `size_wh` in the pixel `format`, which pan in one loop."""
    width, height = size_wh
    room_wh = np.multiply(size_wh, 1 + PAN_FRACTION).astype(int)
    room = np.full((room_wh[1], room_wh[0], 3), WALL_RGB, np.uint8)
    for box, colour in FURNITURE:
        x1, y1, x2, y2 = (np.tile(room_wh, 2) * box).astype(int)
        room[y1:y2, x1:x2] = colour
    blurred = np.asarray(cv2.GaussianBlur(room, (0, 0), width / 300), np.uint8)
    frames = []
    for angle in np.linspace(0, 2 * np.pi, frame_count, endpoint=False):
        position = (1 + np.array([np.cos(angle), np.sin(angle)])) / 2
        x, y = (position * (room_wh - size_wh)).astype(int)
        frames.append(convert_rgb_to_frame(blurred[y : y + height, x : x + width], format))
    return frames
