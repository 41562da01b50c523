"""Several views of two voices, fused into one calibrated log-likelihood ratio.

Every term is an inner product of something about the call and something about the speaker. So their weighted sum is
one inner product too, of the call's query with the speaker's key, and a group is scored by a matrix product.
The last two terms, the cosine of the voices and the distance between the lines, count along curves.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from streamer.arrays import Bools, Floats
from streamer.audio.features import centered

# Mean spectra of one line differ by about this much, in squared nats, just by what was said.
_NEAREST_LINES = 10
# Lines are simply the same below this range of distances, and simply different above it.
_SAME_LINE, _OTHER_LINE = 25, 90
# Few impostors come this near whatever they share with the speaker, so the evidence may grow faster from here.
_NEAR_COSINE = 0.72
VALUES_BESIDE_VIEWS = 11
"""How many `term_values` there are besides each view's score."""


@dataclass(frozen=True)
class Placed:
    """Unit vectors (rows, dimensions) in one view, and the mean and deviation (rows, 1) of their top cohort scores."""

    vectors: Floats
    mean: Floats
    deviation: Floats


@dataclass(frozen=True)
class Side:
    """Calls or enrollments, a row each. `strongest` is the index of the view that tells voices apart best.

    `strangeness` (rows, 1) is the logarithm of the first view's distance from the average voice of the training.
    """

    views: Sequence[Placed]
    strongest: int
    strangeness: Floats
    cluster_posteriors: Floats
    mean_spectra: Floats
    seconds: Floats


def call_terms(side: Side) -> list[Floats]:
    """These pair off with those in `keys`.

    After each view's normalized score come the terms that say how far to trust them: two voices look too alike when
    they have no near neighbors in the cohort, when both are strange, when the call is like the speaker's decoys too,
    and when they come over the same kind of line.
    """
    main, spectra = side.views[side.strongest], centered(side.mean_spectra)
    one = np.ones_like(main.mean)
    scores = [np.concatenate([v.vectors, -v.mean / 2, one], axis=1) / np.sqrt(v.deviation) for v in side.views]
    line = np.concatenate([-2 * spectra, np.vecdot(spectra, spectra)[:, None] + _NEAREST_LINES, one], axis=1)
    nearness, strangeness = (np.concatenate([x, one], axis=1) for x in (main.mean, side.strangeness))
    return [*scores, nearness, side.cluster_posteriors, one, one, one, strangeness, main.vectors, main.vectors, line]


def keys(side: Side, decoys: Floats, *, microphone: bool) -> Floats:
    """The speakers' terms, joined. `decoys` are the mean vectors of other voices on each speaker's line."""
    main, spectra = side.views[side.strongest], centered(side.mean_spectra)
    one = np.ones_like(main.mean)
    scores = [np.concatenate([v.vectors, one, -v.mean / 2], axis=1) / np.sqrt(v.deviation) for v in side.views]
    line = np.concatenate([spectra, one, np.vecdot(spectra, spectra)[:, None]], axis=1)
    offsets = one, one * microphone, shortness(side.seconds)[:, None]
    nearness, strangeness = (np.concatenate([one, x], axis=1) for x in (main.mean, side.strangeness))
    terms = [*scores, nearness, side.cluster_posteriors, *offsets, strangeness, decoys, main.vectors, line]
    return np.concatenate(terms, axis=1)


def shortness(seconds: Floats) -> Floats:
    return np.minimum(np.maximum(seconds, 0.5), 20) ** -0.5


def conditions(seconds: Floats, *flags: Bools) -> Floats:
    """What the weight of each term depends on (rows, conditions): the amount of speech, the route, and so on."""
    return np.array([seconds > 0, shortness(seconds), *flags], np.float32).T


class Queries(NamedTuple):
    """A row for each call: the straight terms times their weights, the two curved terms, and the curves' weights."""

    straight: Floats
    voice: Floats
    line: Floats
    weights: Floats

    def rows(self, chosen: list[int]) -> "Queries":
        return self if len(chosen) == len(self.weights) else Queries(*(part[chosen] for part in self))


def queries(terms: Sequence[Floats], call_conditions: Floats, weights: Floats) -> Queries:
    """For weights (values, conditions), in the order of `term_values`."""
    *straight, voice, line = terms
    scales = call_conditions @ weights.T
    rows = np.concatenate(straight, axis=1)
    rows *= scales[:, : len(straight)].repeat([term.shape[1] for term in straight], axis=1)
    return Queries(rows, voice, line, scales[:, len(straight) :])


def ratios(calls: Queries, speaker_keys: Floats, *, paired: bool = False) -> Floats:
    """(calls, speakers); or (calls, 1) when each call is `paired` with the key in its own row."""
    voice, line = calls.straight.shape[1], -calls.line.shape[1]
    parts = speaker_keys[:, :voice], speaker_keys[:, voice:line], speaker_keys[:, line:]
    total, cosine, distance = (
        np.vecdot(left, right)[:, None] if paired else left @ right.T
        for left, right in zip(calls[:3], parts, strict=True)
    )
    for weight, value in zip(calls.weights.T, _curved(cosine, distance), strict=True):
        total += weight[:, None] * value
    return total


def term_values(terms: Sequence[Floats], speaker_keys: Floats) -> Floats:
    """(speakers, values) for one call's terms, before any weight: what calibration fits the weights to."""
    parts = np.split(speaker_keys, np.cumsum([len(term) for term in terms[:-1]]), axis=1)
    *straight, cosine, distance = (part @ term for part, term in zip(parts, terms, strict=True))
    return np.column_stack([*straight, *_curved(cosine, distance)])


def portable_weights(shape: tuple[int, ...], *, built_in: bool) -> Bools:
    """Which weights (values, conditions) mean the same among any callers: none that leans on a cohort or a cluster."""
    portable = np.zeros(shape, bool)
    # The offsets, the strangeness, the decoys, both curves of the cosine and the bounded distance; by the seconds only.
    portable[-9:-1, :2] = True
    # Another embedder's impostors pass the knee of the cosine when they share a line.
    portable[-3] &= built_in
    return portable


def _curved(cosine: Floats, distance: Floats) -> tuple[Floats, Floats, Floats, Floats]:
    logarithm = np.log(np.maximum(distance, 1))
    bounded = np.minimum(np.maximum(logarithm, math.log(_SAME_LINE)), math.log(_OTHER_LINE))
    return cosine, np.maximum(cosine - _NEAR_COSINE, 0), bounded, logarithm
