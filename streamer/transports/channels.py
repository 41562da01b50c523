"""Find out who talks on the channels of a recording, so that two people are never mixed into one voice."""

import re
from typing import Protocol

import numpy as np

from streamer.arrays import Floats
from streamer.errors import AudioError

STRETCH_SECONDS = 2.0
ENOUGH_SPEECH = 8.0
LEAST_SPEECH = 0.5
_LEAST_IN_STRETCH = 0.2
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
        self._pending: list[Floats] = []
        self._stretches: list[list[Floats]] = [[] for _ in range(channels)]
        self._speech = np.zeros(channels)
        self._energy = np.zeros(channels)
        self.settled = False

    def hear(self, block: Floats) -> None:
        if self.settled:
            return
        self._pending.append(block)
        if sum(part.shape[1] for part in self._pending) >= STRETCH_SECONDS * self._rate:
            self._sort_pending()
            if self._speech.min() >= ENOUGH_SPEECH:
                self.conclude()

    def conclude(self) -> int:
        """The index of the channel that carries the one voice best."""
        if self._pending:
            self._sort_pending()
        talking = np.flatnonzero(self._speech >= LEAST_SPEECH)
        if not self.settled:
            for other in talking[1:]:
                first, second = (np.concatenate(self._stretches[index]) for index in (talking[0], other))
                if self._listener.voices_differ(first, second, sample_rate=self._rate):
                    raise AudioError(
                        f"{self._name} has different voices on channels {talking[0] + 1} and {other + 1}. "
                        f"Choose the speaker's channel, as with --channel {talking[0] + 1} or --channel {other + 1}.",
                        code="two_voices",
                    )
        self.settled = True
        return int(talking[self._energy[talking].argmax()] if len(talking) else self._energy.argmax())

    def _sort_pending(self) -> None:
        stretch = np.concatenate(self._pending, axis=1)
        self._pending = []
        centered = stretch - stretch.mean(axis=1, keepdims=True)
        products = centered @ centered.T
        energy = products.diagonal()
        self._energy += energy
        alike = np.abs(products) >= _SAME_SOUND * np.sqrt(np.outer(energy, energy))
        # A channel has a sound to itself when every other channel with that sound has only a faint copy of it.
        own = (alike & (energy[None, :] > _LEAK * energy[:, None])).sum(axis=1) == 1
        for index in np.flatnonzero(own & (energy > 0) & (self._speech < ENOUGH_SPEECH)):
            samples = np.ascontiguousarray(stretch[index])
            seconds = self._listener.speech_seconds(samples, sample_rate=self._rate)
            if seconds >= _LEAST_IN_STRETCH:
                self._stretches[index].append(samples)
                self._speech[index] += seconds
