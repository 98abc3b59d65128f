"""Detection of the onset of each tone in captured audio."""

from array import array

import numpy as np

from appliance.alerts.tones import SAMPLE_RATE, AudioSamples
from appliance.common.arrays import IntArray

WINDOW_SAMPLES = 12  # 0.25 ms
WINDOW_NS = WINDOW_SAMPLES * 1_000_000_000 // SAMPLE_RATE
MIN_TONE_AMPLITUDE = 0.005
MIN_TONE_TO_NOISE_RATIO = 5
MIN_SILENCE_NS = 150_000_000  # The gaps between the notes of one tone are shorter.


class ToneOnsetDetector:
    """Finds tone onsets. Of the audio, it stores only the peak amplitude of each window."""

    def __init__(self) -> None:
        self._peaks = array("f")
        self._times_ns = array("q")

    def add_samples(self, samples: AudioSamples, start_ns: int) -> None:
        """Add a block of `samples`, the first of which was captured at `start_ns`."""
        window_starts = np.arange(0, len(samples), WINDOW_SAMPLES, dtype=np.int64)
        self._peaks.frombytes(np.maximum.reduceat(np.abs(samples), window_starts).tobytes())
        self._times_ns.frombytes((start_ns + window_starts // WINDOW_SAMPLES * WINDOW_NS).tobytes())

    def find_onsets_ns(self) -> IntArray:
        """Return the times at which the audio exceeds the noise level after a silence."""
        peaks = np.array(self._peaks)
        times_ns = np.array(self._times_ns, np.int64)
        if not len(peaks):
            return times_ns
        threshold = max(MIN_TONE_AMPLITUDE, MIN_TONE_TO_NOISE_RATIO * float(np.median(peaks)))
        tone_times_ns = times_ns[peaks > threshold]
        gaps_ns = np.diff(tone_times_ns, prepend=times_ns[0])
        return np.asarray(tone_times_ns[gaps_ns > MIN_SILENCE_NS])
