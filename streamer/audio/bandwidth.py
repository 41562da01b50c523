"""Whether audio at 16 kHz really has speech above the telephone's band, or was only resampled to that rate."""

import numpy as np

from streamer.arrays import Floats
from streamer.audio.features import WIDE_RATE

_SIZE = 160
_TAPER = np.blackman(_SIZE).astype(np.float32)
_HERTZ = np.fft.rfftfreq(_SIZE, 1 / WIDE_RATE)
_TELEPHONE, _ABOVE = (_HERTZ > 300) & (_HERTZ < 3400), (_HERTZ > 4600) & (_HERTZ < 7000)
_WEAKEST_SHARE = 1e-4
# Hiss that was added after resampling is steady. Speech comes and goes there by far more than this.
_LEAST_SWING = 8


def is_wideband(speech: Floats) -> bool:
    """Of samples from which the silence is gone, a whole number of frames."""
    power = np.square(abs(np.fft.rfft(speech.reshape(-1, _SIZE) * _TAPER)))
    if not len(power):
        return False
    quiet, loud = np.quantile(power[:, _ABOVE].sum(axis=1), [0.1, 0.95])
    return bool(loud > _WEAKEST_SHARE * power[:, _TELEPHONE].sum(axis=1).mean() and loud > _LEAST_SWING * quiet)
