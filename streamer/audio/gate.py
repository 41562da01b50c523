"""Which frames are speech: a learned detector, an energy gate and webrtcvad must all agree.

The detector goes first, so that tones, noise and music leave no trace in the state of the other two.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import repeat

import numpy as np
from webrtcvad import Vad

from streamer.arrays import Bools, Floats, Ints
from streamer.audio.features import (
    BANDS,
    FRAMES_PER_SECOND,
    HOP,
    OVERLAP,
    RATE,
    WIDE_RATE,
    WINDOW,
    centered,
    level_db,
    log_mel,
    windows,
)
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


class VadState:
    """What the gate remembers of one stream. With `wideband`, audio that has 16 kHz is kept at that rate too."""

    __slots__ = ("frames", "groups", "inlet", "memory", "peak_db", "vad", "wide_inlet")

    def __init__(self, sample_rate: int, memory_size: int, *, wideband: bool) -> None:
        self.inlet = Inlet(sample_rate, RATE)
        self.wide_inlet = Inlet(sample_rate, WIDE_RATE) if wideband and sample_rate >= WIDE_RATE else None
        self.groups = 0
        """Of frames that wait to be heard."""
        self.memory = np.zeros(memory_size, np.float32)
        self.vad = Vad(_VAD_MODE)
        self.peak_db = _QUIETEST_DB
        self.frames = 0

    @property
    def seconds(self) -> float:
        return self.frames / FRAMES_PER_SECOND + self.inlet.waiting / RATE

    def push(self, samples: Floats, *, last: bool = False) -> None:
        self.inlet.push(samples, last=last)
        self.groups = self.inlet.groups
        if self.wide_inlet:
            self.wide_inlet.push(samples, last=last)
            self.groups = min(self.groups, self.wide_inlet.groups)

    def close(self) -> None:
        """Let out what the resamplers hold back."""
        self.push(np.zeros(0, np.float32), last=True)


@dataclass(frozen=True)
class SpeechFrames:
    """The speech frames of several streams end to end, `counts` of them for each."""

    spectra: Floats
    samples: Floats
    wideband: list[Floats | None]
    """For each stream that keeps them, its frames' samples at 16 kHz."""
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

    def start(self, sample_rate: int, *, wideband: bool = False) -> VadState:
        return VadState(sample_rate, self._memory_size, wideband=wideband)

    def hear(self, streams: Sequence[VadState], groups: Sequence[int]) -> SpeechFrames:
        """Take that many groups of frames, at least one, from each stream's inlet."""
        longest = max(groups)
        samples = np.zeros((len(streams), LEAD + longest * GROUP_SAMPLES), np.float32)
        for stream, count, row in zip(streams, groups, samples, strict=True):
            stream.inlet.take(count, row)
        lengths = np.array(groups, np.int32)
        present = np.arange(longest) < lengths[:, None]
        frames = windows(samples[:, LEAD - OVERLAP :]).reshape(*present.shape, GROUP, WINDOW)
        spectra = np.zeros((*present.shape, GROUP, BANDS), np.float32)
        spectra[present] = log_mel(frames[present].reshape(-1, WINDOW)).reshape(-1, GROUP, BANDS)
        hops = samples[:, LEAD:].reshape(*present.shape, GROUP, HOP)
        levels = level_db(hops)

        loudest = levels.max(axis=2)
        scores = self._detect(streams, spectra, lengths)
        passed = (scores > 0) & present & (loudest > _QUIETEST_DB)
        peaks = _follow_peaks(streams, loudest, passed)
        passed[passed] = _ask_vad(streams, passed.nonzero()[0], hops[passed, 1:-1], peaks[passed])
        speech = passed[..., None] & (levels > peaks[..., None] - _RANGE_DB)

        rows, columns = speech.reshape(len(streams), -1).nonzero()
        ends = np.array([stream.frames + 1 for stream in streams])[rows] + columns
        for stream, count in zip(streams, groups, strict=True):
            stream.frames += count * GROUP
            stream.groups -= count
        counts = np.bincount(rows, minlength=len(streams)).tolist()
        wideband = [
            _wide_frames(stream.wide_inlet, speech[row, : groups[row]]) if stream.wide_inlet else None
            for row, stream in enumerate(streams)
        ]
        sureness = scores[rows, columns // GROUP]
        return SpeechFrames(spectra[speech], hops[speech], wideband, ends, sureness, counts, levels[present])

    def drain(self, stream: VadState, fewest_groups: int = 1) -> Iterator[SpeechFrames]:
        """Hear one stream until fewer than that many groups wait."""
        while stream.groups >= fewest_groups:
            yield self.hear([stream], [min(stream.groups, GROUPS_AT_ONCE)])

    def speech_in(self, samples: Floats) -> Floats:
        """A whole recording at 8 kHz, with all but the speech cut out."""
        stream = self.start(RATE)
        stream.push(samples)
        return np.concatenate([samples[:0], *(heard.samples.ravel() for heard in self.drain(stream))])

    def _detect(self, streams: Sequence[VadState], spectra: Floats, lengths: Ints) -> Floats:
        inputs = {
            "spectra": spectra.reshape(len(streams), -1, GROUP * BANDS).transpose(1, 0, 2),
            "lengths": lengths,
            "state": np.array([stream.memory for stream in streams]),
        }
        scores, memories = self._detector.run(["speech", "next_state"], inputs)
        for stream, memory in zip(streams, memories, strict=True):
            stream.memory[:] = memory
        by_stream: Floats = scores.T
        return by_stream


def _wide_frames(inlet: Inlet, speech: Bools) -> Floats:
    """The samples of those frames (groups, GROUP) that are speech."""
    samples = np.empty(LEAD + speech.size * inlet.to_rate // FRAMES_PER_SECOND, np.float32)
    inlet.take(len(speech), samples)
    frames: Floats = samples[LEAD:].reshape(*speech.shape, -1)[speech]
    return frames


def _follow_peaks(streams: Sequence[VadState], levels: Floats, counted: Bools) -> Floats:
    """The level of the loudest recent speech at each group, which falls slowly while quieter speech goes on."""
    decay = counted.cumsum(axis=1) * _PEAK_DECAY_DB
    before = np.array([stream.peak_db for stream in streams])[:, None]
    peaks: Floats = np.maximum.accumulate(np.maximum(np.where(counted, levels + decay, before), before), axis=1) - decay
    for stream, peak in zip(streams, peaks[:, -1].tolist(), strict=True):
        stream.peak_db = peak
    return peaks


def _ask_vad(streams: Sequence[VadState], owners: Ints, hops: Floats, peaks: Floats) -> list[bool]:
    """About the middle 30 ms of each group. webrtcvad goes by absolute level, so every line is brought to one."""
    gains = (32768 * 10 ** ((_VAD_PEAK_DB - peaks) / 20)).astype(np.float32)
    pcm = (centered(hops.reshape(-1, _VAD_SAMPLES)) * gains[:, None]).astype(np.int16)
    vads = [stream.vad for stream in streams]
    packets = pcm.view(f"V{2 * _VAD_SAMPLES}").ravel().tolist()
    return list(map(Vad.is_speech, map(vads.__getitem__, owners.tolist()), packets, repeat(RATE), repeat(_VAD_SAMPLES)))
