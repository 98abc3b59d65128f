"""Thumbnail images of a procedure's markers, from its recordings."""

import base64
import csv
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import cv2

from appliance.audit.procedure_log import MarkerTrack
from appliance.audit.timeline import TimelineMarker
from appliance.common.boxes import Box
from appliance.common.errors import InputError
from appliance.video.file_source import VideoFile
from appliance.video.frame import Frame
from appliance.video.redaction import find_still_redaction
from appliance.video.resize import crop_and_resize

MAX_IMAGES = 10
IMAGE_HEIGHT_PX = 280
JPEG_QUALITY = 85
OUTLINE_COLOUR = (0, 255, 0)
OUTLINE_MARGIN_PX = 3
OUTLINE_WIDTH_PX = 2
TIMESTAMP_TOLERANCE_S = 0.001


class MarkerView(NamedTuple):
    """A frame, with its picture area and a marker's box in that frame's pixels."""

    frame: Frame
    area: Box
    marker_box: Box


class MarkerImage(NamedTuple):
    """A marker and its JPEG thumbnail."""

    marker: TimelineMarker
    data_url: str


class RecordedFrameLocation(NamedTuple):
    """A frame's position in a recording, and the top left corner of the recorded screen area."""

    video_path: Path
    time_s: float
    x1: int
    y1: int


class RecordingIndex:
    """Finds a journal's frames in the recordings in `directory`.

    A frame can be absent: the recorder skips frames under load, and files are truncated or pruned.
    """

    def __init__(self, directory: Path) -> None:
        self._directory = directory

    def find_view(self, track: MarkerTrack) -> MarkerView | None:
        """Return the recorded frame on which `track` has its highest score, if there is one."""
        recorded = [
            (location, marker)
            for frame, marker in track.appearances
            if (location := self._locations.get((frame.frame, frame.time_us)))
        ]
        if not recorded:
            return None
        location, marker = max(recorded, key=lambda appearance: appearance[1].score)
        marker_box = marker.box.translate_by(-location.x1, -location.y1)
        with suppress(InputError), VideoFile(location.video_path) as video:
            for frame_in_file in video:
                if frame_in_file.time_us / 1e6 >= location.time_s - TIMESTAMP_TOLERANCE_S:
                    return MarkerView(frame_in_file.copy(), frame_in_file.bounds, marker_box)
        return None

    @cached_property
    def _locations(self) -> dict[tuple[int, int], RecordedFrameLocation]:
        """The recorded frames, by frame number and timestamp."""
        locations = {}
        for index_path in self._directory.glob("segment-*.csv"):
            video_path, first_us = index_path.with_suffix(".ts"), None
            with suppress(ValueError, csv.Error), index_path.open(newline="") as file:
                rows = csv.reader(file)
                next(rows, None)  # The header.
                for _, frame_number, time_ms, x1, y1 in rows:
                    time_us = round(float(time_ms) * 1000)
                    if first_us is None:
                        first_us = time_us
                    locations[int(frame_number), time_us] = RecordedFrameLocation(
                        video_path, (time_us - first_us) / 1e6, int(x1), int(y1)
                    )
        return locations


def _encode_thumbnail(view: MarkerView) -> str:
    frame, area, marker_box = view
    pixel_width, pixel_height = frame.pixel_aspect
    height = IMAGE_HEIGHT_PX
    width = max(1, round(height * area.width * pixel_width / (area.height * pixel_height)))
    redacted = find_still_redaction(frame).copy_frame(frame)  # older recordings are not redacted
    oversampled = crop_and_resize(redacted, area, (2 * width, 2 * height))
    image = cv2.resize(oversampled, (width, height), interpolation=cv2.INTER_AREA)
    x1, y1, x2, y2 = marker_box.translate_by(-area.x1, -area.y1)
    scale_x, scale_y = width / area.width, height / area.height
    top_left = int(x1 * scale_x) - OUTLINE_MARGIN_PX, int(y1 * scale_y) - OUTLINE_MARGIN_PX
    bottom_right = int(x2 * scale_x) + OUTLINE_MARGIN_PX, int(y2 * scale_y) + OUTLINE_MARGIN_PX
    cv2.rectangle(image, top_left, bottom_right, OUTLINE_COLOUR, OUTLINE_WIDTH_PX)
    _, jpeg = cv2.imencode(".jpg", image[..., ::-1], (cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY))
    return "data:image/jpeg;base64," + base64.b64encode(jpeg.tobytes()).decode()


def create_marker_images(
    markers: Iterable[TimelineMarker], find_view: Callable[[MarkerTrack], MarkerView | None]
) -> list[MarkerImage]:
    """Return images of the longest `markers` for which `find_view` has a frame, in time order."""
    images: list[MarkerImage] = []
    for marker in sorted(markers, key=lambda marker: -marker.duration_s):
        if len(images) == MAX_IMAGES:
            break
        if view := find_view(marker.track):
            images.append(MarkerImage(marker, _encode_thumbnail(view)))
    return sorted(images, key=lambda image: (image.marker.start_s, image.marker.end_s))
