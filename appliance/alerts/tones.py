"""Synthesis of the three tones, and the mixer that produces a continuous audio stream."""

from collections import deque
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from appliance.records.enums import Tone

SAMPLE_RATE = 48_000
PEAK_AMPLITUDE = 0.9
ATTACK_S, RELEASE_S = 0.004, 0.04  # without an envelope, each note would click
MIN_FAULT_VOLUME = 0.3
MAX_PENDING_TONES = 4

AudioSamples = NDArray[np.float32]


class Melody(NamedTuple):
    """A tone's `notes` as (frequency_hz, duration_s), and the amplitudes of its `harmonics`.

    A frequency of 0 is a rest.
    """

    notes: list[tuple[int, float]]
    harmonics: tuple[float, ...]


# The tones differ in pitch, rhythm and timbre.
MELODIES: dict[Tone, Melody] = {
    "polyp": Melody([(1320, 0.16)], (1.0, 0.15)),
    "fault": Melody(
        [(392, 0.22), (0, 0.08), (311, 0.22), (0, 0.08), (247, 0.45)], (1.0, 0.6, 0.5, 0.3)
    ),
    "ready": Melody([(523, 0.14), (659, 0.14), (784, 0.24)], (1.0,)),
}


def _synthesize_melody(melody: Melody) -> AudioSamples:
    harmonic_numbers = np.arange(len(melody.harmonics)) + 1
    note_samples = []
    for frequency_hz, duration_s in melody.notes:
        time_s = np.arange(round(duration_s * SAMPLE_RATE)) / SAMPLE_RATE
        partials = np.sin(2 * np.pi * frequency_hz * np.outer(time_s, harmonic_numbers))
        envelope = np.minimum(time_s / ATTACK_S, (duration_s - time_s) / RELEASE_S).clip(0, 1)
        note_samples.append((partials @ melody.harmonics) * envelope)
    samples = np.concatenate(note_samples)
    return np.asarray(PEAK_AMPLITUDE * samples / np.abs(samples).max(), np.float32)


TONE_SAMPLES = {tone: _synthesize_melody(melody) for tone, melody in MELODIES.items()}


class ToneMixer:
    """Mixes tones into an endless stream. `play_tone` and `read` may run on different threads."""

    def __init__(self) -> None:
        self._pending: deque[AudioSamples] = deque(maxlen=MAX_PENDING_TONES)
        self._unread = np.zeros(0, np.float32)

    def play_tone(self, tone: Tone, volume: float) -> None:
        """Start `tone` at the next `read`, at a `volume` from 0 to 1. A fault is never silent."""
        gain = max(volume, MIN_FAULT_VOLUME) if tone == "fault" else volume
        self._pending.append(TONE_SAMPLES[tone] * np.float32(gain))

    def read(self, sample_count: int) -> AudioSamples:
        """Return the next `sample_count` samples. Concurrent tones are summed, not queued."""
        sources = [self._unread, *(self._pending.popleft() for _ in range(len(self._pending)))]
        mix = np.zeros(max(sample_count, *map(len, sources)), np.float32)
        for source in sources:
            mix[: len(source)] += source
        self._unread = mix[sample_count:]
        return mix[:sample_count].clip(-1, 1)

    def discard_tones(self) -> None:
        """Discard every tone that is pending or playing."""
        self._pending.clear()
        self._unread = self._unread[:0]

    def read_remaining(self) -> AudioSamples:
        """Return the samples up to the end of the last tone that is pending or playing."""
        return self.read(max(map(len, (self._unread, *self._pending))))
