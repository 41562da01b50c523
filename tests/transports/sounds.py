"""A tone, in files written by the ffmpeg and sox programs, as phones, browsers and PBXs write them."""

import io
import subprocess

import numpy as np
import pytest

from tests.parts import program, wav_bytes

RATE = 8000
TONE = (0.3 * np.sin(2 * np.pi * 440 * np.arange(5 * RATE) / RATE)).astype(np.float32)
WAV = wav_bytes(TONE, RATE)


def convert(path, options="", data=WAV, source="-f wav"):
    command = [program("ffmpeg"), "-v", "error", *source.split(), "-i", "-", *options.split(), path]
    subprocess.run(command, input=data, check=True)
    return path


def assert_is_the_tone(samples, rate):
    assert len(samples) / rate == pytest.approx(5, abs=0.3)
    assert np.abs(np.fft.rfft(samples)).argmax() * rate / len(samples) == pytest.approx(440, abs=2)
    assert samples.std() == pytest.approx(TONE.std(), rel=0.35)


class Pipe(io.BytesIO):
    """It cannot seek, and gives its bytes in small pieces."""

    def seekable(self):
        return False

    def read(self, count):
        return super().read(min(count, 997))
