"""Detection of markers, the status strip and tones in the appliance's screen and audio output."""

import cv2
import numpy as np
from numpy.typing import NDArray

from appliance.alerts.overlay import MARKER_COLOURS, Rgb
from appliance.alerts.status_strip import RED
from appliance.alerts.tones import MELODIES, SAMPLE_RATE
from appliance.common.boxes import Box
from appliance.records.enums import Tone
from appliance.video.frame import Pixels

CONSOLE_RED = (170, 0, 0)
COLOUR_TOLERANCE = 12
IMAGE_TOLERANCE = 4  # decoding BT.601 as BT.709 gives a larger error
MIN_STRIP_PIXELS = 500
WINDOW_SAMPLES, HOP_SAMPLES = SAMPLE_RATE * 8 // 100, SAMPLE_RATE // 50
MIN_TONE_AMPLITUDE = 0.1  # a fraction of full scale


def compute_colour_mask(
    screen: Pixels, colour: Rgb, tolerance: int = COLOUR_TOLERANCE
) -> NDArray[np.bool_]:
    """Return which pixels of `screen` are within `tolerance` of `colour` in every channel."""
    return np.asarray(np.abs(screen.astype(int) - colour).max(axis=2) <= tolerance)


def is_console_visible(screen: Pixels) -> bool:
    """Return whether `screen` is mostly the red background of the console notice."""
    return bool(compute_colour_mask(screen, CONSOLE_RED).mean() > 0.5)


def has_fault_strip(screen: Pixels) -> bool:
    """Return whether the status strip on `screen` is red."""
    return bool(compute_colour_mask(screen, RED).sum() > MIN_STRIP_PIXELS)


def find_marker(screen: Pixels) -> Box | None:
    """Return the bounding box of the marker-coloured pixels on `screen`, if there are any."""
    mask = compute_colour_mask(screen, MARKER_COLOURS["green"])
    x, y, width, height = cv2.boundingRect(mask.astype(np.uint8))
    return Box(x, y, x + width, y + height) if width else None


def matches_image(screen: Pixels, image: Pixels) -> bool:
    """Return whether `screen`, without its letterbox bars, matches `image` in the centre."""
    bar_height = (len(screen) - len(image) * screen.shape[1] // image.shape[1]) // 2
    content = screen[bar_height : len(screen) - bar_height]
    errors = np.abs(_downsample_centre(content) - _downsample_centre(image)).max(axis=2)
    return bool(np.median(errors) <= IMAGE_TOLERANCE)


def _downsample_centre(image: Pixels) -> NDArray[np.int64]:
    return cv2.resize(image, (32, 32), interpolation=cv2.INTER_AREA)[8:24, 12:24].astype(np.int64)


def detect_tones(samples: NDArray[np.int16]) -> list[Tone]:
    """Return each tone whose frequencies all start in `samples` in the correct order."""
    if len(samples) < WINDOW_SAMPLES:
        return []
    sliding_windows = np.lib.stride_tricks.sliding_window_view(samples / 32768, WINDOW_SAMPLES)
    windows = sliding_windows[::HOP_SAMPLES]
    taper, times_s = np.hanning(WINDOW_SAMPLES), np.arange(WINDOW_SAMPLES) / SAMPLE_RATE

    def find_onset_index(frequency_hz: int) -> float:
        """Return the index of the first window that contains `frequency_hz`, or NaN."""
        kernel = taper * np.exp(2j * np.pi * frequency_hz * times_s)
        is_present = np.abs(windows @ kernel) * 2 / taper.sum() > MIN_TONE_AMPLITUDE
        return float(is_present.argmax()) if is_present.any() else np.nan

    tones: list[Tone] = []
    for tone, (notes, _) in MELODIES.items():
        onsets = [-1, *(find_onset_index(frequency) for frequency, _ in notes if frequency)]
        if (np.diff(onsets) > 0).all():
            tones.append(tone)
    return tones
