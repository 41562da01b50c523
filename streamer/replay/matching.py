"""Finding speech in a fingerprint: codes that are alike, in a chain that keeps one time offset.

Times are counts of speech frames. The gate keeps other frames of a replay than of its original, and packets get lost,
so a chain may jump to another offset, at a price.
"""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from streamer.arrays import Ints
from streamer.replay.fingerprint import BITS, STRIDE, Codes

# The similarity of two codes is the share of bits that agree, less the share that differ.
_LEAST_SIMILARITY = 0.28
_NEUTRAL_SIMILARITY = 0.13
"""About what the same words have when they are said again. Only more is evidence of a replay."""
_FULL_SIMILARITY = 0.42
"""More counts no more, so that no single word is enough."""
MOST_EVIDENCE_PER_FRAME = (_FULL_SIMILARITY - _NEUTRAL_SIMILARITY) / STRIDE
_MISS_COST_PER_FRAME = 0.05 / STRIDE
_JUMP_COST = 0.4
_SLIP_COST = 0.1
"""For each frame that the offset drifts. Speech that is said again drifts all the time."""
_LONGEST_GAP = 48
_MOST_BITS_APART = int(BITS * (1 - _LEAST_SIMILARITY) / 2)
_MOST_BITS_APART_IN_FIRST_WORD = 22
_MOST_BITS_APART_IN_NEIGHBOR = 50
_BEFORE_AND_AFTER = np.array([[-1], [1]])
_PAIRS_AT_ONCE = 1 << 15
"""As many as stay within the processor's cache."""


class Hits(NamedTuple):
    """Pairs of codes that are alike, in the order of the call."""

    frames: Ints
    origins: Ints
    """The frame of the fingerprinted speech."""
    bits_apart: Ints


class Chain(NamedTuple):
    evidence: float
    start: int
    frame: int
    """Of its latest hit, as is `origin`."""
    origin: int


def find_hits(codes: Codes, first_frame: int, kept: Codes, first_origin: int = 0) -> Hits:
    """Compare `codes`, one for each frame, with all that are `kept`, one for each STRIDE frames."""
    first_words, rows = kept[:, 0].copy(), 1 + _PAIRS_AT_ONCE // (1 + len(kept))
    apart = np.empty((len(codes), len(kept)), np.uint8)
    for row in range(0, len(codes), rows):
        np.bitwise_count(codes[row : row + rows, :1] ^ first_words, out=apart[row : row + rows])
    pairs = (apart.ravel() <= _MOST_BITS_APART_IN_FIRST_WORD).nonzero()[0]
    ours, theirs = np.divmod(pairs, len(kept))
    bits_apart = apart.take(pairs) + np.bitwise_count(codes[:, 1][ours] ^ kept[:, 1][theirs])
    ours, theirs, bits_apart = np.array([ours, theirs, bits_apart])[:, bits_apart <= _MOST_BITS_APART]
    # Most are chance, and chaining is slow. A true hit has a neighbor at its offset that is somewhat alike too.
    neighbors = codes.take(ours + STRIDE * _BEFORE_AND_AFTER, axis=0, mode="clip")
    neighbors ^= kept.take(theirs + _BEFORE_AND_AFTER, axis=0, mode="clip")
    supported = np.bitwise_count(neighbors).sum(axis=2).min(axis=0) <= _MOST_BITS_APART_IN_NEIGHBOR
    return Hits(first_frame + ours[supported], first_origin + STRIDE * theirs[supported], bits_apart[supported])


def extend_chains(chains: list[Chain], hits: Hits) -> list[Chain]:
    """For each hit, the best chain that ends in it. It may go on from `chains`, which are in the order of the call."""
    by_origin: defaultdict[int, list[Chain]] = defaultdict(list)

    def offer(chain: Chain) -> None:
        by_origin[chain.origin // _LONGEST_GAP].append(chain)
        by_origin[chain.origin // _LONGEST_GAP + 1].append(chain)

    for chain in chains:
        offer(chain)
    extended = []
    for frame, origin, bits_apart in zip(*(column.tolist() for column in hits), strict=True):
        best, start = 0.0, frame
        for chain in reversed(by_origin[origin // _LONGEST_GAP]):
            step, origin_step = frame - chain.frame, origin - chain.origin
            if step > _LONGEST_GAP:
                break
            if chain.evidence > best and step >= STRIDE // 2 and 0 < origin_step <= _LONGEST_GAP:
                evidence = chain.evidence - _link_cost(step, origin_step)
                if evidence > best:
                    best, start = evidence, chain.start
        similarity = min(1 - 2 * bits_apart / BITS, _FULL_SIMILARITY)
        extended.append(Chain(best + similarity - _NEUTRAL_SIMILARITY, start, frame, origin))
        offer(extended[-1])
    return extended


def open_chains(chains: list[Chain], frame: int) -> list[Chain]:
    """Those that a hit at this frame, or later, could still extend."""
    return [chain for chain in chains if frame - chain.frame <= _LONGEST_GAP]


def _link_cost(step: int, origin_step: int) -> float:
    return min(_JUMP_COST, _SLIP_COST * abs(step - origin_step)) + _MISS_COST_PER_FRAME * max(0, step - STRIDE)
