"""Measurement of the clean fraction of one frame."""

from typing import NamedTuple

import cv2
import numpy as np

from appliance.cleansing.colour_cast import ColourCast, measure_cast, remove_cast
from appliance.cleansing.frame_filters import (
    RejectionReason,
    is_badly_exposed,
    is_other_light,
    is_red_out,
)
from appliance.cleansing.lookup_table import CLEAN_VALUE, build_lookup_table, classify_pixels
from appliance.cleansing.pixel_masks import compute_usable_mask
from appliance.cleansing.profile import CameraType, CleansingProfile, Method
from appliance.cleansing.texture import TextureClassifier
from appliance.common.boxes import Box
from appliance.video.frame import Frame, Pixels
from appliance.video.resize import crop_and_resize
from appliance.video.scene import Scene, SceneFunction

SAMPLE_SIZE_WH = (160, 128)


class PreprocessedFrame(NamedTuple):
    """The input of the classifiers. `rgb` is `uncorrected_rgb` with `cast_amount` removed."""

    rgb: Pixels
    uncorrected_rgb: Pixels
    usable_mask: Pixels
    cast_amount: float
    rejection_reason: RejectionReason | None


class FrameMeasurement(NamedTuple):
    """The clean fraction of a frame, or None with a `rejection_reason`.

    `pixel_count` is the number of classified pixels, and the frame's weight within a video.
    """

    clean_fraction: float | None
    pixel_count: int = 0
    rejection_reason: RejectionReason | None = None


def preprocess_frame(
    frame: Frame, area: Box, camera: CameraType, scene: Scene | None
) -> PreprocessedFrame:
    """Return the picture `area` of `frame`, resized, masked and filtered for a `camera` type.

    `scene` is the frame's scene, or None for a blank frame. It affects only `rejection_reason`.
    """
    rgb = crop_and_resize(frame, area, SAMPLE_SIZE_WH)
    usable_mask = compute_usable_mask(rgb)
    is_colonoscope = camera == "colonoscope"
    cast = measure_cast(rgb, usable_mask) if is_colonoscope else ColourCast()
    reason: RejectionReason | None = None
    if scene is None or not scene.in_body:
        reason = "no bowel in view"
    elif is_colonoscope and (scene.untested_light or is_other_light(rgb, usable_mask)):
        reason = "other light or dye"
    elif is_badly_exposed(rgb, usable_mask):
        reason = "too dark or bright"
    elif is_red_out(rgb, usable_mask):
        reason = "red-out"
    elif cast.is_other_light:
        reason = "other light or dye"
    return PreprocessedFrame(remove_cast(rgb, cast.amount), rgb, usable_mask, cast.amount, reason)


class PixelClassifier:
    """The classifier `method` of `profile`, which must be one of `profile.methods`."""

    def __init__(self, profile: CleansingProfile, method: Method) -> None:
        self._lookup_table = build_lookup_table(profile, "index" if method == "index" else "svm")
        texture = profile.texture if method == "texture" else None
        self._texture_classifier = TextureClassifier(texture.network) if texture else None

    def classify_frame(self, frame: PreprocessedFrame) -> Pixels:
        """Return a value from 0 (dirty) to `CLEAN_VALUE` for each pixel of `frame`."""
        colour_values = classify_pixels(self._lookup_table, frame.rgb)
        if self._texture_classifier is None:
            return colour_values
        texture_values = self._texture_classifier.classify_pixels(
            frame.uncorrected_rgb, frame.usable_mask
        )
        return np.maximum(colour_values, texture_values)

    def compute_clean_fraction(self, frame: PreprocessedFrame) -> float:
        """Return the mean, from 0 to 1, over the usable pixels of `frame`."""
        return cv2.mean(self.classify_frame(frame), frame.usable_mask)[0] / CLEAN_VALUE


class CleansingGrader:
    """Measures and grades frames with `method`, by default the first method of `profile`.

    Only frames that `classify_scene` finds in the body and in white light are measured. Raises
    `InputError` if `profile` lacks `method`.
    """

    def __init__(
        self, profile: CleansingProfile, classify_scene: SceneFunction, method: Method | None = None
    ) -> None:
        self.profile = profile
        self.method = method or profile.methods[0]
        self.thresholds = profile.get_thresholds(self.method)
        self.classifier = PixelClassifier(profile, self.method)
        self._classify_scene = classify_scene

    def preprocess_frame(self, frame: Frame, area: Box) -> PreprocessedFrame:
        """Return the picture `area` of `frame`, preprocessed for the profile's camera."""
        return preprocess_frame(frame, area, self.profile.camera, self._classify_scene(frame, area))

    def measure_frame(self, frame: Frame, area: Box) -> FrameMeasurement:
        """Return the measurement of the picture `area` of `frame`."""
        return self.measure_preprocessed(self.preprocess_frame(frame, area))

    def measure_preprocessed(self, frame: PreprocessedFrame) -> FrameMeasurement:
        """Return the measurement of `frame`, with the clean fraction rounded to four decimals."""
        if frame.rejection_reason:
            return FrameMeasurement(None, 0, frame.rejection_reason)
        clean_fraction = self.classifier.compute_clean_fraction(frame)
        return FrameMeasurement(round(clean_fraction, 4), cv2.countNonZero(frame.usable_mask))

    def get_grade(self, clean_fraction: float | None) -> int | None:
        """Return the grade of `clean_fraction`, or None for a rejected frame."""
        if clean_fraction is None:
            return None
        return self.profile.get_grade(clean_fraction, self.method)
