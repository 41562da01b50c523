"""Which frames are speech: a learned detector, an energy gate and webrtcvad must all agree.

The detector goes first, so that tones, noise and music leave no trace in the state of the other two.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import repeat

import numpy as np
from webrtcvad import Vad

from streamer.arrays import Bools, Floats, Ints
from streamer.audio.features import BANDS, HOP, OVERLAP, RATE, WINDOW, centered, level_db, log_mel, windows
from streamer.audio.inlet import GROUP, GROUP_SAMPLES, LEAD, Inlet
from streamer.onnx_session import open_session

GROUPS_AT_ONCE = 160
"""As many as keep one batch within the processor's cache."""
_QUIETEST_DB = -85.0
_RANGE_DB = 38.0
_PEAK_DECAY_DB = 0.15
_VAD_PEAK_DB = -18.0
_VAD_MODE = 2
_VAD_SAMPLES = 3 * HOP


class Ear:
    """What the gate remembers of one stream."""

    __slots__ = ("frames", "inlet", "memory", "peak_db", "vad")

    def __init__(self, sample_rate: int, memory_size: int) -> None:
        self.inlet = Inlet(sample_rate)
        self.memory = np.zeros(memory_size, np.float32)
        self.vad = Vad(_VAD_MODE)
        self.peak_db = _QUIETEST_DB
        self.frames = 0


@dataclass(frozen=True)
class Heard:
    """The speech frames of several streams end to end, `counts` of them for each."""

    spectra: Floats
    samples: Floats
    ends: Ints
    """For each speech frame, how many frames of its stream have passed when it ends."""
    sureness: Floats
    """For each speech frame, the detector's log odds above its threshold."""
    counts: list[int]
    levels_db: Floats
    """Of every frame, speech or not."""


class Gate:
    def __init__(self, detector: bytes) -> None:
        self._detector = open_session(detector)
        self._memory_size: int = self._detector.get_outputs()[1].shape[1]

    def ear(self, sample_rate: int) -> Ear:
        return Ear(sample_rate, self._memory_size)

    def hear(self, ears: Sequence[Ear], groups: Sequence[int]) -> Heard:
        """Take that many groups of frames, at least one, from each ear's inlet."""
        longest = max(groups)
        samples = np.zeros((len(ears), LEAD + longest * GROUP_SAMPLES), np.float32)
        for ear, count, row in zip(ears, groups, samples, strict=True):
            ear.inlet.take(count, row)
        lengths = np.array(groups, np.int32)
        present = np.arange(longest) < lengths[:, None]
        frames = windows(samples[:, LEAD - OVERLAP :]).reshape(*present.shape, GROUP, WINDOW)
        spectra = np.zeros((*present.shape, GROUP, BANDS), np.float32)
        spectra[present] = log_mel(frames[present].reshape(-1, WINDOW)).reshape(-1, GROUP, BANDS)
        hops = samples[:, LEAD:].reshape(*present.shape, GROUP, HOP)
        levels = level_db(hops)

        loudest = levels.max(axis=2)
        scores = self._detect(ears, spectra, lengths)
        passed = (scores > 0) & present & (loudest > _QUIETEST_DB)
        peaks = _follow_peaks(ears, loudest, passed)
        passed[passed] = _ask_vad(ears, passed.nonzero()[0], hops[passed, 1:-1], peaks[passed])
        speech = passed[..., None] & (levels > peaks[..., None] - _RANGE_DB)

        rows, columns = speech.reshape(len(ears), -1).nonzero()
        ends = np.array([ear.frames + 1 for ear in ears])[rows] + columns
        for ear, count in zip(ears, groups, strict=True):
            ear.frames += count * GROUP
        counts = np.bincount(rows, minlength=len(ears)).tolist()
        return Heard(spectra[speech], hops[speech], ends, scores[rows, columns // GROUP], counts, levels[present])

    def drain(self, ear: Ear, fewest_groups: int = 1) -> Iterator[Heard]:
        """Hear one stream until fewer than that many groups wait."""
        while (groups := ear.inlet.waiting // GROUP_SAMPLES) >= fewest_groups:
            yield self.hear([ear], [min(groups, GROUPS_AT_ONCE)])

    def speech_in(self, samples: Floats) -> Floats:
        """A whole recording at 8 kHz, with all but the speech cut out."""
        ear = self.ear(RATE)
        ear.inlet.push(samples)
        return np.concatenate([samples[:0], *(heard.samples.ravel() for heard in self.drain(ear))])

    def _detect(self, ears: Sequence[Ear], spectra: Floats, lengths: Ints) -> Floats:
        inputs = {
            "spectra": spectra.reshape(len(ears), -1, GROUP * BANDS).transpose(1, 0, 2),
            "lengths": lengths,
            "state": np.array([ear.memory for ear in ears]),
        }
        scores, memories = self._detector.run(["speech", "next_state"], inputs)
        for ear, memory in zip(ears, memories, strict=True):
            ear.memory[:] = memory
        by_ear: Floats = scores.T
        return by_ear


def _follow_peaks(ears: Sequence[Ear], levels: Floats, counted: Bools) -> Floats:
    """The level of the loudest recent speech at each group, which falls slowly while quieter speech goes on."""
    decay = counted.cumsum(axis=1) * _PEAK_DECAY_DB
    before = np.array([ear.peak_db for ear in ears])[:, None]
    peaks: Floats = np.maximum.accumulate(np.maximum(np.where(counted, levels + decay, before), before), axis=1) - decay
    for ear, peak in zip(ears, peaks[:, -1].tolist(), strict=True):
        ear.peak_db = peak
    return peaks


def _ask_vad(ears: Sequence[Ear], owners: Ints, hops: Floats, peaks: Floats) -> list[bool]:
    """About the middle 30 ms of each group. webrtcvad goes by absolute level, so every line is brought to one."""
    gains = (32768 * 10 ** ((_VAD_PEAK_DB - peaks) / 20)).astype(np.float32)
    pcm = (centered(hops.reshape(-1, _VAD_SAMPLES)) * gains[:, None]).astype(np.int16)
    vads = [ear.vad for ear in ears]
    packets = pcm.view(f"V{2 * _VAD_SAMPLES}").ravel().tolist()
    return list(map(Vad.is_speech, map(vads.__getitem__, owners.tolist()), packets, repeat(RATE), repeat(_VAD_SAMPLES)))
