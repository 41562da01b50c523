"""Fingerprints of speech: which way its fine detail moves, as one code of 126 bits for each patch of 120 ms.

A person who says a word again repeats its slow movements. The quick ones, from 8 to 30 Hz, belong to one utterance, and
a line or a room leaves most of their signs alone. A code holds only those signs: no level, spectrum or phase.

Stores keep fingerprints and cannot make them again, so a change here makes every remembered call unrecognizable.
"""

import numpy as np
from numpy.typing import NDArray

from streamer.arrays import Floats

Codes = NDArray[np.uint64]
"""(patches, 2). The first word holds the slower movements, which survive best."""

PATCH = 12
STRIDE = 6
"""Frames from one code of a fingerprint to the next. What is searched for has a code at every frame."""
BITS, CODE_BYTES = 126, 16
NO_CODES: Codes = np.zeros((0, 2), "<u8")

_BANDS = slice(4, 38)  # 200 to 2,600 Hz: what a small loudspeaker and a telephone both pass.


def _cosines(orders: range, size: int) -> Floats:
    return np.cos(np.pi * np.outer(orders, np.arange(size) + 0.5) / size).astype(np.float32)


def _time_filters() -> Floats:
    """(7, PATCH): a patch's weighted sum, then six movements that ignore what is steady."""
    taper = np.sqrt(np.sin(np.pi * (np.arange(PATCH) + 0.5) / PATCH))
    movements = _cosines(range(2, 8), PATCH) * taper
    movements -= np.outer(movements.sum(axis=1), taper / taper.sum())
    return np.vstack([taper, movements]).astype(np.float32)


_TIME_FILTERS = _time_filters()
_BAND_FILTERS = _cosines(range(21), _BANDS.stop - _BANDS.start).T.copy()
_BAND_SUM = np.ones((len(_BAND_FILTERS), 1), np.float32)


def patch_codes(spectra: Floats, stride: int = 1) -> Codes:
    """A code for the patch that starts at every `stride`th frame of log-mel spectra (frames, BANDS)."""
    if len(spectra) < PATCH:
        return NO_CODES
    # Amplitudes rather than their logarithms, so that the peaks count, and not the valleys that noise fills.
    amplitudes = np.exp(spectra[:, _BANDS] * np.float32(0.5))
    # Or the one loudest frame would set every bit, and any two onsets would look alike.
    amplitudes /= np.sqrt(amplitudes @ _BAND_SUM)
    patches = np.lib.stride_tricks.sliding_window_view(amplitudes, PATCH, axis=0)[::stride]
    filtered = (_TIME_FILTERS @ patches.transpose(2, 0, 1).reshape(PATCH, -1)).reshape(7, len(patches), -1)
    # Relative to its own band's sum, a movement is the same through any microphone.
    movements = filtered[1:]
    movements *= 1 / filtered[0]
    signs = (movements @ _BAND_FILTERS > 0).transpose(1, 0, 2).reshape(len(patches), 2, BITS // 2)
    return np.packbits(signs, axis=2).view("<u8")[..., 0]


def fingerprint(spectra: Floats) -> bytes:
    """What is kept of a recording's speech: 267 bytes a second."""
    return patch_codes(spectra, STRIDE).tobytes()


def codes_in(kept: bytes) -> Codes:
    return np.frombuffer(kept, "<u8").reshape(-1, 2)
