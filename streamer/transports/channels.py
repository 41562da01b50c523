"""Find out who talks on the channels of a recording, so that two people are never mixed into one voice."""

import re
from collections.abc import Iterable, Iterator
from typing import Protocol

import numpy as np
import soxr

from streamer.arrays import Floats
from streamer.errors import AudioError

STRETCH_SECONDS = 2.0
ENOUGH_SPEECH = 8.0
LEAST_SPEECH = 0.5
_LEAST_IN_STRETCH = 0.2
_KEPT_RATE = 16_000
_MAX_HELD_SAMPLES = 2**22
_SAME_SOUND = 0.9  # The correlation from which two channels carry one sound.
_LEAK = 0.25  # A copy with less than this share of the energy has leaked from the other channel.
_CHANNELS = {"left": 1, "l": 1, "a": 1, "right": 2, "r": 2, "b": 2}


def parse_channel(text: str) -> int:
    if text.lower() in _CHANNELS:
        return _CHANNELS[text.lower()]
    if not (match := re.fullmatch(r"([1-9]\d?)(\.0+)?", text)):
        raise ValueError("is not left, right or a channel number, counted from 1")
    return int(match[1])


class Listener(Protocol):
    """The part of an Engine that tells voices apart."""

    def speech_seconds(self, samples: Floats, *, sample_rate: int) -> float: ...

    def voices_differ(self, first: Floats, second: Floats, /, *, sample_rate: int) -> bool: ...


class ChannelSurvey:
    """Gathers a bounded sample of the speech that each channel has to itself, and raises if the voices differ."""

    def __init__(self, listener: Listener, name: str, sample_rate: int, channels: int) -> None:
        self._listener, self._name, self._rate = listener, name, sample_rate
        self._kept_rate = min(sample_rate, _KEPT_RATE)
        self._stretches: list[list[Floats]] = [[] for _ in range(channels)]
        self._speech = np.zeros(channels)
        self._energy = np.zeros(channels)
        self._shares_a_sound = self._settled = False

    def choose(self, blocks: Iterable[Floats]) -> int:
        """The index of the channel that carries the one voice best. It reads no further than it needs to."""
        for stretch in self._in_stretches(blocks):
            self._hear(stretch)
            if self._settled:
                break
        self._settle()
        return self._best()

    def follow(self, blocks: Iterable[Floats]) -> Iterator[Floats]:
        """For a pipe, which can be read only once: the channel that is best so far, from when there is one.

        A second voice ends it with an error when that voice has been heard.
        """
        held: list[Floats] = []
        for stretch in self._in_stretches(blocks):
            self._hear(stretch)
            held.append(stretch)
            if len(self._talking()) or self._shares_a_sound or len(held) * stretch.size > _MAX_HELD_SAMPLES:
                yield np.concatenate([part[self._best()] for part in held])
                held = []
        self._settle()
        yield from (np.ascontiguousarray(part[self._best()]) for part in held)

    def _in_stretches(self, blocks: Iterable[Floats]) -> Iterator[Floats]:
        """The same stretches however the audio was cut."""
        length, filled = int(STRETCH_SECONDS * self._rate), 0
        stretch = np.empty((len(self._speech), length), np.float32)
        for block in blocks:
            while count := min(block.shape[1], length - filled):
                stretch[:, filled : filled + count] = block[:, :count]
                block, filled = block[:, count:], filled + count
                if filled == length:
                    yield stretch
                    stretch, filled = np.empty_like(stretch), 0
        if filled:
            yield stretch[:, :filled]

    def _talking(self) -> list[int]:
        return [index for index, seconds in enumerate(self._speech) if seconds >= LEAST_SPEECH]

    def _best(self) -> int:
        return max(self._talking() or range(len(self._energy)), key=self._energy.__getitem__)

    def _settle(self) -> None:
        if self._settled:
            return
        talking = self._talking()
        for other in talking[1:]:
            first, second = (np.concatenate(self._stretches[index]) for index in (talking[0], other))
            if self._listener.voices_differ(first, second, sample_rate=self._kept_rate):
                raise AudioError(
                    f"{self._name} has different voices on channels {talking[0] + 1} and {other + 1}. "
                    f"Choose the speaker's channel, as with --channel {talking[0] + 1} or --channel {other + 1}.",
                    code="two_voices",
                )
        self._settled = True

    def _hear(self, stretch: Floats) -> None:
        if self._settled:
            return
        centered = stretch - stretch.mean(axis=1, keepdims=True)
        products = centered @ centered.T
        energy = products.diagonal()
        self._energy += energy
        alike = np.abs(products) >= _SAME_SOUND * np.sqrt(np.outer(energy, energy))
        # A channel has a sound to itself when every other channel with that sound has only a faint copy of it.
        own = (alike & (energy[None, :] > _LEAK * energy[:, None])).sum(axis=1) == 1
        self._shares_a_sound = bool(energy.any() and not own[energy.argmax()])
        for index in np.flatnonzero(own & (energy > 0) & (self._speech < ENOUGH_SPEECH)):
            samples = soxr.resample(stretch[index], self._rate, self._kept_rate)
            seconds = self._listener.speech_seconds(samples, sample_rate=self._kept_rate)
            if seconds >= _LEAST_IN_STRETCH:
                self._stretches[index].append(samples)
                self._speech[index] += seconds
        if self._speech.min() >= ENOUGH_SPEECH:
            self._settle()
