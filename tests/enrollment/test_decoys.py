import numpy as np
import pytest
from scipy.signal import butter, sosfilt, welch

from streamer.enrollment.decoys import decoys

RATE = 8000


def band(sound):
    hertz, power = welch(sound, RATE)
    return np.interp([0.1, 0.9], power.cumsum() / power.sum(), hertz)


def test_decoys_have_another_pitch_and_the_same_band():
    pulses = (np.arange(4 * RATE) % 64 == 0).astype(np.float32)
    speech = sosfilt(butter(3, (400, 2600), "bandpass", fs=RATE, output="sos"), pulses).astype(np.float32)
    for decoy, speed in zip(decoys(speech), (0.75, 1.33), strict=True):
        period = 40 + np.argmax([decoy[lag:] @ decoy[:-lag] for lag in range(40, 92)])
        assert period == pytest.approx(64 / speed, abs=1)
        # The change of speed alone would put these points a quarter or a third away.
        assert band(decoy) == pytest.approx(band(speech), rel=0.08)
