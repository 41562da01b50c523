"""Telling when speech is plainly not at the sample rate that was stated for it.

Such speech is too slow and deep, or too fast and high. To a speaker model all voices like that are strange in the same
way, and so pass for one another. A small network hears 40 ms at a time, and its votes for each wrong speed add up.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from streamer.arrays import Floats
from streamer.audio.features import BANDS, BLOCK

SPAN = 4
"""Frames that the network hears at once."""
SPANS = BLOCK // SPAN
FEWEST_BLOCKS = 4
_USUAL_RATES = (8000, 11025, 16000, 22050, 24000, 32000, 44100, 48000, 96000)
_NEAR = 1.15
_NO_FRAMES = np.zeros((0, BANDS), np.float32)


class RateVotes:
    """One stream's running sums. `slowdown` is its real sample rate over the stated one, and 1 unless that is plain."""

    __slots__ = ("blocks", "held", "log_odds", "sample_rate", "slowdown")

    def __init__(self, sample_rate: int, check: "RateCheck") -> None:
        self.sample_rate = sample_rate
        self.blocks = 0
        self.held: Floats = _NO_FRAMES
        self.log_odds: Floats = np.zeros_like(check.last_bias)
        self.slowdown = 1.0

    @property
    def wrong(self) -> bool:
        return self.slowdown != 1

    @property
    def advice(self) -> str | None:
        """What to tell the user, if the rate is wrong."""
        if not self.wrong:
            return None
        sound = "slow and deep" if self.slowdown > 1 else "fast and high"
        likely = [str(rate) for rate in _USUAL_RATES if 1 / _NEAR < self.sample_rate * self.slowdown / rate < _NEAR]
        cause = f"it is probably {' or '.join(likely)} Hz" if likely else "it was probably resampled from a wrong rate"
        return (
            f"The speech is too {sound} for its stated sample rate of {self.sample_rate:.0f} Hz: {cause}. "
            "Give the real sample rate, and one channel."
        )


@dataclass(frozen=True, eq=False)
class RateCheck:
    """Three dense layers, with an output for each of `slowdowns`.

    The first layer's columns sum to zero, so the level of the line drops out. The last bias holds the thresholds.
    """

    first: Floats
    first_bias: Floats
    second: Floats
    second_bias: Floats
    last: Floats
    last_bias: Floats
    slowdowns: Floats

    def start(self, sample_rate: int) -> RateVotes:
        return RateVotes(sample_rate, self)

    def advance(self, streams: Sequence[RateVotes], blocks: Floats) -> None:
        """Add one block of speech (streams, BLOCK, BANDS) to each stream."""
        sums = np.array([stream.log_odds for stream in streams]) + self.log_odds(blocks)
        for stream, log_odds, best in zip(streams, sums, sums.max(axis=1).tolist(), strict=True):
            stream.log_odds, stream.blocks = log_odds, stream.blocks + 1
            plain = stream.blocks >= FEWEST_BLOCKS and best > 0
            stream.slowdown = self.slowdowns.item(log_odds.argmax()) if plain else 1.0

    def hear(self, stream: RateVotes, spectra: Floats) -> None:
        """Add any number of speech frames (frames, BANDS) to one stream."""
        frames = np.concatenate([stream.held, spectra])
        blocks, stream.held = np.split(frames, [len(frames) // BLOCK * BLOCK])
        for block in blocks.reshape(-1, 1, BLOCK, BANDS):
            self.advance([stream], block)

    def log_odds(self, blocks: Floats) -> Floats:
        """Of each slowdown against the stated rate (blocks, slowdowns), from log-mel spectra (blocks, BLOCK, BANDS)."""
        hidden = blocks[:, : SPANS * SPAN].reshape(-1, SPAN * BANDS) @ self.first
        hidden = np.maximum(hidden + self.first_bias, 0) @ self.second
        votes = np.maximum(hidden + self.second_bias, 0) @ self.last
        log_odds: Floats = np.einsum("bsc->bc", votes.reshape(len(blocks), SPANS, -1)) / SPANS + self.last_bias
        return log_odds
