"""Fitting a system's score and its boundaries to traces."""

import math
from collections import Counter
from collections.abc import Sequence
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from streamer.arrays import Bools, Floats, Ints
from streamer.decision.calibration import SECONDS_TO_ACCEPT, SHORTEST_UTTERANCE, AcceptBoundary, Line, Logistic
from streamer.decision.cohort import ENOUGH_PEERS
from streamer.decision.rule import SECONDS_TO_REJECT
from streamer.training.calibration.logistic import fit_logistic
from streamer.training.calibration.traces import MINORITY, NO_COHORT, SITES, Site, Trace

_PEERS = [0.0, 2.0, 6.0, float(ENOUGH_PEERS)]
"""The knots of the boundary, one for each of SITES."""
RATE = 0.01
_MINORITY_RATE = 0.035
# Voices that share a room and a script would gain less from the wider band, since they differ less to begin with.
_WIDEBAND_CREDIT = 0.7
_FEWEST_IMPOSTORS = 30
_FEWEST_SPEAKERS = 8
_FEWEST_WITH_SESSIONS = 10
_GENUINE_REJECTED, _OTHERS_ADDED = 0.015, 0.08
_NORMAL = NormalDist()


class Peaks(NamedTuple):
    """A row for each false claim: its highest ratio while it could be accepted, and what its boundary depends on."""

    llrs: Floats
    peers: Floats
    lines: Ints
    seconds: Floats
    populations: np.ndarray

    def where(self, chosen: Bools) -> "Peaks":
        return Peaks._make(column[chosen] for column in self)


def fit_score(traces: Sequence[Trace]) -> Logistic:
    """Every population has an equal say, and calls from another day than the enrollment have the most."""
    rng, rows, labels, strata = np.random.default_rng(0), [], [], []
    for trace in traces:
        shape, genuine = (len(trace.seconds), len(trace.claims)), trace.genuine
        # Evenly on a logarithmic scale of time, since most verdicts come early.
        first = min(int(trace.seconds.searchsorted(SECONDS_TO_ACCEPT)), shape[0] - 1)
        updates = first + ((shape[0] - first) ** rng.random(shape[1])).astype(int) - 1
        values = trace.comparison.features.values()
        rows.append([np.broadcast_to(value, shape)[updates, np.arange(shape[1])] for value in values])
        labels.append(genuine)
        kinds = zip(genuine.tolist(), (genuine & trace.another_day).tolist(), strict=True)
        strata += [(trace.call.source.population, *kind) for kind in kinds]
    sizes = Counter(strata)
    importance = np.array([(4 if stratum[2] else 1) / sizes[stratum] for stratum in strata])
    features = dict(zip(traces[0].comparison.features, np.concatenate(rows, axis=1), strict=True))
    return fit_logistic(features, np.concatenate(labels), importance, prior=0.02)


def fit_accept(
    score: Logistic,
    calls: Sequence[Trace],
    utterances: Sequence[Trace],
    wideband: Sequence[Trace],
    rates_alone: tuple[float, float] = (RATE, RATE),
) -> AcceptBoundary:
    """Each part is the lowest that holds the rate in every population, given the parts before it.

    `rates_alone` are for the hardest of several populations with no cohort: by telephone, and on microphones.
    """
    peaks = {site: _peaks(score, _large_enough(calls, site)) for site in {trace.site for trace in calls}}
    alone = peaks[NO_COHORT]
    rate, overall = RATE, _reached(alone.llrs, alone, RATE)
    rates = rates_alone if len(set(alone.populations)) > 2 else (rate, rate)
    lines = (alone.where(alone.lines == line) for line in (Line.TELEPHONE, Line.MICROPHONE))
    by_line = [_reached(some.llrs, some, allowed, overall) for some, allowed in zip(lines, rates, strict=True)]
    knots = [by_line[Line.TELEPHONE]] * len(_PEERS)
    by_line = [0, by_line[Line.MICROPHONE] - knots[0], by_line[Line.MICROPHONE] - knots[0]]

    def excess(some: Peaks, allowed: float) -> float:
        margins = (
            some.llrs
            - np.interp(some.peers, _PEERS, knots)
            - np.array(by_line)[some.lines] * (1 - some.peers / ENOUGH_PEERS)
        )
        return _reached(margins, some, allowed, 0)

    for knot, site in list(enumerate(SITES))[1:]:
        # A knot that few speakers reach stays where the last one is.
        if site in peaks and np.mean(peaks[site].peers > sum(_PEERS[knot - 1 : knot + 1]) / 2) > 0.25:
            cases = [
                (peaks[site], rate),
                *([(peaks[MINORITY], _MINORITY_RATE)] if site == SITES[-1] and MINORITY in peaks else []),
            ]
            for _ in range(8):
                moved = knots[knot] + max(excess(*case) for case in cases)
                knots[knot:] = [float(np.clip(moved, knots[0] - 4, knots[0] + 4))] * len(knots[knot:])

    short = _peaks(score, _large_enough(utterances, NO_COHORT))
    halves = short.seconds < (SHORTEST_UTTERANCE + SECONDS_TO_ACCEPT) / 2
    by_seconds = [excess(short.where(half), rates[0]) for half in (halves, ~halves)]
    if len((wide := _peaks(score, wideband)).llrs):
        # No hard population was recorded at 16 kHz. The others show how much the band alone moves impostors.
        wide = wide.where(wide.lines == Line.WIDEBAND)
        narrow = alone.where((alone.lines == Line.MICROPHONE) & np.isin(alone.populations, wide.populations))
        shift = _reached(wide.llrs, wide, rate, 0) - _reached(narrow.llrs, narrow, rate, 0)
        by_line[Line.WIDEBAND] += max(shift, _WIDEBAND_CREDIT * shift)
    spread = np.mean([_upper_spread(alone.llrs[alone.populations == name]) for name in set(alone.populations)])
    # The tangent of a normal tail, which errs on the strict side at looser and at stricter rates.
    tail_scale = float(spread * rate / _NORMAL.pdf(_NORMAL.inv_cdf(rate)))
    knots, by_line, by_seconds = (np.round(part, 3).tolist() for part in (knots, by_line, by_seconds))
    return AcceptBoundary(_PEERS, knots, by_line, by_seconds, round(tail_scale, 3))


def fit_reject(score: Logistic, calls: Sequence[Trace]) -> float:
    lowest = [
        score(t.comparison.features)[t.seconds >= SECONDS_TO_REJECT][:, t.genuine].min(axis=0)
        for t in _realistic(calls)
    ]
    return round(min(-2.0, float(np.quantile(np.concatenate(lowest), _GENUINE_REJECTED))), 3)


def fit_reject_at_end(score: Logistic, calls: Sequence[Trace]) -> float:
    """The equal-error point of finished calls."""
    alone = [trace for trace in calls if trace.site == NO_COHORT]
    last = np.concatenate([score(trace.comparison.features)[-1] for trace in alone])
    genuine = np.concatenate([trace.genuine for trace in alone])[last.argsort()]
    missed, passed = genuine.cumsum() / genuine.sum(), 1 - (~genuine).cumsum() / (~genuine).sum()
    return round(float(np.sort(last)[np.argmax(missed >= passed)]), 3)


def fit_addition(score: Logistic, calls: Sequence[Trace]) -> float:
    """Set on other voices and never below even odds, since one that is added can pass for the speaker ever after."""
    last = [score(t.comparison.features)[-1, ~t.genuine] for t in calls if t.site == NO_COHORT]
    return round(max(0.0, float(np.quantile(np.concatenate(last), 1 - _OTHERS_ADDED))), 3)


def impostor_pairs(traces: Sequence[Trace]) -> int:
    pairs = {(trace.call.source.speaker, claim.source.speaker) for trace in traces for claim in trace.claims}
    return sum(caller != claimed for caller, claimed in pairs)


def _large_enough(traces: Sequence[Trace], site: Site) -> list[Trace]:
    """Those at that site, of the populations that can fill it and have more than a few pairs, or else of all."""
    own = [trace for trace in traces if trace.site == site]
    sizes = Counter(population for population, _ in {(t.call.source.population, t.call.source.speaker) for t in own})
    return [t for t in own if sizes[t.call.source.population] >= _FEWEST_SPEAKERS + site.kindred] or own


def _realistic(traces: Sequence[Trace]) -> Sequence[Trace]:
    """Real calls come on another day than the enrollment. These are the calls that do, if there are enough of them."""
    later = [trace for trace in traces if (trace.genuine & trace.another_day).any()]
    return later if len({trace.call.source.speaker for trace in later}) >= _FEWEST_WITH_SESSIONS else traces


def _peaks(score: Logistic, traces: Sequence[Trace]) -> Peaks:
    parts = [(np.zeros(0), np.zeros(0), np.zeros(0, int), np.zeros(0), np.zeros(0, str))]
    for trace in traces:
        llrs, false = score(trace.comparison.features), ~trace.genuine
        llrs[:-1][trace.seconds[:-1] < SECONDS_TO_ACCEPT] = -math.inf
        at = llrs.argmax(axis=0)[false], false.nonzero()[0]
        peers, lines = (np.broadcast_to(part, llrs.shape)[at] for part in trace.comparison[1:])
        parts.append((llrs[at], peers, lines, trace.seconds[at[0]], np.full(len(lines), trace.call.source.population)))
    return Peaks(*map(np.concatenate, zip(*parts, strict=True)))


def _reached(values: Floats, peaks: Peaks, rate: float, otherwise: float | None = None) -> float:
    """By that share of impostors, in the population where it is highest.

    It is read off a normal curve through their upper half, since the few highest pairs of speakers are mostly chance.
    """
    populations = [values[peaks.populations == name] for name in set(peaks.populations)]
    enough = [own for own in populations if len(own) >= _FEWEST_IMPOSTORS]
    if not enough and otherwise is not None:
        return otherwise
    return max(float(np.median(own) + _upper_spread(own) * _NORMAL.inv_cdf(1 - rate)) for own in enough or [values])


def _upper_spread(values: Floats) -> float:
    return float(np.quantile(values, 0.95) - np.median(values)) / _NORMAL.inv_cdf(0.95)
