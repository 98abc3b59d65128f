"""Images that show which pixels were classified as dirty."""

import math
from collections.abc import Iterable
from pathlib import Path

import cv2
import numpy as np

from appliance.cleansing.grader import CleansingGrader
from appliance.cleansing.lookup_table import CLEAN_VALUE
from appliance.cleansing.pixel_masks import compute_usable_mask
from appliance.cleansing.profile import GRADE_NAMES
from appliance.cleansing.recordings import RecordingFrame
from appliance.common.boxes import Box
from appliance.common.files import find_unused_path
from appliance.video.frame import Frame, Pixels
from appliance.video.redaction import DelayedFrame, Redaction, VideoRedactor, find_still_redaction
from appliance.video.resize import crop_and_resize

PANEL_WIDTH = 480
MIN_PANEL_HEIGHT = 16
MAX_PANEL_HEIGHT = 2 * PANEL_WIDTH
CAPTION_HEIGHT = 30
DIRTY_RGB = (0, 110, 255)  # Blue does not occur in a bowel.
DIRTY_OPACITY = 0.7


def _resize_mask(mask: Pixels, rgb: Pixels) -> Pixels:
    return np.asarray(cv2.resize(mask, rgb.shape[1::-1], interpolation=cv2.INTER_NEAREST), np.uint8)


def _tint_dirty_pixels(rgb: Pixels, pixel_values: Pixels) -> Pixels:
    opacity = DIRTY_OPACITY * (1 - pixel_values / np.float32(CLEAN_VALUE))
    tint = cv2.merge([np.full(opacity.shape, value, np.uint8) for value in DIRTY_RGB])
    return np.asarray(cv2.blendLinear(rgb, tint, 1 - opacity, opacity), np.uint8)


def _render_caption(text: str) -> Pixels:
    image = np.zeros((CAPTION_HEIGHT, 2 * PANEL_WIDTH, 3), np.uint8)
    white = (255, 255, 255)
    cv2.putText(image, text, (8, 21), cv2.FONT_HERSHEY_SIMPLEX, 0.6, white, 1, cv2.LINE_AA)
    return image


def render_classification(
    frame: Frame, area: Box, grader: CleansingGrader, redaction: Redaction | None
) -> Pixels:
    """Return an RGB image of the picture `area` of `frame` beside its classification by `grader`.

    Dirty pixels are blue, and excluded pixels are grey. `redaction` applies to the image, and not
    to the grade.
    """
    preprocessed = grader.preprocess_frame(frame, area)
    height = round(PANEL_WIDTH * area.height / area.width)
    height = min(max(height, MIN_PANEL_HEIGHT), MAX_PANEL_HEIGHT)
    visible_frame = frame if redaction is None else redaction.copy_frame(frame)
    rgb = crop_and_resize(visible_frame, area, (PANEL_WIDTH, height))
    dimmed_grey = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY) // 2
    classified = np.asarray(cv2.cvtColor(dimmed_grey, cv2.COLOR_GRAY2RGB))
    clean_fraction = grader.measure_preprocessed(preprocessed).clean_fraction
    if clean_fraction is None:
        caption = f"Not graded: {preprocessed.rejection_reason}"
    else:
        pixel_values = grader.classifier.classify_frame(preprocessed)
        tinted = _tint_dirty_pixels(rgb, _resize_mask(pixel_values, rgb))
        usable_mask = _resize_mask(preprocessed.usable_mask, rgb) & compute_usable_mask(rgb)
        cv2.copyTo(tinted, usable_mask, classified)
        grade_name = GRADE_NAMES[grader.profile.get_grade(clean_fraction, grader.method)]
        caption = f"{clean_fraction:.0%} clean: {grade_name}. Blue is dirty, grey is excluded."
    return np.vstack([np.hstack([rgb, classified]), _render_caption(caption)], dtype=np.uint8)


class ClassificationImageWriter:
    """Writes the classification by `grader` as PNG files in `output_directory`.

    It writes every image, and one video frame per `interval_s` (0 means every frame). It never
    overwrites a file. The images are redacted unless `whole_screen` is set. `fixed_area` is the
    picture area, or None to detect it.
    """

    def __init__(
        self,
        output_directory: Path,
        grader: CleansingGrader,
        interval_s: float,
        fixed_area: Box | None = None,
        whole_screen: bool = False,
    ) -> None:
        self._output_directory = output_directory
        self._grader = grader
        self._interval_s = interval_s
        self._fixed_area = fixed_area
        self._whole_screen = whole_screen
        self._redactor: VideoRedactor[RecordingFrame] = VideoRedactor(fixed_area)
        self._current_path: Path | None = None
        self._last_interval: tuple[Path, int] | None = None
        output_directory.mkdir(parents=True, exist_ok=True)

    def write_frame(self, item: RecordingFrame) -> None:
        """Write the image for `item` once its redaction is known, unless its interval has one."""
        path, _, time_s = item.position
        if path != self._current_path:
            self._current_path = path
            self.flush_frames()
        if self._whole_screen:
            self._write_image(item, None)
        elif time_s is None:
            self._write_image(item, find_still_redaction(item.frame, self._fixed_area))
        else:
            self._write_delayed_frames(self._redactor.add_frame(item.frame, item))

    def flush_frames(self) -> None:
        """Write the images of the last frames of a video. Call it after the last frame."""
        self._write_delayed_frames(self._redactor.flush_frames())

    def _write_delayed_frames(self, frames: Iterable[DelayedFrame[RecordingFrame]]) -> None:
        for delayed in frames:
            self._write_image(delayed.context, delayed.redaction)

    def _write_image(self, item: RecordingFrame, redaction: Redaction | None) -> None:
        path, frame_number, time_s = item.position
        if time_s is None:
            file_name = f"{path.stem}-dirty.png"
        else:
            index = math.floor(time_s / self._interval_s) if self._interval_s else frame_number
            if (path, index) == self._last_interval:
                return
            self._last_interval = path, index
            file_name = f"{path.stem}-{frame_number:06}-dirty.png"
        rgb = render_classification(item.frame, item.area, self._grader, redaction)
        _, png = cv2.imencode(".png", rgb[..., ::-1])
        png.tofile(find_unused_path(self._output_directory / file_name))
