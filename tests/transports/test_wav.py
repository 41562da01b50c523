import numpy as np
import pytest

from streamer.audio.inlet import as_samples
from streamer.transports.wav import mixed_down, parse_wav
from tests.transports.packets import ffmpeg

RAMP = np.arange(-8000, 8000, 16, dtype=np.int16)


@pytest.mark.parametrize("codec", ["pcm_s16le", "pcm_s24le", "pcm_s32le", "pcm_f32le"])
@pytest.mark.parametrize("gains", [[1], [3, -1], [4, 0, 0, 0]])
def test_channels_are_mixed_down_to_their_mean(codec, gains):
    given = ("-f", "s16le", "-ar", "16000", "-ac", str(len(gains)))
    packet = ffmpeg(np.outer(RAMP, gains).astype("<i2").tobytes(), "-c:a", codec, "-f", "wav", given=given)
    samples, sample_rate = parse_wav(mixed_down(packet))
    assert (sample_rate, (as_samples(samples) * 32768).tolist()) == (16000, RAMP.tolist())
