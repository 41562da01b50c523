"""Synthetic variation for training: other speeds, and channels that end in a real codec."""

from collections.abc import Sequence

import av
import numpy as np
import soxr

from streamer.arrays import Floats
from streamer.audio.features import RATE
from streamer.channel.simulator import random_channel

# GSM, G.723.1, G.726 and Opus are left out, so that they can check what training has not met.
_CODECS = (("real_144", 8000), ("aac", 10000), ("nellymoser", 16000), ("mp3", 8000), ("mp3", 16000))
_CODEC_CHANCE = 0.08
_PITCH_SPREAD = 0.05
_TAPER = np.sin(np.pi * (np.arange(256) + 0.5) / 256).astype(np.float32)
_RADIANS = np.linspace(0, np.pi, 129)
_QUEFRENCIES = np.arange(22)[:, None]


def at_speed(samples: Floats, speed: float) -> Floats:
    """Played faster or slower, which moves pitch and formants: in effect, another voice."""
    changed: Floats = samples if speed == 1 else soxr.resample(samples, RATE * speed, RATE, "MQ")
    return changed


def with_formants_scaled(samples: Floats, factor: float) -> Floats:
    """The spectral envelope stretched by that factor, with the pitch left where it is."""
    size, half = len(_TAPER), len(_TAPER) // 2
    padded = np.pad(samples, (half, size))
    spectra = np.fft.rfft(np.lib.stride_tricks.sliding_window_view(padded, size)[::half] * _TAPER, norm="ortho")
    magnitudes = abs(spectra)
    # Holding up the valleys between harmonics keeps the pitch out of the envelope.
    magnitudes[:, 1:-1] = np.maximum(magnitudes[:, 1:-1], (magnitudes[:, :-2] + magnitudes[:, 2:]) / 2)
    cosines = np.cos(_QUEFRENCIES * _RADIANS)
    change = np.cos(_QUEFRENCIES * np.minimum(_RADIANS / factor, np.pi)) - cosines
    gains = np.log(magnitudes + 1e-6) @ (np.linalg.pinv(cosines) @ change).astype(np.float32)
    frames = np.fft.irfft(spectra * np.exp(np.clip(gains, -2.5, 2.5)), norm="ortho") * _TAPER
    joined: Floats = (frames[:-1, half:] + frames[1:, :half]).ravel()[: len(samples)]
    return joined


def in_another_mood(samples: Floats, speed: float, rng: np.random.Generator) -> Floats:
    """The voice that `speed` makes, at another pitch and pace. Pitch moves from day to day; formants do not."""
    pitch = float(np.exp(np.clip(rng.normal(0, _PITCH_SPREAD), -0.18, 0.18)))
    return with_formants_scaled(at_speed(samples, speed * pitch), 1 / pitch)


def babble(speech: Sequence[Floats], rng: np.random.Generator, count: int = 30) -> list[Floats]:
    """Crowds of four to seven talkers, each eight seconds long."""
    crowds = []
    for _ in range(count):
        talkers = [np.resize(speech[index], 8 * RATE) for index in rng.integers(len(speech), size=rng.integers(4, 8))]
        crowds.append(np.sum([talker / (talker.std() + 1e-9) for talker in talkers], axis=0))
    return crowds


def degraded(samples: Floats, rng: np.random.Generator, noises: Sequence[Floats]) -> Floats:
    """The samples through a fresh random channel, at the same length."""
    heard = random_channel(rng, rooms=0.45)(samples, rng, noises)
    if rng.random() < _CODEC_CHANCE:
        heard = through_codec(heard, *_CODECS[rng.integers(len(_CODECS))])
    return heard


def through_codec(samples: Floats, codec: str, bit_rate: int) -> Floats:
    """Encoded and decoded again, with the codec's delay taken off."""
    encoder, decoder = (av.CodecContext.create(codec, mode) for mode in ("w", "r"))
    assert isinstance(encoder, av.AudioCodecContext) and isinstance(decoder, av.AudioCodecContext)
    encoder.format = (encoder.codec.audio_formats or [])[0]
    encoder.bit_rate = bit_rate
    for context in (encoder, decoder):
        context.sample_rate, context.layout = RATE, "mono"
    frame = av.AudioFrame.from_ndarray(np.pad(samples, (0, RATE // 4))[None], format="flt", layout="mono")
    frame.sample_rate, frame.pts = RATE, 0
    packets = [*encoder.encode(frame), *encoder.encode(None)]
    to_float = av.AudioResampler("flt", "mono", RATE)
    frames = [part for packet in packets for whole in decoder.decode(packet) for part in to_float.resample(whole)]
    # Some versions of the decoder drop the delay themselves.
    delay = max(0, -(frames[0].pts or 0))
    return np.concatenate([part.to_ndarray()[0] for part in frames])[delay : delay + len(samples)]
