"""Enrollment speech as other handsets would carry it, so that a microphone enrollment matches a telephone call."""

from functools import cache
from itertools import cycle

import numpy as np

from streamer.arrays import Floats
from streamer.channel.simulator import Channel, random_channel

COPIES = 5
_SEED = 11


@cache
def _channels() -> list[Channel]:
    rng = np.random.default_rng(_SEED)
    return [random_channel(rng, rooms=0.15, noise=0.25, wide=0) for _ in range(COPIES)]


def handset_copies(*voices: Floats) -> list[Floats]:
    """The voices take turns on fixed synthetic channels, so that the same speech gives the same voiceprint."""
    rng = np.random.default_rng(_SEED)
    return [channel(speech - speech.mean(), rng) for channel, speech in zip(_channels(), cycle(voices))]
