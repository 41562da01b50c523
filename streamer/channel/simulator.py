"""A seeded family of synthetic channels: room, noise, microphone, distortion, line and companding.

Filters are applied as spectra, which needs nothing but numpy and so keeps enrollment quick to start.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from streamer.arrays import Floats
from streamer.audio.features import RATE

_GRID = np.linspace(0, RATE / 2, 257)
_OCTAVES = np.log2((_GRID + 60) / 1000)


@dataclass(frozen=True)
class Channel:
    """One way from a mouth to the engine. Responses are gains in dB on an even grid up to 4 kHz."""

    room: Floats | None
    ambient_snr_db: float | None
    microphone_db: Floats
    drive: float
    bias: float
    line_db: Floats
    line_snr_db: float
    companded: bool

    def __call__(self, speech: Floats, rng: np.random.Generator, noises: Sequence[Floats] = ()) -> Floats:
        """Speech at 8 kHz as the far end hears it. The ambient sound is one of `noises`, or synthetic."""
        sound = _unit(speech)
        if self.room is not None:
            sound = _unit(_filtered(sound, np.fft.rfft(self.room, _padded(len(sound)))))
        if self.ambient_snr_db is not None:
            sound = sound + _ambient(len(sound), rng, noises) * _amplitude(-self.ambient_snr_db)
        sound = _unit(equalized(sound, self.microphone_db))
        if self.drive:
            sound = np.tanh(self.drive * sound + self.bias)
            sound -= sound.mean()
        sound = _unit(equalized(sound, self.line_db))
        sound += rng.standard_normal(len(sound), np.float32) * _amplitude(-self.line_snr_db)
        sound = np.clip(sound * _amplitude(rng.uniform(-38, -18)), -1, 1)
        return _companded(sound) if self.companded else sound


def random_channel(rng: np.random.Generator, *, rooms: float = 0.3, noise: float = 0.5, wide: float = 0.15) -> Channel:
    """The keywords are the chances of a room, of ambient noise, and of a line without the telephone's band limits."""
    telephone = rng.random() >= wide
    return Channel(
        room=random_room(rng) if rng.random() < rooms else None,
        ambient_snr_db=rng.uniform(6, 30) if rng.random() < noise else None,
        microphone_db=_coloring(rng) * (1.0 if telephone else 0.5),
        drive=float(np.exp(rng.uniform(np.log(0.1), np.log(1.4)))) if telephone and rng.random() < 0.55 else 0.0,
        bias=rng.uniform(-0.3, 0.3),
        line_db=_band(rng, (120, 480), (2800, 3900)) if telephone else _band(rng, (30, 150), (3700, 5000)),
        line_snr_db=rng.uniform(18, 48) if telephone else rng.uniform(30, 60),
        companded=telephone and rng.random() < 0.7,
    )


def random_room(rng: np.random.Generator) -> Floats:
    """An impulse response: the direct sound, a few reflections, and a tail that decays exponentially."""
    decay_seconds = rng.uniform(0.12, 0.7)
    times = np.arange(int(0.7 * decay_seconds * RATE)) / RATE
    tail = rng.standard_normal(len(times))
    tail[rng.integers(8, 240, 5)] += rng.normal(0, 6, 5)
    tail *= 1000 ** (-times / decay_seconds)
    response = tail / np.linalg.norm(tail) * _amplitude(-rng.uniform(0, 18))
    response[0] = 1
    return response.astype(np.float32)


def colored_noise(length: int, rng: np.random.Generator) -> Floats:
    """Steady noise of unit power, from rumble to hiss."""
    return _unit(equalized(rng.standard_normal(length, np.float32), _coloring(rng) - rng.uniform(0, 6) * _OCTAVES))


def _ambient(length: int, rng: np.random.Generator, noises: Sequence[Floats]) -> Floats:
    if not noises or rng.random() < 0.35:
        return colored_noise(length, rng)
    noise = noises[int(rng.integers(len(noises)))]
    return _unit(noise.take(rng.integers(len(noise)) + np.arange(length), mode="wrap"))


def _coloring(rng: np.random.Generator) -> Floats:
    """A tilt and up to six resonances."""
    count = rng.integers(2, 7)
    centers, widths = rng.uniform(-2, 1.9, (count, 1)), rng.uniform(0.12, 0.9, (count, 1))
    resonances = rng.normal(0, 5, (count, 1)) / (1 + ((_OCTAVES - centers) / widths) ** 2)
    gains: Floats = resonances.sum(axis=0) + rng.normal(1.2, 2.2) * _OCTAVES
    return gains


def _band(rng: np.random.Generator, low: tuple[float, float], high: tuple[float, float]) -> Floats:
    below = (rng.uniform(*low) / (_GRID + 1)) ** (2 * rng.integers(1, 6))
    above = (_GRID / rng.uniform(*high)) ** (2 * rng.integers(4, 24))
    gains: Floats = -10 * np.log10((1 + below) * (1 + above))
    return gains


def equalized(sound: Floats, gains_db: Floats) -> Floats:
    """The gains are for 257 frequencies, evenly from 0 to 4 kHz."""
    hertz = np.fft.rfftfreq(_padded(len(sound)), 1 / RATE)
    return _filtered(sound, np.interp(hertz, _GRID, 10 ** (gains_db / 20)).astype(np.float32))


def _filtered(sound: Floats, response: np.ndarray) -> Floats:
    size = _padded(len(sound))
    return np.fft.irfft(np.fft.rfft(sound, size, norm="ortho") * response, size, norm="ortho")[: len(sound)]


def _padded(length: int) -> int:
    """A quick transform size that leaves a room's tail space to die away."""
    needed = length + RATE // 2
    step = 1 << (needed.bit_length() - 3)
    return -(-needed // step) * step


def _companded(sound: Floats) -> Floats:
    steps = np.round(np.log1p(255 * abs(sound)) * np.float32(127 / np.log(256)))
    restored: Floats = np.copysign(np.expm1(steps * np.float32(np.log(256) / 127)) / 255, sound)
    return restored


def _unit(sound: Floats) -> Floats:
    scaled: Floats = (sound / (sound.std() + 1e-9)).astype(np.float32, copy=False)
    return scaled


def _amplitude(decibels: float) -> float:
    return float(10 ** (decibels / 20))
