"""Training examples for the detector: synthetic calls in which real speech and other sounds take turns."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from streamer.arrays import Bools, Floats
from streamer.audio.features import HOP, OVERLAP, level_db, log_mel, windows
from streamer.channel.simulator import colored_noise
from streamer.training.augment import at_speed, degraded, through_codec
from streamer.training.corpus import LabeledAudio
from streamer.training.detector.music import music
from streamer.training.detector.sounds import SOUNDS, modulated_noise
from streamer.training.detector.synthesis import at_level, log_uniform

FRAMES = 600
_LENGTH = FRAMES * HOP
_AUDIBLE_DB = 28
_CODECS = (("libopus", 7000), ("libopus", 12000), ("real_144", 8000))
_CODEC_CHANCE = 0.3
# After speech a room still rings, and nobody can tell a pause from the end.
_RINGING_FRAMES, _PAUSE_FRAMES = 5, 30
# Changes of turn are few, and they are where the detector errs.
_OPENING_FRAMES, _OPENING_WEIGHT = 60, 2.5


class Calls:
    """Draws calls. Music is slow to make, so a stock of tunes is made once and replayed at other speeds."""

    def __init__(
        self, recordings: Sequence[LabeledAudio], noises: Sequence[Floats], tunes: int, rng: np.random.Generator
    ) -> None:
        self._recordings, self._noises, self._rng = recordings, noises, rng
        weights = np.array([recording.weight * len(recording.samples) ** 0.5 for recording in recordings])
        self._chances = weights / weights.sum()
        self._music = [self._sometimes_coded(music(_LENGTH, rng)) for _ in range(tunes)]
        self._others = [sound for sound in SOUNDS.values() if sound is not music] + [modulated_noise] * 2

    def draw(self) -> tuple[Floats, Floats]:
        """Spectra (FRAMES, BANDS), and each frame's weight: positive for speech, negative for the rest."""
        rng = self._rng
        sound, labels = self._turns()
        if rng.random() < 0.15:
            sound += at_level(self._other(_LENGTH), -rng.uniform(5, 28))
        elif rng.random() < 0.15:
            sound += at_level(colored_noise(_LENGTH, rng), -rng.uniform(2, 14))
        spectra = log_mel(windows(np.pad(self._heard(sound), (OVERLAP, 0))))
        return spectra, _without_buried(labels, spectra)

    def _turns(self) -> tuple[Floats, Floats]:
        """Speech, other sounds and silence in any order, with a weight for each frame."""
        rng = self._rng
        sound, labels = np.zeros(_LENGTH, np.float32), -np.ones(FRAMES)
        changes = rng.choice(np.arange(20, FRAMES - 20, 21), rng.choice([0, 0, 1, 2, 3, 4]), replace=False)
        for start, end in pairwise([0, *sorted(changes.tolist()), FRAMES]):
            kind, turn = rng.random(), sound[start * HOP : end * HOP]
            if kind < 0.42:
                turn[:], labels[start:end] = self._speech(end - start)
                labels[end : end + _RINGING_FRAMES] = 0
            elif kind < 0.92:
                turn[:] = self._other(len(turn))
            elif (labels[:start] > 0).any():
                labels[start : min(end, start + _PAUSE_FRAMES)] = 0
            turn *= 10 ** (rng.normal(0, 3) / 20)
            labels[start : min(end, start + _OPENING_FRAMES)] *= _OPENING_WEIGHT
        return sound, labels

    def _speech(self, frames: int) -> tuple[Floats, Bools]:
        rng = self._rng
        samples = self._recordings[int(rng.choice(len(self._chances), p=self._chances))].samples
        clean = self._excerpt(
            samples, (2 * frames + 200) * HOP, log_uniform(rng, 0.85, 1.2) if rng.random() < 0.5 else 1
        )
        hops = clean.reshape(-1, HOP)
        levels = level_db(hops)
        floor, peak = np.percentile(levels, [10, 97])
        audible = levels > min(peak - 10, max(peak - _AUDIBLE_DB, floor + 8))
        # Lone loud frames are the clicks and breaths of the recording.
        audible &= np.convolve(audible, np.ones(11), "same") > 4
        kept = np.arange(len(hops))
        if rng.random() < 0.15 and audible.any():
            kept = np.flatnonzero(np.convolve(audible, np.ones(rng.integers(1, 8)))[: len(hops)])
        elif rng.random() < 0.5:
            kept = kept[np.argmax(audible[1:] & ~audible[:-1]) :]
        kept = np.resize(kept, frames)
        return hops[kept].ravel() * 10 ** ((5 - peak) / 20), audible[kept]

    def _other(self, length: int) -> Floats:
        rng, kind = self._rng, self._rng.random()
        if kind < 0.52:
            tune = self._music[rng.integers(len(self._music))]
            return at_level(self._excerpt(tune, length, log_uniform(rng, 0.7, 1.3), from_start=rng.random() < 0.4))
        if kind < 0.66 and self._noises:
            noise = self._noises[int(rng.integers(len(self._noises)))]
            return at_level(self._excerpt(noise, length, log_uniform(rng, 0.8, 1.3)))
        return self._others[rng.integers(len(self._others))](length, rng)

    def _excerpt(self, samples: Floats, length: int, speed: float, *, from_start: bool = False) -> Floats:
        start = 0 if from_start else self._rng.integers(len(samples))
        return at_speed(samples.take(start + np.arange(int(length * speed) + HOP), mode="wrap"), speed)[:length]

    def _sometimes_coded(self, sound: Floats) -> Floats:
        """Recorded speech has been through a codec. Were music always pristine, the detector would learn that."""
        if self._rng.random() >= _CODEC_CHANCE:
            return sound
        return through_codec(at_level(sound, -22), *_CODECS[self._rng.integers(len(_CODECS))])

    def _heard(self, sound: Floats) -> Floats:
        """Through a channel or straight from a file, sometimes with packets lost, in 16 bits at any level."""
        rng = self._rng
        if rng.random() < 0.8:
            sound = degraded(sound, rng, self._noises)
        if rng.random() < 0.05:
            sound = sound * np.repeat(rng.random(FRAMES // 2) > rng.uniform(0.01, 0.08), 2 * HOP)
        return np.round(np.clip(at_level(sound, rng.uniform(-62, -5)), -1, 1) * 32768) / 32768


def _without_buried(labels: Floats, spectra: Floats) -> Floats:
    """Speech that the noise covers counts for little: to pass it, the detector would have to pass the noise."""
    floor = np.percentile(spectra[labels >= 0], 15, axis=0) if (labels > 0).any() else spectra[0]
    clearance = np.sort(spectra - floor, axis=1)[:, -8:].mean(axis=1)
    return np.where(labels > 0, labels * np.clip(clearance - 2.2, 0.05, 1), labels)
