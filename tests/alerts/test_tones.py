from itertools import combinations

import numpy as np

from appliance.alerts.tones import SAMPLE_RATE, TONE_SAMPLES, ToneMixer


def test_tones_differ_in_pitch_and_duration():
    for a, b in combinations(TONE_SAMPLES.values(), 2):
        pitches = sorted(np.abs(np.fft.rfft(tone, SAMPLE_RATE)).argmax() for tone in (a, b))
        assert pitches[1] > 1.5 * pitches[0]
        assert max(len(a), len(b)) > 1.5 * min(len(a), len(b))


def test_mixer_outputs_a_complete_tone_between_silences():
    mixer = ToneMixer()
    assert not mixer.read(480).any()
    mixer.play_tone("polyp", 0.5)
    samples = np.concatenate([mixer.read(480) for _ in range(30)])
    np.testing.assert_allclose(samples[: len(TONE_SAMPLES["polyp"])], TONE_SAMPLES["polyp"] / 2)
    assert not samples[len(TONE_SAMPLES["polyp"]) :].any()


def test_fault_tone_is_audible_at_volume_zero():
    mixer = ToneMixer()
    mixer.play_tone("polyp", 0)
    assert not mixer.read_remaining().any()
    mixer.play_tone("fault", 0)
    assert mixer.read_remaining().max() > 0.2
