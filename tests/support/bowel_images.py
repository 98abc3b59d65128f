"""Synthetic images and videos of a bowel, with a known fraction of stool."""

from contextlib import closing
from dataclasses import replace

import cv2
import numpy as np

from appliance.video.convert import convert_rgb_to_frame
from appliance.video.file_sink import VideoWriter
from appliance.video.frame import Frame

MUCOSA_RGB = (200, 105, 85)
STOOL_RGB = (185, 135, 45)
BILE_RGB = (130, 115, 35)
BROWN_STOOL_RGB = (150, 70, 40)  # The built-in profile classifies this as mucosa.
WIDTH, HEIGHT = 320, 256
VIDEO_FPS = 5


def create_bowel_image(dirty_fraction=0.0, mucosa_rgb=MUCOSA_RGB, stool_rgb=STOOL_RGB):
    """Return an RGB image of `mucosa_rgb`, with `stool_rgb` in the left `dirty_fraction`."""
    rgb = np.empty((HEIGHT, WIDTH, 3))
    rgb[:] = mucosa_rgb
    rgb[:, : round(dirty_fraction * WIDTH)] = stool_rgb
    y, x = np.ogrid[:HEIGHT, :WIDTH]
    shading = 0.85 + 0.15 * np.sin(np.hypot(x - 150, y - 120) / 4)
    return (rgb * shading[..., None]).astype(np.uint8)


def create_rgb_frame(rgb):
    """Return a frame of the array `rgb`, clipped to 8 bits."""
    return Frame("RGB", (np.ascontiguousarray(np.clip(rgb, 0, 255), np.uint8),))


def write_image(path, rgb):
    """Write the array `rgb` to the image file `path`, and return `path`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    cv2.imencode(path.suffix, rgb[..., ::-1])[1].tofile(path)
    return path


def write_video(path, *images):
    """Write a video to `path` that shows each of `images` for one second, and return `path`."""
    with closing(VideoWriter(path, VIDEO_FPS)) as writer:
        for number in range(VIDEO_FPS * len(images)):
            frame = convert_rgb_to_frame(images[number // VIDEO_FPS], "I420")
            writer.write(replace(frame, number=number, time_us=number * 10**6 // VIDEO_FPS))
    return path
