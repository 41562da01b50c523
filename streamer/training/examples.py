"""Training examples for the network: a pool of degraded speech, and random batches cut from it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from streamer.arrays import Bools, Floats, Ints
from streamer.audio.features import BANDS, RATE, level_db, log_mel, windows
from streamer.embedding.network import network_inputs
from streamer.training.augment import at_speed, degraded, in_another_mood
from streamer.training.corpus import LabeledAudio
from streamer.training.progress import Progress, in_batches

SPEEDS = (0.82, 0.91, 1.0, 1.1, 1.2)
_PIECE = int(4.5 * RATE)
_WHOLLY_USED = 12 * RATE
_FEWEST_FRAMES = 100
_LEAD_FRAMES = 150
_ORDERS = np.arange(1, 33)[:, None]
_RIPPLES = (np.cos(np.pi * _ORDERS * (np.arange(BANDS) + 0.5) / BANDS) * (0.5 / _ORDERS + 0.05)).astype(np.float32)


@dataclass(frozen=True)
class Pool:
    """Pieces of speech end to end. Each speaker at each speed is a class."""

    spectra: Floats
    starts: Ints
    lengths: Ints
    classes: Ints

    def piece(self, index: int) -> Floats:
        return self.spectra[self.starts[index] :][: self.lengths[index]].astype(np.float32)

    def draw(self, size: int, rng: np.random.Generator) -> Ints:
        """Pieces, by their length."""
        return self.starts.searchsorted(rng.integers(len(self.spectra), size=size), "right") - 1

    def network_inputs(self, pieces: Ints, frames: int, rng: np.random.Generator) -> Floats:
        """For the convolutional network: a random cut of each piece."""
        spectra, lead_means, frames_before = self._cuts(pieces, frames, rng)
        return network_inputs(spectra, lead_means * frames_before[:, None], frames_before)

    def encoder_inputs(self, pieces: Ints, frames: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """For the recurrent encoder: a random cut of each piece, and the mean spectrum up to its end."""
        spectra, lead_means, frames_before = self._cuts(pieces, frames, rng)
        return spectra, (lead_means * frames_before[:, None] + spectra.sum(axis=1)) / (frames_before[:, None] + frames)

    def _cuts(self, pieces: Ints, frames: int, rng: np.random.Generator) -> tuple[Floats, Floats, Floats]:
        """Each with its own pace, contrast and coloring; and the mean spectrum and length of the speech before it."""
        size, lengths = len(pieces), self.lengths[pieces, None]
        steps = (np.arange(_LEAD_FRAMES + frames) * rng.uniform(0.85, 1.18, (size, 1))).astype(int)
        spectra = self.spectra[self.starts[pieces, None] + (rng.integers(lengths) + steps) % lengths].astype(np.float32)
        spectra *= rng.uniform(0.92, 1.08, (size, 1, 1)).astype(np.float32)
        spectra += (rng.standard_normal((size, len(_RIPPLES)), np.float32) @ _RIPPLES)[:, None]
        # Most cuts stand for the middle of a call, where the running mean has settled.
        frames_before = (rng.uniform(0, 400, size) * (rng.random(size) < 0.7)).astype(np.float32)
        return spectra[:, _LEAD_FRAMES:], spectra[:, :_LEAD_FRAMES].mean(axis=1), frames_before


def render_pool(
    recordings: Sequence[LabeledAudio],
    noises: Sequence[Floats],
    rng: np.random.Generator,
    progress: Progress,
    speeds: Sequence[float] = SPEEDS,
) -> Pool:
    """Every recording at every speed, cut into pieces that each get their own channel.

    Most speakers have one session. With a channel for each recording, the network would learn the channel.
    """
    speakers = {speaker: index for index, speaker in enumerate(sorted({r.speaker for r in recordings}))}
    heaviest = max(recording.weight for recording in recordings)
    pieces, classes = [], []
    for (recording,) in in_batches(recordings, 1, "Simulating channels", progress):
        # A second minute of one session teaches less than another speaker's few seconds.
        chance = recording.weight / heaviest * min(1, _WHOLLY_USED / len(recording.samples)) ** 0.5
        for variant, speed in enumerate(speeds):
            samples = np.roll(recording.samples, rng.integers(_PIECE))
            for piece in np.array_split(samples, max(1, round(len(samples) / _PIECE))):
                if rng.random() > chance:
                    continue
                clean = in_another_mood(piece, speed, rng)
                heard = degraded(clean, rng, noises)
                spectra = log_mel(windows(heard)[_audible(clean, rng)])
                if len(spectra) >= _FEWEST_FRAMES:
                    pieces.append(spectra.astype(np.float16))
                    classes.append(speakers[recording.speaker] * len(speeds) + variant)
    return _pool(pieces, classes)


def clean_pool(recordings: Sequence[LabeledAudio], rng: np.random.Generator, progress: Progress) -> Pool:
    """One piece for each class, in order: some speech from every recording of the speaker, as it was recorded."""
    by_speaker = defaultdict(list)
    for recording in recordings:
        by_speaker[recording.speaker].append(recording.samples)
    pieces = []
    for (speaker,) in in_batches(sorted(by_speaker), 1, "Placing the speakers", progress):
        own = by_speaker[speaker]
        samples = np.concatenate([part[: _WHOLLY_USED // len(own)] for part in own])
        for speed in SPEEDS:
            voice = at_speed(samples, speed)
            pieces.append(log_mel(windows(voice)[_audible(voice, rng)]).astype(np.float16))
    return _pool(pieces, range(len(pieces)))


def _pool(pieces: Sequence[Floats], classes: Sequence[int]) -> Pool:
    lengths = np.array([len(piece) for piece in pieces])
    return Pool(np.concatenate(pieces), np.cumsum(lengths) - lengths, lengths, np.array(classes))


def _audible(clean: Floats, rng: np.random.Generator) -> Bools:
    """The frames that a speech gate might pass: gates differ with the line, so this one is drawn at random."""
    levels = level_db(windows(clean))
    loud = levels > np.percentile(levels, 97) - rng.uniform(22, 36)
    return np.convolve(loud, np.ones(rng.integers(1, 8)))[: len(loud)] > 0
