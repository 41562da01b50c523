"""Enrollment speech as other handsets would carry it, so that a microphone enrollment matches a telephone call."""

from functools import cache

import numpy as np

from streamer.arrays import Floats
from streamer.audio.features import RATE
from streamer.channel.simulator import Channel, random_channel

COPIES = 5
_LONGEST = 5 * RATE
_SEED = 11


@cache
def _channels() -> list[Channel]:
    rng = np.random.default_rng(_SEED)
    return [random_channel(rng, rooms=0.15, noise=0.25, wide=0) for _ in range(COPIES)]


def handset_copies(speech: Floats) -> list[Floats]:
    """Through fixed synthetic channels, so that the same speech gives the same voiceprint.

    Each takes its own stretch, so that together they cover the speech at a bounded cost.
    """
    rng, length = np.random.default_rng(_SEED), min(len(speech), _LONGEST)
    starts = np.linspace(0, len(speech) - length, COPIES).astype(int)
    stretches = (speech[start : start + length] for start in starts)
    return [channel(part - part.mean(), rng) for channel, part in zip(_channels(), stretches, strict=True)]
