"""Chunks of any size and rate in, whole groups of 10 ms frames at one rate out."""

from collections import deque

import numpy as np
import soxr

from streamer.arrays import Floats, Pcm, Samples
from streamer.audio.features import FRAMES_PER_SECOND, HOP, RATE
from streamer.errors import AudioError

GROUP = 5
GROUP_SAMPLES = GROUP * HOP
LEAD = 3 * HOP
HIGHEST_RATE = 192_000
# Resampling and lossy codecs overshoot full scale a little. 16-bit values held as floats overshoot it by far.
_LOUDEST = 8.0
_INT16, _FLOAT32 = np.dtype(np.int16), np.dtype(np.float32)
_INT16_STEP = np.float32(1 / 32768)


def as_samples(chunk: Samples) -> Floats:
    """A checked float32 copy, so that the caller may reuse its buffer."""
    if not isinstance(chunk, np.ndarray):
        raise AudioError(f"Audio must be a numpy array of floats in [-1, 1] or of int16, not {type(chunk).__name__}.")
    if chunk.ndim != 1:
        if chunk.ndim != 2 or 1 not in chunk.shape:
            raise AudioError(f"Audio must be mono, but its shape is {chunk.shape}. Pass the speaker's channel alone.")
        chunk = chunk.ravel()  # soundfile gives (n, 1), and torchaudio (1, n).
    if chunk.dtype == _INT16:
        return chunk * _INT16_STEP
    if chunk.dtype.kind != "f":
        raise AudioError(f"Audio must be floats in [-1, 1] or int16, not {chunk.dtype}.")
    # The sum of squares bounds the peak and carries NaN, at a third of the cost of finding the peak.
    if not np.vdot(chunk, chunk) <= _LOUDEST**2 and not (peak := abs(chunk).max()) <= _LOUDEST:
        if not np.isfinite(peak):
            raise AudioError("The audio holds NaN or infinite samples.")
        raise AudioError(f"Float audio must lie in [-1, 1], but it reaches {peak:.0f}. Scale it, or pass int16.")
    return chunk.astype(_FLOAT32)


def as_pcm(samples: Floats) -> Pcm:
    return np.clip(np.round(samples * 32768), -32768, 32767).astype(np.int16)


def checked_sample_rate(sample_rate: int) -> int:
    if not isinstance(sample_rate, int | float | np.integer) or not RATE <= sample_rate <= HIGHEST_RATE:
        raise AudioError(f"The sample rate must be from {RATE} to {HIGHEST_RATE} Hz, not {sample_rate!r}.")
    return sample_rate


class Inlet:
    """One stream's audio that has not been framed yet, brought from its `sample_rate` to `to_rate`."""

    __slots__ = ("_chunks", "_group", "_resampler", "sample_rate", "to_rate", "waiting")

    def __init__(self, sample_rate: int, to_rate: int) -> None:
        self.sample_rate, self.to_rate = checked_sample_rate(sample_rate), to_rate
        self.waiting = 0
        self._group = GROUP * to_rate // FRAMES_PER_SECOND
        self._resampler = None if sample_rate == to_rate else soxr.ResampleStream(sample_rate, to_rate, 1)
        self._chunks: deque[Floats] = deque()

    @property
    def groups(self) -> int:
        return self.waiting // self._group

    def push(self, samples: Floats, *, last: bool = False) -> None:
        if self._resampler is not None:
            # After a long chunk the resampler may hold more back than after short ones, and updates would differ.
            while len(samples) > (piece := int(self.sample_rate) // 10):
                self._append(self._resampler.resample_chunk(samples[:piece]))
                samples = samples[piece:]
            samples = self._resampler.resample_chunk(samples, last)
            self._resampler = None if last else self._resampler
        self._append(samples)

    def take(self, groups: int, out: Floats) -> None:
        """Move that many groups to the start of `out`, after the LEAD samples that came before them."""
        wanted, filled = LEAD + groups * self._group, 0
        while filled < wanted:
            chunk = self._chunks.popleft()
            if len(chunk) > wanted - filled:
                self._chunks.appendleft(chunk[wanted - filled :])
                chunk = chunk[: wanted - filled]
            out[filled : filled + len(chunk)] = chunk
            filled += len(chunk)
        self._chunks.appendleft(out[wanted - LEAD : wanted].copy())
        self.waiting -= wanted - LEAD

    def _append(self, samples: Floats) -> None:
        if len(samples):
            if not self._chunks:
                # The first windows reach back before the start. Zeros there would turn a DC offset into a click.
                self._chunks.append(np.full(LEAD, samples[0]))
            self._chunks.append(samples)
            self.waiting += len(samples)
