"""Putting the cosines of one embedder on the scale of another, by what impostors score with each."""

import numpy as np

from streamer.arrays import Floats
from streamer.decision.calibration import Alignment, Impostors

NO_SAY = Alignment(0.0, 0.0)
"""For a view whose scale is unknown."""
_LEAST_SPREAD = 1e-5
"""Below it, single precision's rounding would pass for a difference between voices."""


def between_others(similarities: Floats) -> Floats:
    """Each pair of different rows of a square matrix, once."""
    return similarities[np.triu_indices(len(similarities), 1)]


def impostors_of(cosines: Floats) -> Impostors:
    """From the cosines of pairs of different voices. Only the upper side of their spread lets anyone in."""
    mean = cosines.mean(dtype=np.float64)
    spread = np.sqrt(2 * np.square(np.maximum(cosines - mean, 0)).mean())
    return Impostors(float(mean), max(float(spread), _LEAST_SPREAD))


def alignment(measured: Impostors, voices: int, target: Impostors) -> Alignment:
    """Allows for a spread that was measured too low, the more so the fewer the voices."""
    scale = target.spread / (measured.spread * (1 + voices**-0.5))
    return Alignment(scale, target.mean - scale * measured.mean)
