import numpy as np
import pytest

from streamer.errors import AudioError
from streamer.transports.files import read_audio
from tests.parts import CLIP_RATE, clip, wav_bytes
from tests.transports.sounds import Pipe

LENGTH = 8 * CLIP_RATE
SILENCE = np.zeros(LENGTH, np.float32)


def voice(name, purpose="call"):
    return clip(name, purpose)[:LENGTH]


def stereo(left, right):
    return wav_bytes(np.stack([left, right], axis=1))


def turns(first, second, leak=0.0):
    """A conversation, with each side leaking into the other's channel."""
    left, right = np.concatenate([first, SILENCE]), np.concatenate([SILENCE, second])
    return stereo(left + leak * right, right + leak * left)


@pytest.mark.parametrize("leak", [0, 0.1])
@pytest.mark.parametrize("source", [bytes, Pipe])
def test_two_voices_need_a_channel(engine, source, leak):
    with pytest.raises(AudioError, match=r"different voices on channels 1 and 2.*--channel"):
        read_audio(source(turns(voice("alice"), voice("bob"), leak)), engine=engine)


@pytest.mark.parametrize("channel", [2, "right"])
def test_a_chosen_channel_is_read_alone(channel):
    samples, _ = read_audio(stereo(voice("alice"), voice("bob")), channel=channel)
    assert np.allclose(samples, voice("bob"), atol=1e-4)


@pytest.mark.parametrize("gain", [0, 0.3, 1, -1])
@pytest.mark.parametrize("source", [bytes, Pipe])
def test_a_silent_copied_or_inverted_channel_needs_no_choice(engine, source, gain):
    samples, _ = read_audio(source(stereo(gain * voice("bob"), voice("bob"))), engine=engine)
    assert np.allclose(np.abs(samples), np.abs(voice("bob")), atol=1e-4)


@pytest.mark.parametrize("source", [bytes, Pipe])
def test_loud_noise_on_the_other_channel_is_not_a_voice(engine, source):
    hiss = 0.2 * np.random.default_rng(0).standard_normal(LENGTH).clip(-4, 4)
    late = np.concatenate([SILENCE[: 3 * CLIP_RATE], voice("bob")])[:LENGTH]
    samples, _ = read_audio(source(stereo(hiss, late)), engine=engine)
    assert np.allclose(samples, late, atol=1e-4)


@pytest.mark.parametrize("source", [bytes, Pipe])
def test_one_voice_through_two_microphones_needs_no_choice(engine, source):
    samples, _ = read_audio(source(stereo(voice("bob"), 0.7 * np.roll(voice("bob"), 40))), engine=engine)
    assert np.allclose(samples, voice("bob"), atol=1e-4)


def test_without_a_model_any_two_sounds_need_a_channel():
    with pytest.raises(AudioError, match="--channel"):
        read_audio(turns(voice("bob"), voice("bob", "enroll")))
