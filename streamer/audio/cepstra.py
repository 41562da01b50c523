"""Mel-frequency cepstral coefficients, for the Gaussian mixtures."""

import numpy as np

from streamer.arrays import Floats
from streamer.audio.features import BANDS

CEPSTRA = 24
DELTAS = 12
DELTA_LAG = 3
FEATURES = CEPSTRA + DELTAS


def _cosines(first: int, used: int) -> Floats:
    # Without coefficient zero the level of the line drops out. The lifter brings the rest to a like spread.
    orders, cosines = np.arange(1, CEPSTRA + 1), np.zeros((BANDS, CEPSTRA), np.float32)
    cosines[first:][:used] = np.cos(np.pi * np.outer(np.arange(used) + 0.5, orders) / used) * (orders + 2) / 128
    return cosines


# From 150 Hz to 3.5 kHz. On a telephone, the other bands say more about where the line cuts off than about the voice.
_COSINES = _cosines(2, 43)
_FULL_BAND_COSINES = _cosines(0, BANDS)


def cepstra(spectra: Floats) -> Floats:
    """(frames, CEPSTRA) from log-mel spectra (frames, BANDS)."""
    return spectra @ _COSINES


def full_band_cepstra(spectra: Floats) -> Floats:
    """The same over every band, for speech that no telephone has cut."""
    return spectra @ _FULL_BAND_COSINES


def with_deltas(frames: Floats, before: Floats) -> Floats:
    """Cepstra (..., frames, CEPSTRA) followed by their change since DELTA_LAG frames earlier, which `before` begins."""
    earlier = np.concatenate([before, frames], axis=-2)[..., :-DELTA_LAG, :DELTAS]
    return np.concatenate([frames, frames[..., :DELTAS] - earlier], axis=-1)
