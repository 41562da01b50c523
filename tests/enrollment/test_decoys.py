import numpy as np
import pytest

from streamer.enrollment.decoys import decoys

RATE = 8000


def band(sound):
    frames = np.lib.stride_tricks.sliding_window_view(sound, 256)[::128] * np.hanning(256)
    hertz, power = np.fft.rfftfreq(256, 1 / RATE), np.square(abs(np.fft.rfft(frames))).mean(axis=0)
    return np.interp([0.1, 0.9], power.cumsum() / power.sum(), hertz)


def test_decoys_have_another_pitch_and_the_same_band():
    pulses = (np.arange(4 * RATE) % 64 == 0).astype(np.float32)
    hertz = np.fft.rfftfreq(len(pulses), 1 / RATE) + 1
    line = ((1 + (400 / hertz) ** 6) * (1 + (hertz / 2600) ** 12)) ** -0.5
    speech = np.fft.irfft(np.fft.rfft(pulses) * line).astype(np.float32)
    for decoy, speed in zip(decoys(speech), (0.75, 1.33), strict=True):
        period = 40 + np.argmax([decoy[lag:] @ decoy[:-lag] for lag in range(40, 92)])
        assert period == pytest.approx(64 / speed, abs=1)
        # The change of speed alone would put these points a quarter or a third away.
        assert band(decoy) == pytest.approx(band(speech), rel=0.08)
