"""Synthetic screen recordings: markers that are drawn on images, then scaled and compressed."""

import csv
from collections import defaultdict
from typing import NamedTuple

import av
import cv2
import numpy as np

from appliance.common.boxes import Box

MIN_MATCH_IOU = 0.7


class MarkerStyle(NamedTuple):
    """How a simulated system draws its markers, and how its screen is recorded.

    Attributes:
        colour: The RGB colour of the lines.
        line_width: In pixels of the screen.
        arm_fraction: The length of a corner's arm, as a fraction of the side. 0.5 is a rectangle.
        screen_height: The height at which the markers are drawn.
        recording_height: The height at which the screen is recorded.
        crf: The H.264 constant rate factor.
        has_label: Whether a filled label is drawn above each box.
        opacity: From 0 to 1.
        has_outline: Whether the lines have a black outline.
        has_inset: Whether the screen has a green scope-position inset.
    """

    colour: tuple
    line_width: int
    arm_fraction: float = 0.5
    screen_height: int = 720
    recording_height: int = 720
    crf: int = 23
    has_label: bool = False
    opacity: float = 1.0
    has_outline: bool = False
    has_inset: bool = False


def draw_markers(image, boxes, style):
    """Return a copy of the RGB `image` with `boxes` drawn in `style`."""
    canvas = image.copy()
    if style.has_inset:
        height = len(canvas)
        canvas[height * 2 // 3 :, height // 30 : height // 3] = (40, 185, 140)
        centre, axes = (height // 6, height), (height // 12, height // 5)
        cv2.ellipse(canvas, centre, axes, 0, 150, 330, (70, 70, 80), 5)
    background = canvas.copy()
    for box in boxes:
        x1, y1, x2, y2 = map(int, box)
        arm_x, arm_y = (
            max(int(style.arm_fraction * side) + 1, style.screen_height // 50)
            for side in (x2 - x1, y2 - y1)
        )
        corners = [
            np.array([(x + sign_x * arm_x, y), (x, y), (x, y + sign_y * arm_y)])
            for x, sign_x in ((x1, 1), (x2, -1))
            for y, sign_y in ((y1, 1), (y2, -1))
        ]
        if style.has_outline:
            cv2.polylines(canvas, corners, False, (0, 0, 0), style.line_width + 3)
        cv2.polylines(canvas, corners, False, style.colour, style.line_width)
        if style.has_label:
            cv2.rectangle(canvas, (x1, y1 - 20), (x1 + 90, y1), style.colour, -1)
            cv2.putText(canvas, "polyp 0.87", (x1 + 2, y1 - 5), 0, 0.5, (0, 0, 0))
    return cv2.addWeighted(canvas, style.opacity, background, 1 - style.opacity, 0)


def _resize_image(image, target_height):
    height, width = image.shape[:2]
    size_wh = round(width * target_height / height / 2) * 2, target_height
    interpolation = cv2.INTER_AREA if target_height < height else cv2.INTER_LINEAR
    return cv2.resize(image, size_wh, interpolation=interpolation)


def _scale_boxes(boxes, factor):
    return [Box(*(edge * factor for edge in box)) for box in boxes]


def write_video(path, images, fps=25, crf=23):
    """Encode the RGB `images` as H.264 at `fps` and `crf`, write them to `path`, and return it."""
    options = {"crf": str(crf), "preset": "veryfast", "threads": "1"}
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", fps, options)
        for index, image in enumerate(images):
            if index == 0:
                stream.codec_context.height, stream.codec_context.width = image.shape[:2]
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, "rgb24")))
        container.mux(stream.encode(None))
    return path


def read_images(path):
    """Return the frames of the video at `path` as RGB arrays."""
    with av.open(str(path)) as container:
        return [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]


def write_screen_recording(path, images, boxes_by_frame, style):
    """Record `images` with `boxes_by_frame` in `style` to `path`. Return the recorded boxes."""
    source_height = len(images[0])
    screens = (
        draw_markers(
            _resize_image(image, style.screen_height),
            _scale_boxes(boxes, style.screen_height / source_height),
            style,
        )
        for image, boxes in zip(images, boxes_by_frame, strict=True)
    )
    recorded_images = (_resize_image(screen, style.recording_height) for screen in screens)
    write_video(path, recorded_images, crf=style.crf)
    return [_scale_boxes(boxes, style.recording_height / source_height) for boxes in boxes_by_frame]


def read_boxes_by_frame(path, frame_count):
    """Return the boxes in the CSV file `path`, as a list for each of `frame_count` frames."""
    boxes = defaultdict(list)
    with path.open() as file:
        for row in csv.DictReader(file):
            if row["x1"]:
                boxes[int(row["frame"])].append(Box(*(float(row[edge]) for edge in Box._fields)))
    return [boxes[frame] for frame in range(frame_count)]


def boxes_match(actual_boxes, expected_boxes):
    """Return whether `actual_boxes` has the same count and positions as `expected_boxes`."""
    return len(actual_boxes) == len(expected_boxes) and all(
        any(actual.compute_iou(expected) > MIN_MATCH_IOU for actual in actual_boxes)
        for expected in expected_boxes
    )


def generate_mucosa_images(frame_count, size_wh=(320, 240), seed=0):
    """Return `frame_count` pink images of `size_wh`, on a random walk that `seed` determines."""
    rng = np.random.default_rng(seed)
    width, height = size_wh
    noise = rng.uniform(0.4, 1.3, (12, 16))
    shading = cv2.resize(noise, (2 * width, 2 * height), interpolation=cv2.INTER_CUBIC)
    texture = (shading[..., None] * (185, 110, 90)).clip(0, 255).astype(np.uint8)
    steps = rng.integers(-6, 7, (frame_count, 2))
    origins = (np.cumsum(steps, axis=0) + height // 2).clip(0, height)
    return [texture[y : y + height, x : x + width].copy() for x, y in origins]
