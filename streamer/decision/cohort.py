"""What a site's other enrolled voices say about how near an impostor will come.

People who share a language, a script or a kind of line all sound more alike. A claim's similarity is therefore measured
from that of the nearest other voices, as far as the site has voices of the claimed speaker's kind.
"""

from typing import NamedTuple

import numpy as np

from streamer.arrays import Floats
from streamer.decision.calibration import CohortLevels

MOST_VOICES = 256
ENOUGH_PEERS = 16
IDENTICAL = 0.97
"""Two voiceprints so alike are of one recording."""


class Standing(NamedTuple):
    """Where speakers stand among the cohort. The fields have any one shape."""

    trust: Floats
    """From 0, where the cohort says nothing of the speaker, to 1."""
    peers: Floats
    """How many distinct voices of the speaker's kind it counts for, up to ENOUGH_PEERS."""
    nearest: Floats
    """How many of the nearest voices to average over. It need not be whole."""
    nearness: Floats
    """The speaker's mean similarity to those."""
    own_row: Floats
    """The speaker's own place in the cohort, or -1."""


def distinct(similarities: Floats, repeat_above: float = IDENTICAL) -> list[int]:
    """The rows of a square matrix that do not repeat an earlier one."""
    rows: list[int] = np.flatnonzero(~np.tril(similarities > repeat_above, -1).any(axis=1)).tolist()
    return rows


def voice_shares(similarities: Floats, levels: CohortLevels) -> Floats:
    """Of each enrollment in a square matrix: many of one person, or of one kind of junk, count as one voice."""
    shares: Floats = 1 / np.maximum(_step(similarities, levels.same_voice, levels.width).sum(axis=1), 1)
    return shares


def standing(similarities: Floats, shares: Floats, levels: CohortLevels) -> Standing:
    """From the speakers' similarities to the cohort (speakers, voices)."""
    own = similarities > IDENTICAL
    # The same person under another name counts for no more than the most alike stranger would.
    others = np.where(own, -1, np.minimum(similarities, levels.same_voice))
    peers = _step(others, levels.peer, levels.width) @ shares
    # Few enough that a small minority's own voices decide, and in a large cohort always the same share.
    nearest = np.maximum(np.clip(peers / 5, 1, 2), peers / ENOUGH_PEERS)
    none = np.full((len(others), 1), -1, np.float32)
    nearness = mean_of_nearest(others, nearest[:, None], none)[:, 0]
    trust = np.minimum(peers / 2, 1) * _step(nearness, levels.trusted, levels.width)
    own_row = np.where(own.any(axis=1), similarities.argmax(axis=1), -1).astype(np.float32)
    return Standing(trust, trust * np.minimum(peers, ENOUGH_PEERS), nearest, nearness, own_row)


def mean_of_nearest(similarities: Floats, nearest: Floats, own_row: Floats) -> Floats:
    """(rows, speakers): the mean of each row's highest similarities (rows, voices), less each speaker's own voice."""
    rows, whole = np.arange(len(similarities))[:, None], nearest.astype(int)
    padded = np.concatenate([similarities, np.full((len(rows), 3), -1, np.float32)], axis=1)
    own = padded[rows, own_row.astype(int)]
    ranked = np.sort(padded, axis=1)[:, : -whole.max() - 3 : -1]
    sums = ranked.cumsum(axis=1)
    # The highest n without one's own are the highest n + 1, less one's own or else less the last.
    fewer, more = (sums[rows, count] - np.maximum(own, ranked[rows, count]) for count in (whole, whole + 1))
    mean: Floats = (fewer + (more - fewer) * (nearest % 1)) / nearest
    return mean


def _step(values: Floats, middle: float, width: float) -> Floats:
    return np.clip((values - middle) / width + 0.5, 0, 1)
