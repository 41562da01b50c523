"""Comparing whole stretches of speech with each other, for the checks around enrollment."""

from collections.abc import Iterator

import numpy as np

from streamer.arrays import Bools, Floats
from streamer.audio.features import RATE
from streamer.decision.fusion import queries, ratios
from streamer.embedding.backend import unit
from streamer.engine.model import Model

_PIECE = RATE
_FEWEST_PIECES = 2


def ratio(model: Model, known: Floats, heard: Floats, *, quick: bool = False, wary: bool = False) -> float:
    """The log-likelihood ratio of `heard` as a call from the speaker of `known`, or the `wary` one of accepts."""
    terms, conditions, _ = model.call_terms(model.read([heard]))
    weights = model.accept_weights if wary else model.weights
    return ratios(queries(terms, conditions, weights), model.key(known, quick=quick)[None]).item()


def ratio_within(model: Model, speech: Floats) -> float | None:
    """The ratio between the two most unlike parts of the speech; None if it is too short to part."""
    count = len(speech) // _PIECE
    if count < 2 * _FEWEST_PIECES:
        return None
    pieces = np.array_split(speech, count)
    vectors = unit(model.projected(model.read(pieces))[0])

    def likeness(first: Bools) -> float:
        # Sums of few pieces are noisy, and would look unlike for that reason alone.
        noise = np.sqrt((1 + 1 / first.sum()) * (1 + 1 / (~first).sum()))
        return float(unit(vectors[first].sum(axis=0)) @ unit(vectors[~first].sum(axis=0)) * noise)

    first = min(_partings(vectors), key=likeness)
    parts = [
        np.concatenate([piece for piece, chosen in zip(pieces, side, strict=True) if chosen])
        for side in (first, ~first)
    ]
    return ratio(model, *sorted(parts, key=len, reverse=True), quick=True)


def _partings(vectors: Floats) -> Iterator[Bools]:
    """One voice after the other, or taking turns: cuts in time, and along the direction of greatest spread."""
    along = np.linalg.svd(vectors - vectors.mean(axis=0), full_matrices=False)[0][:, 0]
    fewest = max(_FEWEST_PIECES, len(vectors) // 8)
    for ranks in (np.arange(len(vectors)), along.argsort().argsort()):
        for cut in range(fewest, len(vectors) - fewest + 1):
            yield ranks < cut
