"""Comparing whole stretches of speech with each other, for the checks around enrollment and replays."""

from collections import deque
from collections.abc import Iterator, Sequence

import numpy as np

from streamer.arrays import Bools, Floats
from streamer.audio.features import RATE
from streamer.audio.inlet import as_pcm
from streamer.decision.calibration import Logistic
from streamer.embedding.backend import unit
from streamer.engine.analysis import Analyzer
from streamer.engine.model import SELECTOR_STRIDE, WATCHER, Model
from streamer.engine.scorer import AnyScorer, Comparison
from streamer.engine.voiceprint import Group, Recording, Voiceprint

_PIECE = RATE
_FEWEST_PIECES = 2
_LONGEST_PART = 12 * RATE


def ratios(model: Model, scorer: AnyScorer, score: Logistic, templates: Sequence[Floats], heard: Floats) -> Floats:
    """The log-likelihood ratio of the speech as a call from each of those speakers, under the default scorer."""
    group = Group({str(row): Voiceprint("", 0, template) for row, template in enumerate(templates)}, "")
    ((_, comparison),) = scorer.compare(model.read([heard]), [], [(0, scorer.start(group, None))], final=True)
    llrs: Floats = score(comparison.features)[0]
    return llrs


def compared_as_call(model: Model, rows: Floats, group: Group, cohort: Group | None) -> Comparison:
    """The analyzer's rows as one whole call, against a group."""
    stats, state = model.analyzer.start(live=False), model.scorer.start(group, cohort)
    deque(model.analyzer.walk([stats], [rows]), maxlen=0)
    ((_, comparison),) = model.scorer.compare(model.analyzer.read([stats]), [stats], [(0, state)], final=True)
    return comparison


def ratio_within(model: Model, scorer: AnyScorer, score: Logistic, speech: Floats) -> float | None:
    """The ratio between the two most unlike parts of the speech; None if it is too short to part."""
    count = len(speech) // _PIECE
    if count < 2 * _FEWEST_PIECES:
        return None
    pieces = np.array_split(speech, count)
    watcher = {WATCHER: model.analyzer.embedders[WATCHER]}
    analyzer = Analyzer(model.analyzer.selector, watcher, SELECTOR_STRIDE, samples=False)
    vectors = model.watcher_backend.vectors(
        analyzer.read_whole([*map(analyzer.speech_rows, pieces)]).embeddings[WATCHER]
    )

    def likeness(first: Bools) -> float:
        # Sums of few pieces are noisy, and would look unlike for that reason alone.
        noise = np.sqrt((1 + 1 / first.sum()) * (1 + 1 / (~first).sum()))
        return float(unit(vectors[first].sum(axis=0)) @ unit(vectors[~first].sum(axis=0)) * noise)

    first = min(_partings(vectors), key=likeness)
    parts = [
        np.concatenate([piece for piece, chosen in zip(pieces, side, strict=True) if chosen])[:_LONGEST_PART]
        for side in (first, ~first)
    ]
    shorter, longer = sorted(parts, key=len)
    return ratios(model, scorer, score, [scorer.template([Recording(as_pcm(longer))], copies=False)], shorter).item()


def _partings(vectors: Floats) -> Iterator[Bools]:
    """One voice after the other, or taking turns: cuts in time, and along the direction of greatest spread."""
    along = np.linalg.svd(vectors - vectors.mean(axis=0), full_matrices=False)[0][:, 0]
    fewest = max(_FEWEST_PIECES, len(vectors) // 8)
    for ranks in (np.arange(len(vectors)), along.argsort().argsort()):
        for cut in range(fewest, len(vectors) - fewest + 1):
            yield ranks < cut
