"""Other voices, made from an enrollment, that say the same words over the same line.

Any two voices score too high when they share those, or a mood. A call's likeness to the decoys shows by how much.
"""

import numpy as np
import soxr

from streamer.arrays import Floats
from streamer.audio.features import RATE
from streamer.channel.simulator import equalized

_SPEEDS = (0.75, 1.33)
_LENGTH = int(2.5 * RATE)
_TAPER = np.hanning(512)
_SMOOTHING = np.hanning(17)
_LEAST_GAIN_DB, _MOST_GAIN_DB = -60, 25


def decoys(speech: Floats) -> list[Floats]:
    """A deeper voice and a higher one. A change of speed moves the line's band too, so its spectrum is put back."""
    line = _spectrum_db(speech)
    voices = (soxr.resample(speech - speech.mean(), RATE * speed, RATE)[:_LENGTH] for speed in _SPEEDS)
    return [equalized(voice, np.clip(line - _spectrum_db(voice), _LEAST_GAIN_DB, _MOST_GAIN_DB)) for voice in voices]


def _spectrum_db(speech: Floats) -> Floats:
    """Each frequency's share of the power, smoothed over the harmonics."""
    frames = np.lib.stride_tricks.sliding_window_view(speech - speech.mean(), len(_TAPER))[:: len(_TAPER) // 2]
    power = np.convolve(np.square(abs(np.fft.rfft(frames * _TAPER))).mean(axis=0), _SMOOTHING, "same") + 1e-20
    shares: Floats = 10 * np.log10(power / power.sum())
    return shares
