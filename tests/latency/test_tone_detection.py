import numpy as np

from appliance.alerts.tones import SAMPLE_RATE, TONE_SAMPLES
from appliance.latency.tone_detection import ToneOnsetDetector

BLOCK_SAMPLES = 441


def test_each_tone_has_one_onset_above_background_noise():
    audio = np.random.default_rng(0).normal(0, 0.004, 4 * SAMPLE_RATE).astype(np.float32)
    for tone, start_s in (("polyp", 0.503), ("fault", 2.0)):
        start = round(start_s * SAMPLE_RATE)
        audio[start : start + len(TONE_SAMPLES[tone])] += TONE_SAMPLES[tone] / 2
    detector = ToneOnsetDetector()
    for start in range(0, len(audio), BLOCK_SAMPLES):
        detector.add_samples(audio[start : start + BLOCK_SAMPLES], start * 10**9 // SAMPLE_RATE)
    first_ms, second_ms = detector.find_onsets_ns() / 1e6
    assert 503 <= first_ms < 505  # A tone fades in over 4 ms, and starts below the noise level.
    assert 2000 <= second_ms < 2002
